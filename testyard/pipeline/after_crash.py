"""Runs the tests that a crash kept from running, so that one crash does not hide the rest."""

from failure_analysis.reports.cases import Case, Status
from machine_pool.control import JobState
from testyard.pipeline import commands, requested_tests
from testyard.pipeline.archiving import record_files, shelf_for
from testyard.pipeline.machines import BatchMachines
from testyard.pipeline.results import batch_results, keep_results
from testyard.suites.runner_ids import runner_id, unreported

MAX_RESTARTS = 20
UNRUN = "not-run.txt"


def run_the_rest(machines: BatchMachines) -> bool:
    """True once no such run is running or due. They share the suite's `timeout` with the first run."""
    lease, suite, control = machines.lease, machines.lease.suite, machines.primary.control
    progress = lease.progress
    while progress.unrun is None:
        job = f"rest-{progress.rests}" if progress.rests else "test"
        if progress.rests and control.status(job, lease.patience).state is JobState.RUNNING:
            return False
        keep_results(machines, job)
        if progress.deaths.get("test") is None or not (suite.runner or suite.list_tests):
            return True
        if (left := _time_left(machines)) >= 2:
            if commands.run_listing(machines, left).state is JobState.RUNNING:
                return False
            left = _time_left(machines)
        listed = commands.listed(machines)
        cases = batch_results(lease).cases
        missing = unreported(suite.id_pattern, listed, requested_tests.tests_of(lease), cases)
        death = progress.deaths.get(job)
        ran = sum(case.status is not Status.SKIPPED for case in cases)
        again = [
            *missing,
            *(runner_id(suite.id_pattern, case) for case in cases if _is_cut_short(case, death)),
        ]
        hopeless = death is None or ran == progress.ran_before_rest or progress.rests == MAX_RESTARTS
        if not again or hopeless or left < 2:
            is_exact = death is not None or suite.harness.lists_exactly
            _give_account(machines, missing if is_exact else [], bool(listed))
        else:
            commands.start(machines, f"rest-{progress.rests + 1}", list(dict.fromkeys(again)), left)
            progress.rests, progress.ran_before_rest = progress.rests + 1, ran
            lease.save()
    return True


def _is_cut_short(case: Case, death: str | None) -> bool:
    """Cargo says why a test failed only at the end, and Gradle calls a test that was cut off skipped."""
    return not (case.text or case.message) and (case.red or (bool(death) and case.status is Status.SKIPPED))


def _time_left(machines: BatchMachines) -> float:
    lease, now = machines.lease, machines.lease.yard.store.now()
    if lease.progress.rests_until is None:
        first = machines.primary.control.status("test")
        spent = (first.ended or 0) - (first.started or 0)
        lease.progress.rests_until = min(now + lease.suite.timeout - spent, machines.tests_until)
        lease.save()
    return lease.progress.rests_until - now


def _give_account(machines: BatchMachines, missing: list[str], was_listed: bool) -> None:
    lease = machines.lease
    lease.progress.unrun = "" if was_listed else "the tests could not be listed, so some may not have run"
    with shelf_for(lease, machines.primary) as shelf:
        if missing:
            (names := shelf.scratch / UNRUN).write_text("\n".join([*missing, ""]), encoding="utf-8")
            shelf.keep("artifact", UNRUN, names)
            some = ", ".join(missing[:3]) + (f" and the others in {UNRUN}" if len(missing) > 3 else "")
            count = "1 listed test has" if len(missing) == 1 else f"{len(missing)} listed tests have"
            lease.progress.unrun = lease.masker.mask(f"{count} no result: {some}")
        record_files(lease, list(shelf.rows.values()))
