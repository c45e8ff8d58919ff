"""Where on a branch a cluster began, and which of its tests to try older commits with."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Subquery, exists, select

from failure_analysis.reports.cases import Status
from testyard.batches.batch import batch_view
from testyard.triage.clusters import OPEN
from testyard.triage.tables import (
    cluster_branches,
    clusters,
    failures,
    flaky_tests,
    intakes,
    results,
    tests,
)
from testyard_base.errors import BadInput


def best_onset(conn: Connection, cluster_id: int, branch: str | None) -> Row[Any]:
    """Of a cluster's branches, the first where it is still open and has a good commit."""
    onsets = select(cluster_branches).filter_by(
        cluster_id=cluster_id, **({"branch": branch} if branch else {})
    )
    best = onsets.order_by(
        cluster_branches.c.fixed_commit.is_not(None),
        cluster_branches.c.last_good_commit.is_(None),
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
        onset.first_bad_batch_id <= batch_id,
        onset.mark.in_(OPEN) | ~still_open,
    )


def open_onsets(since: float) -> Subquery:
    """Of clusters that began between two commits after this time, and are neither fixed nor excused."""
    onset, batches = cluster_branches.c, batch_view()
    return (
        select(cluster_branches, clusters.c.project, clusters.c.tests)
        .join(batches, batches.c.id == onset.first_bad_batch_id)
        .join(clusters, clusters.c.id == onset.cluster_id)
        .where(batches.c.finished_at > since)
        .where(onset.last_good_commit != onset.first_bad_commit, onset.fixed_commit.is_(None))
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


def clusters_met(conn: Connection, batch_id: int) -> set[int]:
    return set(conn.scalars(select(failures.c.cluster_id).filter_by(batch_id=batch_id).distinct()))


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
