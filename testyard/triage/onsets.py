"""Where on a branch a cluster began, and which of its tests to try older commits with."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Subquery, case, exists, func, select

from failure_analysis.attribution.of_tests import VICTIM
from failure_analysis.grouping.signatures import steady
from failure_analysis.reports.cases import Status
from testyard.batches.batch import batch_view
from testyard.triage.batch_run import load_batch_run
from testyard.triage.clusters import OPEN
from testyard.triage.flakes import Rerun
from testyard.triage.lineups import IN_THIS_EPISODE
from testyard.triage.tables import (
    RESULT_OF_FAILURE,
    cluster_branches,
    clusters,
    failures,
    flaky_tests,
    intakes,
    lineups,
    results,
    tests,
)
from testyard_base.errors import BadInput

RECORD_LENGTH = 20  # runs

_ITS_LINEUP = (
    select(lineups)
    .where(IN_THIS_EPISODE, lineups.c.bad == cluster_branches.c.first_bad_commit)
    .order_by(lineups.c.batch_id, lineups.c.id)
    .limit(1)
    .correlate(cluster_branches)
)
# A lineup knows better. It counts a pass on the bad commit itself, a new test's absence, and other suites.
_GOOD, _BAD_BATCH = (
    func.coalesce(_ITS_LINEUP.with_only_columns(lineups.c[own]).scalar_subquery(), cluster_branches.c[name])
    for own, name in (("good", "last_good_commit"), ("batch_id", "first_bad_batch_id"))
)
_ONSETS = select(cluster_branches, _GOOD.label("good"), _BAD_BATCH.label("bad_batch_id"))


def best_onset(conn: Connection, cluster_id: int, branch: str | None) -> Row[Any]:
    """Of a cluster's branches, the first where it is still open and has a good commit."""
    onsets = _ONSETS.where(cluster_branches.c.cluster_id == cluster_id)
    onsets = onsets.where(cluster_branches.c.branch == branch) if branch else onsets
    best = onsets.order_by(
        cluster_branches.c.fixed_commit.is_not(None),
        _GOOD.is_(None),
        cluster_branches.c.first_bad_batch_id,
    )
    if onset := conn.execute(best).first():
        return onset
    raise BadInput(f"cluster {cluster_id} has not been seen on {branch or 'any branch'}")


