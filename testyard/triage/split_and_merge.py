"""Splits and merges. They rewrite where signatures lead, so they hold on later nights too."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from failure_analysis.grouping.signatures import digest, headline
from testyard.core import audit
from testyard.core.actor import Actor
from testyard.core.store.bulk import chunks
from testyard.core.yard import Yard
from testyard.triage.arguments import one_line
from testyard.triage.clusters import (
    DECIDED,
    OPEN,
    Cluster,
    Seen,
    change,
    load_cluster,
    open_for_change,
    open_several,
    record_change,
    rerank,
)
from testyard.triage.due_diagnoses import diagnose_due, note_due
from testyard.triage.standings import restate
from testyard.triage.suspecting import draw_up_anew
from testyard.triage.tables import (
    cluster_branches,
    cluster_suites,
    clusters,
    diagnoses,
    failures,
    intakes,
    known_issues,
    lineups,
    red_tests,
    sightings,
    signatures,
)
from testyard_base.errors import BadInput

_MAX_TESTS = 20_000


def merge_clusters(yard: Yard, actor: Actor, cluster_id: int, version: int, others: list[Seen]) -> Cluster:
    """Folds the others into this cluster. Their ids go on leading to it."""
    with yard.store.write() as conn:
        target, *rest = open_several(conn, actor, [Seen(cluster_id, version), *others])
        if not rest:
            raise BadInput("choose at least one other cluster")
        return fold_in(conn, actor, target, rest, curated=True, why=f"{actor.name} merged these failures.")


def fold_in(
    conn: Connection, actor: Actor, target: Cluster, rest: list[Cluster], **values: object
) -> Cluster:
    """The caller holds the project's turn."""
    for other in rest:
        if other.project != target.project:
            raise BadInput(f"cluster {other.id} belongs to another project")
        _fold(conn, other, load_cluster(conn, target.id))
        audit.record(conn, actor, "cluster.merged_away", f"cluster:{other.id}", other.project, into=target.id)
    _recount(conn, target.id)
    change(conn, target.id, **values)
    rerank(conn, [other.id for other in rest])
    return record_change(conn, actor, target, "merged", others=[other.id for other in rest])


def split_cluster(
    yard: Yard, actor: Actor, cluster_id: int, version: int, test_ids: list[int], title: str = ""
) -> Cluster:
    """Moves these tests' failures, past and future, to a new cluster, and returns that."""
    title = one_line("title", title, 200, required=False)
    with yard.store.write() as conn:
        old = open_for_change(conn, actor, cluster_id, version)
        _check_split(conn, old, test_ids)
        why = f"{actor.name} split these from cluster {old.id}."
        new = split_off(conn, actor, old, test_ids, title, why, curated=True)
    draw_up_anew(yard, new.id)
    diagnose_due(yard, new.project)
    with yard.store.read() as conn:
        return load_cluster(conn, new.id)


def split_off(
    conn: Connection, actor: Actor, old: Cluster, test_ids: list[int], title: str, why: str, *, curated: bool
) -> Cluster:
    """The caller holds the project's turn. The new cluster is left with its diagnosis due."""
    chosen = (failures.c.cluster_id == old.id, failures.c.test_id.in_(test_ids))
    title = title or headline(_errors(conn, *chosen).most_common(1)[0][0])
    new_id = _offshoot(conn, old, title=title, why=why, curated=curated)
    conn.execute(failures.update().where(*chosen).values(cluster_id=new_id))
    _divide(conn, old, new_id, test_ids)
    change(conn, old.id, curated=curated, title=_title_after_split(conn, old))
    record_change(conn, actor, old, "split", into=new_id, tests=len(test_ids))
    new = record_change(conn, actor, load_cluster(conn, new_id), "split_off", of=old.id)
    note_due(conn, new.project, [(new_id, new.last_batch_id)])
    return new


def _fold(conn: Connection, other: Cluster, target: Cluster) -> None:
    for table in (failures, signatures, red_tests, diagnoses, known_issues, lineups):
        conn.execute(table.update().where(table.c.cluster_id == other.id).values(cluster_id=target.id))
    both = (other.id, target.id)
    # Where both have a row, the target's sighting stays, and the standing that has been open for longer.
    seen = conn.execute(select(sightings).where(sightings.c.cluster_id.in_(both))).all()
    stood = conn.execute(select(cluster_branches).where(cluster_branches.c.cluster_id.in_(both))).all()
    by_batch = {row.batch_id: row for row in sorted(seen, key=lambda row: row.cluster_id == target.id)}
    by_branch = {
        row.branch: row for row in sorted(stood, key=lambda row: (row.mark in OPEN, -row.first_bad_batch_id))
    }
    met = conn.execute(select(cluster_suites).where(cluster_suites.c.cluster_id.in_(both))).all()
    by_suite = {
        (row.branch, row.suite): row for row in sorted(met, key=lambda row: (bool(row.mark), row.last_seen))
    }
    for table, kept in ((sightings, by_batch), (cluster_branches, by_branch), (cluster_suites, by_suite)):
        conn.execute(table.delete().where(table.c.cluster_id.in_(both)))
        if kept:
            conn.execute(table.insert(), [{**row._mapping, "cluster_id": target.id} for row in kept.values()])
    if other.source in DECIDED and target.source not in DECIDED:
        change(conn, target.id, diagnosis_id=other.diagnosis_id, verdict=other.verdict, source=other.source)
    inherited = {
        name: getattr(target, name) or getattr(other, name)
        for name in ("ticket", "known_issue_id", "claimed_by")
    }
    change(conn, target.id, excused=target.excused and other.excused, **inherited)
    conn.execute(clusters.update().where(clusters.c.merged_into == other.id).values(merged_into=target.id))
    change(conn, other.id, merged_into=target.id, known_issue_id=None)


