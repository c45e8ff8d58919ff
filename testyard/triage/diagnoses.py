"""Store diagnoses, and decide which one stands for a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection, Row, RowMapping, Select, bindparam, func, select

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.batches.batch import load_batch
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.notifications.notices import Notice, add_to_digests
from testyard.outbox.events import Key
from testyard.triage.clusters import DECIDED, Cluster, Source, change, hold_cluster, rerank
from testyard.triage.tables import clusters, diagnoses, failures, tests


@dataclass(frozen=True)
class StoredDiagnosis:
    id: int
    cluster_id: int
    batch_id: int  # whose logs the citations name
    source: Source
    author: str
    at: float
    attempt_id: int | None
    report: Diagnosis

    @classmethod
    def of(cls, row: RowMapping) -> Self:
        report = Diagnosis.model_validate(row["report"])
        who = (Source(row["source"]), row["author"], row["at"], row["attempt_id"])
        return cls(row["id"], row["cluster_id"], row["batch_id"], *who, report)


def record_diagnosis(
    yard: Yard,
    conn: Connection,
    cluster_id: int,
    report: Diagnosis,
    *,
    batch_id: int,
    attempt_id: int | None = None,
) -> int:
    """Stores an agent's report. It stands unless a person has ruled, or it says less than the one before."""
    cluster = hold_cluster(conn, cluster_id)
    values = _row(cluster, batch_id, Source.AGENT, report.model or "agent", report, clock(conn))
    diagnosis_id = conn.execute(diagnoses.insert(), values | {"attempt_id": attempt_id}).lastrowid
    if _overrules(Source.AGENT, report, cluster):
        change(
            conn,
            cluster.id,
            diagnosis_id=diagnosis_id,
            verdict=report.verdict,
            source=Source.AGENT,
            reopened=False,
        )
        rerank(conn, [cluster.id])
        _tell(yard, conn, cluster, batch_id, report)
    return diagnosis_id


def record_by_rules(
    yard: Yard, conn: Connection, batch_id: int, reports: Sequence[tuple[Cluster, Diagnosis]]
) -> None:
    """The caller holds the project's turn, and loaded the clusters under it."""
    now = clock(conn)
    rows = [_row(cluster, batch_id, Source.RULES, "rules", report, now) for cluster, report in reports]
    conn.execute(diagnoses.insert(), rows)
    standing = [
        (cluster, report)
        for cluster, report in reports
        if (cluster.last_batch_id == batch_id or not cluster.source)
        and _overrules(Source.RULES, report, cluster)
    ]
    query = select(diagnoses.c.cluster_id, func.max(diagnoses.c.id)).where(diagnoses.c.batch_id == batch_id)
    wanted = [cluster.id for cluster, _ in standing]
    ids = {
        row[0]: row[1]
        for row in where_in(conn, query.group_by(diagnoses.c.cluster_id), diagnoses.c.cluster_id, wanted)
    }
    if standing:
        update = clusters.update().where(clusters.c.id == bindparam("cluster"))
        # The version stays while the verdict does, or each shard that ends would undo a person's click.
        changes = [
            {"cluster": old.id, "diagnosis_id": ids[old.id], "verdict": new.verdict}
            | {"version": old.version + (old.verdict != new.verdict)}
            for old, new in standing
        ]
        conn.execute(update.values(source=Source.RULES, reopened=False), changes)
        rerank(conn, wanted)
    for cluster, report in standing:
        _tell(yard, conn, cluster, batch_id, report)