def in_latest_episode(cluster_id: int, batch_id: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether the cluster has not broken anew since this batch, nor been fixed there and broken elsewhere."""
    onset = cluster_branches.c
    still_open = select(clusters.c.mark.in_(OPEN)).where(clusters.c.id == cluster_id).scalar_subquery()
    return exists().where(
        intakes.c.batch_id == batch_id,
        onset.cluster_id == cluster_id,
        onset.branch == intakes.c.branch,
        (onset.first_bad_batch_id <= batch_id) | (batch_id == _BAD_BATCH),
        onset.mark.in_(OPEN) | ~still_open,
    )


def open_onsets(since: float) -> Subquery:
    """Of clusters that began between two commits after this time, and are not fixed, excused or proven."""
    onset, batches = cluster_branches.c, batch_view()
    return (
        _ONSETS.add_columns(*clusters.c["project", "tests", "verdict", "known_issue_id"])
        .join(batches, batches.c.id == onset.first_bad_batch_id)
        .join(clusters, clusters.c.id == onset.cluster_id)
        .where(batches.c.finished_at > since)
        .where(onset.first_bad_commit != _GOOD, onset.mark.in_(OPEN))
        .where(~exists().where(IN_THIS_EPISODE, lineups.c.culprit.is_not(None)))
        .where(clusters.c.merged_into.is_(None), ~clusters.c.excused)
        .subquery()
    )


def steadiest_tests(conn: Connection, cluster_id: int, batch_id: int, limit: int) -> list[str]:
    """The runner's ids: first those that have never flaked, and of them the quickest."""
    query = (
        select(tests.c.runner_id)
        .join(failures, failures.c.test_id == tests.c.id)
        .where(failures.c.batch_id == batch_id, failures.c.cluster_id == cluster_id)
        .order_by(tests.c.id.in_(select(flaky_tests.c.test_id)), tests.c.duration, tests.c.id)
    )
    return list(dict.fromkeys(conn.scalars(query.limit(limit))))


def chances_of(conn: Connection, cluster_id: int, batch_id: int) -> dict[str, float]:
    """By the ranking, that each commit of the main line is the culprit."""
    query = select(lineups.c.chances).filter_by(cluster_id=cluster_id, batch_id=batch_id)
    return conn.scalar(query.order_by(lineups.c.id).limit(1)) or {}


def record_before(
    conn: Connection, cluster_id: int, bad_batch_id: int, asked: list[str]
) -> tuple[int, int, bool]:
    """How many of the latest earlier runs these tests passed and failed, and whether they flaked since."""
    theirs = select(failures.c.test_id, failures.c.rerun).filter_by(
        cluster_id=cluster_id, batch_id=bad_batch_id
    )
    rows = conn.execute(
        theirs.join(tests, tests.c.id == failures.c.test_id).where(tests.c.runner_id.in_(asked))
    ).all()
    clean = func.min(case(((results.c.status == Status.PASSED) & failures.c.id.is_(None), 1), else_=0))
    query = (
        select(clean)
        .select_from(results.join(intakes, intakes.c.batch_id == results.c.batch_id))
        .outerjoin(failures, RESULT_OF_FAILURE)
        .where(load_batch_run(conn, bad_batch_id).earlier_on_branch(), results.c.status != Status.SKIPPED)
        .where(results.c.test_id.in_([row.test_id for row in rows]))
        .group_by(results.c.batch_id)
    )
    runs = conn.scalars(query.order_by(results.c.batch_id.desc()).limit(RECORD_LENGTH)).all()
    return runs.count(1), runs.count(0), any(row.rerun == Rerun.PASSED for row in rows)


def meets(conn: Connection, cluster_id: int, bad_batch_id: int, batch_id: int, asked: list[str]) -> bool:
    """Whether a batch has the cluster's failure. Those of its tests that were not chosen have no say."""
    query = select(*failures.c["cluster_id", "test_id", "error"], tests.c.runner_id)
    query = query.outerjoin(tests, tests.c.id == failures.c.test_id)
    theirs = conn.execute(
        query.where(failures.c.batch_id == bad_batch_id, failures.c.cluster_id == cluster_id)
    )
    errors = {row.test_id: (steady(row.error), not asked or row.runner_id in asked) for row in theirs}
    for row in conn.execute(query.where(failures.c.batch_id == batch_id)).all():
        error, chosen = errors.get(row.test_id, (None, True))
        # Where the code has since been moved or renamed, the same failure has another signature.
        if chosen and (row.cluster_id == cluster_id or (row.test_id and steady(row.error) == error)):
            return True
    return False


def oldest_passing_test(conn: Connection, batch_id: int) -> list[str]:
    """Beside tests that an older commit lacks, it shows that the run itself was sound."""
    query = select(tests.c.runner_id).join(results, results.c.test_id == tests.c.id)
    query = query.where(results.c.batch_id == batch_id, results.c.status == Status.PASSED)
    return list(conn.scalars(query.order_by(tests.c.id).limit(1)))


def tests_that_differ(
    conn: Connection, cluster_id: int, good_batches: Sequence[int], bad_batches: Sequence[int]
) -> set[int]:
    """Steady tests that failed with a cluster where the rest passed, or never failed where the rest did."""
    early = select(failures.c.test_id).where(
        failures.c.cluster_id == cluster_id, failures.c.batch_id.in_(good_batches)
    )
    ran = select(results.c.test_id).where(results.c.batch_id.in_(bad_batches))
    late = ran.group_by(results.c.test_id).having(
        func.count(case((results.c.status != Status.PASSED, 1))) == 0
    )
    # One that only met a crashed process passes whenever it runs without the test that crashed it.
    victims = select(failures.c.test_id).join(results, RESULT_OF_FAILURE)
    victims = victims.where(failures.c.cluster_id == cluster_id, results.c.text.contains(f"\n{VICTIM}"))
    if not (found := {*conn.scalars(early), *conn.scalars(late)} - {None}):
        return set()
    return found - {*conn.scalars(victims), *conn.scalars(select(flaky_tests.c.test_id))}


def shows_absence(
    conn: Connection, cluster_id: int, bad_batch_id: int, batch_id: int, asked: list[str]
) -> bool:
    """Whether a batch without the cluster's failure got far enough to have met it."""
    theirs = select(failures.c.test_id).filter_by(batch_id=bad_batch_id, cluster_id=cluster_id)
    if asked:
        theirs = theirs.join(tests, tests.c.id == failures.c.test_id).where(tests.c.runner_id.in_(asked))
    statuses = select(results.c.status).filter_by(batch_id=batch_id).where(results.c.test_id.in_(theirs))
    found = conn.scalars(statuses).all()
    if found and (Status.ERRORED in found or Status.PASSED not in found):
        return False
    if found and len(found) >= len(conn.scalars(theirs).all()):
        return True
    # A sound run has no result for a file that failed to load, or for a test that is too new.
    ran = conn.execute(select(intakes).filter_by(batch_id=batch_id)).first()
    return bool(ran and ran.whole and ran.passed and not ran.errored)