def _check_split(conn: Connection, cluster: Cluster, test_ids: list[int]) -> None:
    if not test_ids:
        raise BadInput("choose the tests to move")
    if len(test_ids) > _MAX_TESTS:
        raise BadInput(f"a split moves at most {_MAX_TESTS:,} tests, not {len(test_ids):,}")
    members = set(
        conn.execute(
            select(failures.c.test_id).where(failures.c.cluster_id == cluster.id).distinct()
        ).scalars()
    )
    if strangers := set(test_ids) - members:
        raise BadInput(f"test {min(strangers)} has never failed in cluster {cluster.id}")
    if members == set(test_ids):
        raise BadInput(f"these are all the tests of cluster {cluster.id}; leave at least one")


def _offshoot(conn: Connection, old: Cluster, **own: object) -> int:
    """A new cluster with the old one's place and dates, which `_recount` then corrects."""
    row = conn.execute(select(clusters).where(clusters.c.id == old.id)).mappings().one()
    copied = "project suite owner first_seen first_batch_id last_seen last_batch_id opened_at"
    own["key"] = digest(row["key"], str(old.version))
    return conn.execute(clusters.insert(), {name: row[name] for name in copied.split()} | own).lastrowid


def _divide(conn: Connection, old: Cluster, new_id: int, test_ids: list[int]) -> None:
    """Everything that follows from the failures that were moved."""
    query = select(failures.c.signature, failures.c.test_signature).distinct()
    stayed = {row.signature for row in conn.execute(query.where(failures.c.cluster_id == old.id))}
    keys = sorted(
        {key for row in conn.execute(query.where(failures.c.cluster_id == new_id)) for key in row} - stayed
    )
    for some in chunks(keys):
        conn.execute(
            signatures.delete().where(signatures.c.project == old.project, signatures.c.key.in_(some))
        )
        conn.execute(
            signatures.insert(), [{"project": old.project, "key": key, "cluster_id": new_id} for key in some]
        )
    moved = red_tests.update().where(red_tests.c.cluster_id == old.id, red_tests.c.test_id.in_(test_ids))
    conn.execute(moved.values(cluster_id=new_id))
    for table in (sightings, cluster_branches, cluster_suites):
        rows = conn.execute(select(table).where(table.c.cluster_id == old.id)).mappings().all()
        if rows:
            conn.execute(table.insert(), [{**row, "cluster_id": new_id} for row in rows])
    for cluster_id in (old.id, new_id):
        _recount(conn, cluster_id)


def _recount(conn: Connection, cluster_id: int) -> None:
    """Brings a cluster's sightings, standings and dates into line with its failures."""
    mine = sightings.c.cluster_id == cluster_id
    own = (failures.c.cluster_id == cluster_id, failures.c.batch_id == sightings.c.batch_id)
    conn.execute(sightings.delete().where(mine, ~exists().where(*own)))
    size = select(func.count(failures.c.test_id.distinct())).where(*own).scalar_subquery()
    conn.execute(sightings.update().where(mine).values(tests=size))
    query = select(intakes, sightings.c.tests).join(sightings, sightings.c.batch_id == intakes.c.batch_id)
    seen = conn.execute(query.where(mine).order_by(intakes.c.batch_id)).all()
    first, last = seen[0], max(seen, key=lambda row: (row.mainline, row.batch_id))
    dates = {"first_seen": first.at, "first_batch_id": first.batch_id, "last_seen": last.at}
    change(conn, cluster_id, last_batch_id=last.batch_id, tests=last.tests, **dates)
    _recount_suites(conn, cluster_id, seen)
    for standing in conn.execute(
        select(cluster_branches).where(cluster_branches.c.cluster_id == cluster_id)
    ).all():
        this = (cluster_branches.c.cluster_id == cluster_id, cluster_branches.c.branch == standing.branch)
        there = [row for row in seen if row.mainline and row.branch == standing.branch]
        if not there:
            conn.execute(cluster_branches.delete().where(*this))
            continue
        broke = next((row for row in there if row.batch_id >= standing.first_bad_batch_id), there[-1])
        values = {"first_bad_batch_id": broke.batch_id, "first_bad_commit": broke.commit}
        conn.execute(cluster_branches.update().where(*this).values(values))
        # The shard in which it was first seen may have gone to the other side of a split.
        its = lineups.update().filter_by(cluster_id=cluster_id, batch_id=standing.first_bad_batch_id)
        conn.execute(its.filter_by(bad=broke.commit).values(batch_id=broke.batch_id))
    restate(conn, [cluster_id])


def _recount_suites(conn: Connection, cluster_id: int, seen: Sequence[Row[*tuple[Any, ...]]]) -> None:
    latest = {(row.branch, row.suite): row for row in sorted(seen, key=lambda row: row.mainline)}
    for branch, suite in conn.execute(
        select(cluster_suites.c.branch, cluster_suites.c.suite).filter_by(cluster_id=cluster_id)
    ).all():
        this = {"cluster_id": cluster_id, "branch": branch, "suite": suite}
        if last := latest.get((branch, suite)):
            values = {"tests": last.tests, "last_seen": last.at} | ({} if last.mainline else {"mark": None})
            conn.execute(cluster_suites.update().filter_by(**this).values(values))
        else:
            conn.execute(cluster_suites.delete().filter_by(**this))


def _errors(conn: Connection, *where: ColumnElement[bool]) -> Counter[str]:
    return Counter(conn.scalars(select(failures.c.error).where(*where)))


def _title_after_split(conn: Connection, cluster: Cluster) -> str:
    errors = _errors(conn, failures.c.cluster_id == cluster.id)
    return cluster.title if cluster.title in map(headline, errors) else headline(errors.most_common(1)[0][0])