def record_decision(
    conn: Connection, cluster: Cluster, source: Source, author: str, report: Diagnosis
) -> None:
    """A person's verdict, given directly or through a known issue. It always stands."""
    now = clock(conn)
    cited = select(diagnoses.c.batch_id).where(diagnoses.c.id == cluster.diagnosis_id)
    values = _row(cluster, conn.execute(cited).scalar() or cluster.last_batch_id, source, author, report, now)
    if source is Source.PERSON:
        opened_at = conn.execute(select(clusters.c.opened_at).where(clusters.c.id == cluster.id)).scalar_one()
        ruled = select(diagnoses.c.id).filter_by(cluster_id=cluster.id, source=Source.PERSON)
        first = not conn.execute(ruled.where(diagnoses.c.at > opened_at).limit(1)).first()
        waited = now - opened_at if cluster.needs_person and first else None
        values |= {"judged_source": cluster.source, "judged_verdict": cluster.verdict, "waited": waited}
    diagnosis_id = conn.execute(diagnoses.insert(), values).lastrowid
    change(conn, cluster.id, diagnosis_id=diagnosis_id, verdict=report.verdict, source=source, reopened=False)


def standing_diagnosis(conn: Connection, cluster: Cluster) -> StoredDiagnosis | None:
    row = conn.execute(select(diagnoses).where(diagnoses.c.id == cluster.diagnosis_id)).mappings().first()
    return StoredDiagnosis.of(row) if row else None


def preserved_by_rules(conn: Connection, batch_id: int, less: Select[int]) -> list[tuple[int, str]]:
    """The clusters whose standing diagnosis, by rules and of this batch, asks for its machines, and why."""
    action, reason = (diagnoses.c.report["machine", key].as_string() for key in ("action", "reason"))
    stands = (clusters.c.id == diagnoses.c.cluster_id) & (clusters.c.diagnosis_id == diagnoses.c.id)
    query = (
        select(clusters.c.id, reason).join_from(diagnoses, clusters, stands).where(clusters.c.id.not_in(less))
    )
    query = query.where(
        diagnoses.c.batch_id == batch_id, diagnoses.c.source == Source.RULES, action == "preserve"
    )
    return [(cluster_id, why) for cluster_id, why in conn.execute(query)]


def first_diagnosis(conn: Connection, cluster_id: int, batch_id: int) -> Row[*tuple[Any, ...]]:
    query = select(diagnoses).filter_by(cluster_id=cluster_id, batch_id=batch_id)
    return conn.execute(query.order_by(diagnoses.c.id).limit(1)).one()


def _row(
    cluster: Cluster, batch_id: int, source: Source, author: str, report: Diagnosis, at: float
) -> dict[str, object]:
    where = {"cluster_id": cluster.id, "batch_id": batch_id, "project": cluster.project, "at": at}
    what = {"verdict": report.verdict, "report": report.model_dump(mode="json")}
    return {**where, **what, "source": source, "author": author[:190]}


def _overrules(source: Source, report: Diagnosis, cluster: Cluster) -> bool:
    if cluster.source is None or (cluster.reopened and not cluster.known_issue_id):
        return True
    if cluster.source in DECIDED:
        return False
    concludes, concluded = (each.verdict is not Verdict.INCONCLUSIVE for each in (report, cluster))
    ranks_as_high = source is Source.AGENT or cluster.source is Source.RULES
    return concludes and ranks_as_high if concluded else concludes or ranks_as_high


def _tell(yard: Yard, conn: Connection, cluster: Cluster, batch_id: int, report: Diagnosis) -> None:
    """Each person hears of an episode once, however many batches and diagnoses it has."""
    if cluster.mark is None or cluster.excused or not (report.needs_test_owner or report.needs_maintainer):
        return
    owner = load_batch(conn, batch_id).owner  # a cause that spans suites is news to each suite's owner
    names = select(tests.c.name).join(failures, failures.c.test_id == tests.c.id)
    names = names.where(failures.c.cluster_id == cluster.id, failures.c.batch_id == batch_id).limit(500)
    text = f"{report.verdict.label.capitalize()}: {report.summary}"
    add_to_digests(
        yard,
        conn,
        Key("cluster", cluster.id, cluster.episode, "cluster.diagnosed"),
        Notice(cluster.project, cluster.title, text, link(yard.settings, "cluster", cluster.id)),
        owner_needed=report.needs_test_owner,
        maintainer_needed=report.needs_maintainer,
        tests=conn.execute(names).scalars().all() if yard.settings.notifications.owners else (),
        suite_owner=owner,
    )
