"""Follows a batch's tests to their end, and reruns the ones that failed."""

from machine_pool.control import ON_TIMEOUT_SECONDS, Job, JobState
from testyard.batches.states import Outcome
from testyard.pipeline import requested_tests
from testyard.pipeline.assignments import AssignedMachine, BatchMachines
from testyard.pipeline.collect import keep_reports, reports_of
from testyard.pipeline.ending import Ending
from testyard.pipeline.launch import main_job
from testyard.suites.runner_ids import runner_id

PACK_SECONDS = 120

# The patterns arrive as data: an unquoted variable is matched against files, never run.
_PACK = 'IFS="\n"; tar -cf "$TESTYARD_PACKED" -- $TESTYARD_OUTPUTS'


def watch(machines: BatchMachines) -> Ending | None:
    """None while there is more to wait for."""
    lease, job = machines.lease, main_job(machines)
    if "exit" not in lease.progress:
        try:
            status = machines.look(machines.driver, job, lease.suite.timeout)
        finally:
            machines.check_servers(machines.servers)  # a dead server also explains a driver that timed out
        if status.state is JobState.RUNNING:
            return None
        lease.remember(exit=status.code)
    ending = Ending(machine=machines.driver.control.name, job=job, code=lease.progress["exit"])
    if lease.batch.is_build:
        return _pack(machines, ending)
    return ending if _rerun(machines) else None


def capture_stacks(machines: BatchMachines, ending: Ending) -> None:
    """The job that timed out has run its own `on_timeout`. The servers are still up, and now run theirs."""

    def capture(member: AssignedMachine) -> None:
        job = Job("on_timeout", member.role.on_timeout or "", machines.env(member), ON_TIMEOUT_SECONDS)
        member.control.launch(job)
        member.control.status(job.name, wait=ON_TIMEOUT_SECONDS)

    if ending.outcome is Outcome.TIMED_OUT:
        machines.each(capture, [member for member in machines.servers if member.role.on_timeout])


def _pack(machines: BatchMachines, built: Ending) -> Ending | None:
    if built.code:
        reason = f"the build exited with status {built.code}"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason})
    assert machines.lease.suite.build
    env = {
        "TESTYARD_PACKED": f"{machines.driver.control.private}/outputs.tar",
        "TESTYARD_OUTPUTS": "\n".join(machines.lease.suite.build.outputs),
    }
    status = machines.run_job(machines.driver, "pack", _PACK, PACK_SECONDS, env)
    if status.code:
        reason = "the build did not make all the outputs that the suite names"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason, "job": "pack"})
    return built.model_copy(update={"outcome": Outcome.PASSED}) if status.state is JobState.EXITED else None


def _rerun(machines: BatchMachines) -> bool:
    """True once no rerun is running or due. Together the reruns get one more `timeout`."""
    lease, suite, driver = machines.lease, machines.lease.suite, machines.driver
    while True:
        done = lease.progress.get("reruns", 0)
        job = f"rerun-{done}" if done else "test"
        if done and driver.control.status(job, lease.patience).state is JobState.RUNNING:
            return False
        keep_reports(machines, job)
        if done == suite.reruns:
            return True
        failed = [runner_id(suite.id_pattern, case) for case in reports_of(lease, job).cases if case.red]
        now = lease.yard.store.now()
        until = lease.progress.get("reruns_until") or min(now + suite.timeout, machines.tests_until)
        if not failed or until - now < 2:
            return True
        job = f"rerun-{done + 1}"
        env = requested_tests.hand_over(machines, list(dict.fromkeys(failed)), job)
        machines.start(driver, job, driver.role.command or "", until - now, env)
        lease.remember(reruns=done + 1, reruns_until=until)
