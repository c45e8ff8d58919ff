"""All that is known of a cluster in one batch, for an agent's snapshot or a person's page."""

from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Connection, RowMapping, Select, select

from testyard.triage.batch_run import load_batch_run
from testyard.triage.clusters import Cluster, Source, load_cluster
from testyard.triage.diagnoses import StoredDiagnosis
from testyard.triage.flakes import Rerun
from testyard.triage.lineups import Lineup, lineup_of
from testyard.triage.logs import Log, batch_logs
from testyard.triage.past_verdicts import PastVerdict, similar_verdicts
from testyard.triage.standings import standings
from testyard.triage.tables import RESULT_OF_FAILURE, diagnoses, failures, results, sightings, tests
from testyard_base.errors import NotFound

_SAMPLES = 20


@dataclass(frozen=True)
class FailedTest:
    test_id: int
    name: str
    suite: str
    runner_id: str
    error: str  # the primary error, in one line
    message: str
    text: str
    rerun: Rerun | None
    quarantined: bool


@dataclass(frozen=True)
class ClusterContext:
    cluster: Cluster
    batch_id: int
    test_count: int
    tests: list[FailedTest]  # the first few
    logs: list[Log]
    by_rules: StoredDiagnosis | None  # its citations are the ranked evidence
    last_good_commit: str | None
    first_bad_commit: str | None
    similar: list[PastVerdict]
    lineup: Lineup | None


def cluster_context(conn: Connection, cluster_id: int, batch_id: int | None = None) -> ClusterContext:
    """In the given batch, or else the latest that met the cluster."""
    cluster = load_cluster(conn, cluster_id)
    run = load_batch_run(conn, batch_id or cluster.last_batch_id)
    seen = select(sightings.c.tests).where(
        sightings.c.cluster_id == cluster.id, sightings.c.batch_id == run.batch_id
    )
    if (count := conn.execute(seen).scalar()) is None:
        raise NotFound(f"cluster {cluster.id} was not seen in batch {run.batch_id}")
    by_rules = select(diagnoses).where(
        diagnoses.c.cluster_id == cluster.id,
        diagnoses.c.batch_id == run.batch_id,
        diagnoses.c.source == Source.RULES,
    )
    row = conn.execute(by_rules.order_by(diagnoses.c.id.desc()).limit(1)).mappings().first()
    span = next((each for each in standings(conn, cluster.id) if each.branch == run.branch), None)
    if span and run.batch_id < span.first_bad_batch_id and run.commit != span.first_bad_commit:
        span = None  # the range is that of a later episode
    return ClusterContext(
        cluster=cluster,
        batch_id=run.batch_id,
        test_count=count,
        tests=failed_tests(conn, cluster.id, run.batch_id, _SAMPLES),
        logs=batch_logs(conn, run),
        by_rules=StoredDiagnosis.of(row) if row else None,
        last_good_commit=span.last_good_commit if span else None,
        first_bad_commit=span.first_bad_commit if span else run.commit,
        similar=similar_verdicts(conn, cluster.project, cluster.title),
        lineup=lineup_of(conn, cluster.id, run.batch_id),
    )


def failed_tests(
    conn: Connection, cluster_id: int, batch_id: int, limit: int | None = None
) -> list[FailedTest]:
    query = select_failed_tests(cluster_id, batch_id).order_by(failures.c.id).limit(limit)
    return [failed_test(row) for row in conn.execute(query).mappings()]


def select_failed_tests(cluster_id: int, batch_id: int) -> Select[*tuple[Any, ...]]:
    return (
        select(failures, tests.c.name, tests.c.suite, tests.c.runner_id, results.c.message, results.c.text)
        .join(tests, tests.c.id == failures.c.test_id)
        .join(results, RESULT_OF_FAILURE)
        .where(failures.c.cluster_id == cluster_id, failures.c.batch_id == batch_id)
    )


def failed_test(row: RowMapping) -> FailedTest:
    values: dict[str, Any] = {field.name: row[field.name] for field in fields(FailedTest)}
    values.update({"rerun": row["rerun"] and Rerun(row["rerun"])})
    return FailedTest(**values)
