"""What a bisection's batches showed."""

from sqlalchemy import Connection

from testyard.batches.batch import Batch
from testyard.batches.states import Outcome
from testyard.bisection.record import Bisection, CommitRun, Result
from testyard.triage.clusters import load_cluster
from testyard.triage.onsets import meets, shows_absence, tests_that_differ


def result_of(conn: Connection, bisection: Bisection, batch: Batch) -> Result:
    """Only the cluster's own failure counts as one."""
    cluster_id = load_cluster(conn, bisection.cluster_id).id
    if meets(conn, cluster_id, bisection.batch_id, batch.id, bisection.tests):
        return Result.FAILED
    if batch.outcome is Outcome.BUILD_FAILED:
        return Result.UNBUILDABLE
    if batch.outcome not in (Outcome.PASSED, Outcome.FAILED):
        return Result.UNCLEAR
    passed = shows_absence(conn, cluster_id, bisection.batch_id, batch.id, bisection.tests)
    return Result.PASSED if passed else Result.UNCLEAR


def strays(conn: Connection, bisection: Bisection, runs: list[CommitRun], culprit: str) -> set[int]:
    """The cluster's tests that some other commit broke. Runs that contradict each other show none."""
    at_culprit = [run for run in runs if run.commit == culprit]
    if culprit == bisection.bad or any(run.result is not Result.FAILED for run in at_culprit):
        at_culprit = []
    failing = {run.commit for run in runs if run.result is Result.FAILED}
    before = [run for run in runs if run.result is Result.PASSED]
    if any(run.commit in failing for run in before):
        return set()
    cluster_id = load_cluster(conn, bisection.cluster_id).id
    return tests_that_differ(
        conn, cluster_id, *([run.batch_id for run in each] for each in (before, at_culprit))
    )
