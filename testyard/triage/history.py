"""What other features ask of past results. They check access themselves."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Result, Row, exists, func, select

from failure_analysis.diagnosis import Diagnosis, Verdict
from testyard.triage.clusters import Cluster, Mark, Source, select_clusters
from testyard.triage.flakes import Rerun
from testyard.triage.red_tests import Redness
from testyard.triage.tables import (
    clusters,
    failures,
    flaky_tests,
    intakes,
    red_tests,
    results,
    sightings,
    tests,
)

_CURRENT = 30 * 86400


@dataclass(frozen=True)
class BatchCluster:
    """A cluster as one batch met it."""

    id: int
    title: str
    tests: list[str]
    why: str
    mark: Mark
    diagnosis: Diagnosis | None  # the one that stands
    source: Source | None
    known_issue_id: int | None
    episode: int
    flaky: bool  # each of its tests also passed on this commit and configuration
    quarantined: bool  # a quarantine excuses each of its failures
    wants_agent: bool  # it has no known issue, and no conclusive diagnosis by an agent or a person


def past_durations(conn: Connection, project: str, suite: str) -> dict[str, float]:
    """Seconds by runner id, for the tests seen within a month of the suite's latest run."""
    mine = (tests.c.project == project, tests.c.suite == suite)
    latest = conn.execute(select(func.max(tests.c.seen_at)).where(*mine)).scalar() or 0
    query = select(tests.c.runner_id, tests.c.duration).where(*mine, tests.c.seen_at >= latest - _CURRENT)
    durations: dict[str, float] = defaultdict(float)
    for runner_id, duration in conn.execute(query):
        durations[runner_id] += duration
    return dict(durations)


def batch_clusters(conn: Connection, batch_id: int) -> list[BatchCluster]:
    """Largest first."""
    members = defaultdict(list)
    query = select(failures, tests.c.name).outerjoin(tests, tests.c.id == failures.c.test_id)
    for failure in conn.execute(query.where(failures.c.batch_id == batch_id).order_by(failures.c.position)):
        members[failure.cluster_id].append(failure)
    seen = select_clusters.add_columns(sightings.c.mark.label("seen_as")).where(
        sightings.c.batch_id == batch_id
    )
    seen = seen.join(sightings, sightings.c.cluster_id == clusters.c.id).order_by(
        sightings.c.tests.desc(), clusters.c.id
    )
    found = []
    for row in conn.execute(seen).mappings():
        cluster, own = Cluster.of(row), members[row["id"]]
        found.append(
            BatchCluster(
                id=cluster.id,
                title=cluster.title,
                tests=list(dict.fromkeys(failure.name for failure in own if failure.name)),
                why=cluster.why,
                mark=Mark(row["seen_as"]),
                diagnosis=row["report"] and Diagnosis.model_validate(row["report"]),
                source=cluster.source,
                known_issue_id=cluster.known_issue_id,
                episode=cluster.episode,
                flaky=all(failure.rerun == Rerun.PASSED for failure in own),
                quarantined=all(failure.quarantined for failure in own),
                wants_agent=_wants_agent(cluster),
            )
        )
    return found


def intakes_of(conn: Connection, batch_ids: list[int]) -> dict[int, Row[bool, bool, int]]:
    """For each batch whose results count: whether it ran to its end (`whole`) and on a `sick` machine."""
    query = select(intakes.c.whole, intakes.c.sick, intakes.c.batch_id)
    return {row.batch_id: row for row in conn.execute(query.where(intakes.c.batch_id.in_(batch_ids)))}


def tests_run(conn: Connection, batch_ids: list[int]) -> set[str]:
    reported = select(tests.c.runner_id).join(results, results.c.test_id == tests.c.id)
    return set(conn.scalars(reported.where(results.c.batch_id.in_(batch_ids))))


def steady_failures(conn: Connection, batch_ids: list[int]) -> set[str]:
    """The runner's ids of the tests that failed, less flaky ones that did not fail again when rerun."""
    flaky = failures.c.test_id.in_(select(flaky_tests.c.test_id))
    flaked = flaky & failures.c.rerun.is_distinct_from(Rerun.FAILED)
    red = select(tests.c.runner_id).join(failures, failures.c.test_id == tests.c.id)
    return set(conn.scalars(red.where(failures.c.batch_id.in_(batch_ids), ~flaked)))


def failures_against(conn: Connection, batch_id: int, branch: str) -> Result[*tuple[Any, ...]]:
    """A batch's failures, each with whether it is red `on_base`, the branch, and whether it is `flaky`."""
    # The same test must be failing in the same way: a change can break a broken test further.
    on_base = exists().where(
        *(red_tests.c[name] == intakes.c[name] for name in ("project", "suite", "configuration")),
        *(red_tests.c[name] == failures.c[name] for name in ("test_id", "cluster_id")),
        red_tests.c.branch == branch,
        red_tests.c.state == Redness.FAILING,
    )
    # And so it is with flakes: a change can truly break a test that has flaked in some other way.
    earlier = failures.alias()
    flaky = exists().where(
        *(earlier.c[name] == failures.c[name] for name in ("test_id", "cluster_id")),
        earlier.c.rerun == Rerun.PASSED,
    )
    return conn.execute(
        select(failures, tests.c.runner_id, on_base.label("on_base"), flaky.label("flaky"))
        .join(tests, tests.c.id == failures.c.test_id)
        .join(intakes, intakes.c.batch_id == failures.c.batch_id)
        .where(failures.c.batch_id == batch_id)
        .order_by(failures.c.position)
    )


def _wants_agent(cluster: Cluster) -> bool:
    settled = cluster.source not in (None, Source.RULES) and cluster.verdict is not Verdict.INCONCLUSIVE
    return not cluster.known_issue_id and (cluster.reopened or not settled)
