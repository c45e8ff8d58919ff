"""Follows a batch's tests to their end, and reruns the ones that failed."""

from failure_analysis.reports.cases import Status
from machine_pool.control import JobState
from testyard.batches.progress import Ending
from testyard.batches.states import Outcome
from testyard.pipeline import commands
from testyard.pipeline.after_crash import run_the_rest
from testyard.pipeline.ending import end
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines, Ended
from testyard.pipeline.results import batch_results, keep_results, results_of
from testyard.suites.runner_ids import runner_id

PACK_SECONDS = 120

# The patterns arrive as data: an unquoted variable is matched against files, never run.
_PACK = 'IFS="\n"; tar -cf "$TESTYARD_PACKED" -- $TESTYARD_OUTPUTS'


def watch(lease: Lease) -> bool:
    try:
        ending = _ending(BatchMachines(lease))
    except Ended as ended:
        ending = ended.ending
    if ending:
        end(lease, ending)
    return ending is not None


def _ending(machines: BatchMachines) -> Ending | None:
    """None while there is more to wait for."""
    lease, job = machines.lease, machines.main_job
    if lease.progress.exit is None:
        try:
            status = machines.look(machines.primary, job, lease.suite.timeout)
        finally:
            machines.check_servers(machines.servers)  # a dead server also explains tests that timed out
        if status.state is JobState.RUNNING:
            return None
        lease.progress.exit = status.code
        lease.save()
    ending = Ending(machine=machines.primary.name, job=job, code=lease.progress.exit)
    if lease.batch.is_build:
        return _pack(machines, ending)
    return ending if run_the_rest(machines) and _rerun(machines) else None


def _pack(machines: BatchMachines, built: Ending) -> Ending | None:
    if built.code:
        reason = f"the build exited with status {built.code}"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason})
    assert machines.lease.suite.build
    env = {
        "TESTYARD_PACKED": f"{machines.primary.control.private}/outputs.tar",
        "TESTYARD_OUTPUTS": "\n".join(machines.lease.suite.build.outputs),
    }
    status = machines.run_job(machines.primary, "pack", _PACK, PACK_SECONDS, env)
    if status.code:
        reason = "the build did not make all the outputs that the suite names"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason, "job": "pack"})
    return built.model_copy(update={"outcome": Outcome.PASSED}) if status.state is JobState.EXITED else None


def _rerun(machines: BatchMachines) -> bool:
    """True once no rerun is running or due. Together the reruns get one more `timeout`."""
    lease, suite, primary = machines.lease, machines.lease.suite, machines.primary
    while True:
        done = lease.progress.reruns
        job = f"rerun-{done}" if done else "test"
        if done and primary.control.status(job, lease.patience).state is JobState.RUNNING:
            return False
        keep_results(machines, job)
        if done == suite.reruns:
            return True
        failed = _still_failing(lease)
        now = lease.yard.store.now()
        until = lease.progress.reruns_until or min(now + suite.timeout, machines.tests_until)
        if not failed or until - now < 2:
            return True
        commands.start(machines, f"rerun-{done + 1}", failed, until - now)
        lease.progress.reruns, lease.progress.reruns_until = done + 1, until
        lease.save()


def _still_failing(lease: Lease) -> list[str]:
    """Only a pass clears a test: one that a rerun crashed before, or left out, is tried again."""
    failed = [case for case in batch_results(lease).cases if case.red]
    for number in range(lease.progress.reruns):
        again = results_of(lease, f"rerun-{number + 1}").cases
        passed = {case.id for case in again if case.status is Status.PASSED}
        failed = [case for case in failed if case.id not in passed]
    return list(dict.fromkeys(runner_id(lease.suite.id_pattern, case) for case in failed))
