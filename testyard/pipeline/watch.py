"""Follows a batch's tests to their end, and reruns the ones that failed."""

from machine_pool.hosts import ON_TIMEOUT_SECONDS, Job, JobState
from testyard.batches.states import Outcome
from testyard.pipeline import requested_tests
from testyard.pipeline.assignments import Crew, Member
from testyard.pipeline.collect import keep_reports, reports_of
from testyard.pipeline.ending import Ending
from testyard.pipeline.launch import main_job
from testyard.suites.runner_ids import runner_id

PACK_SECONDS = 120

# The patterns arrive as data: an unquoted variable is matched against files, never run.
_PACK = 'IFS="\n"; tar -cf "$TESTYARD_PACKED" -- $TESTYARD_OUTPUTS'


def watch(crew: Crew) -> Ending | None:
    """None while there is more to wait for."""
    lease, job = crew.lease, main_job(crew)
    if "exit" not in lease.progress:
        try:
            status = crew.look(crew.driver, job, lease.suite.timeout)
        finally:
            crew.check_servers(crew.servers)  # a dead server also explains a driver that timed out
        if status.state is JobState.RUNNING:
            return None
        lease.remember(exit=status.code)
    ending = Ending(machine=crew.driver.host.name, job=job, code=lease.progress["exit"])
    if lease.batch.is_build:
        return _pack(crew, ending)
    return ending if _rerun(crew) else None


def capture_stacks(crew: Crew, ending: Ending) -> None:
    """The job that timed out has run its own `on_timeout`. The servers are still up, and now run theirs."""

    def capture(member: Member) -> None:
        job = Job("on_timeout", member.role.on_timeout or "", crew.env(member), ON_TIMEOUT_SECONDS)
        member.host.launch(job)
        member.host.status(job.name, wait=ON_TIMEOUT_SECONDS)

    if ending.outcome is Outcome.TIMED_OUT:
        crew.each(capture, [member for member in crew.servers if member.role.on_timeout])


def _pack(crew: Crew, built: Ending) -> Ending | None:
    if built.code:
        reason = f"the build exited with status {built.code}"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason})
    assert crew.lease.suite.build
    env = {
        "TESTYARD_PACKED": f"{crew.driver.host.private}/outputs.tar",
        "TESTYARD_OUTPUTS": "\n".join(crew.lease.suite.build.outputs),
    }
    status = crew.run_job(crew.driver, "pack", _PACK, PACK_SECONDS, env)
    if status.code:
        reason = "the build did not make all the outputs that the suite names"
        return built.model_copy(update={"outcome": Outcome.BUILD_FAILED, "reason": reason, "job": "pack"})
    return built.model_copy(update={"outcome": Outcome.PASSED}) if status.state is JobState.EXITED else None


def _rerun(crew: Crew) -> bool:
    """True once no rerun is running or due. Together the reruns get one more `timeout`."""
    lease, suite, driver = crew.lease, crew.lease.suite, crew.driver
    while True:
        done = lease.progress.get("reruns", 0)
        job = f"rerun-{done}" if done else "test"
        if done and driver.host.status(job, lease.patience).state is JobState.RUNNING:
            return False
        keep_reports(crew, job)
        if done == suite.reruns:
            return True
        failed = [runner_id(suite.id_pattern, case) for case in reports_of(lease, job).cases if case.red]
        now = lease.yard.store.now()
        until = lease.progress.get("reruns_until") or min(now + suite.timeout, crew.tests_until)
        if not failed or until - now < 2:
            return True
        job = f"rerun-{done + 1}"
        env = requested_tests.hand_over(crew, list(dict.fromkeys(failed)), job)
        crew.start(driver, job, driver.role.command or "", until - now, env)
        lease.remember(reruns=done + 1, reruns_until=until)
