"""The tests that a batch is asked to run."""

from sqlalchemy import select

from failure_analysis.reports.cases import Case, Status
from testyard.batches.queries import requested_in
from testyard.batches.tables import test_lists
from testyard.pipeline.lease import Lease
from testyard.suites.runner_ids import is_stand_in, runner_id, unasked, without_result
from testyard.suites.suite import Suite
from testyard.triage.history import past_durations


def load(lease: Lease, list_id: int) -> tuple[list[str] | None, dict[str, float]]:
    """The first shard to ask fixes the durations, so that all of them split alike."""
    this = test_lists.c.id == list_id
    with lease.yard.store.write() as conn:
        query = select(test_lists.c.requested, test_lists.c.durations).where(this)
        requested, durations = conn.execute(query.with_for_update()).one()
        if durations is None:
            durations = past_durations(conn, lease.batch.project, lease.batch.suite)
            conn.execute(test_lists.update().where(this).values(durations=durations))
    return requested, durations


def keep(lease: Lease, tests: list[str]) -> None:
    """Records this shard's share."""
    with lease.yard.store.write() as conn:
        added = conn.execute(test_lists.insert(), {"requested": tests, "durations": {}})
        lease.progress.tests = added.lastrowid
        lease.change(conn)


def tests_of(lease: Lease) -> list[str] | None:
    """None for the whole suite."""
    list_id = lease.progress.tests or lease.row["test_list_id"]
    with lease.yard.store.read() as conn:
        return requested_in(conn, list_id)


def unanswered(lease: Lease, cases: list[Case]) -> list[str] | None:
    """The requested tests without a result, or None if the whole suite was asked for."""
    suite, requested = lease.suite, tests_of(lease)
    if not requested:
        return None
    guessed = lease.progress.tests and not (suite.list_tests or suite.harness.lists_exactly)
    if suite.is_judged_by_exit or guessed or lease.progress.unrun:
        return []
    return without_result(suite.id_pattern, requested, cases)


def ignored_request(lease: Lease, cases: list[Case], rerun: list[Case]) -> str:
    """Says so if the command ran more than it was asked for, at first or in a rerun."""
    suite = lease.suite
    failed = [runner_id(suite.id_pattern, case) for case in cases if case.red] if rerun else []
    for what, requested, ran in (("the command", tests_of(lease), cases), ("the rerun", failed, rerun)):
        if not requested or any(map(is_stand_in, requested)) or suite.is_judged_by_exit:
            continue
        finished = [case for case in ran if case.status in (Status.PASSED, Status.FAILED)]
        extra = [
            case
            for case in unasked(suite.id_pattern, requested, finished)
            if case.name != suite.harness.always_runs
        ]
        if extra:
            count = "1 test that was" if len(extra) == 1 else f"{len(extra)} tests that were"
            return f"{what} ran {count} not asked for: {_advice(suite)}"
    return ""


def _advice(suite: Suite) -> str:
    if suite.id_pattern == "pytest":
        return "the filter comes through PYTHONPATH, so add to that variable and do not replace it"
    if suite.runner:
        return f'write "$@" in the command where the arguments of {suite.runner} go'
    return "set `runner`, or make the command read $TESTYARD_TESTS"
