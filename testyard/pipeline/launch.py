"""Brings a batch's machines from empty to running tests. Each call picks up where the last one stopped."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from machine_pool.control import JobState
from testyard.batches.states import Outcome
from testyard.batches.tables import artifacts
from testyard.core.fields import format_duration
from testyard.git.checkouts import SubmoduleRefused, checkout_tar
from testyard.pipeline import requested_tests
from testyard.pipeline.assignments import AssignedMachine, BatchMachines
from testyard.pipeline.ending import Ended, Ending
from testyard.suites.shards import split

READY_CHECK_SECONDS = 30
MAX_LISTING_BYTES = 200_000_000


def launch(machines: BatchMachines) -> bool:
    """True once the tests (or the build) have been started."""
    lease = machines.lease
    if not lease.progress.get("delivered"):
        _deliver(machines)
        lease.remember(delivered=True)
    for name in lease.roles:
        if name not in lease.progress.get("ready", []):
            if not _start_role(machines, [member for member in machines.members if member.role_name == name]):
                return False
            if name != machines.driver.role_name:
                lease.remember(ready=[*lease.progress.get("ready", []), name])
    if lease.batch.shards > 1 and "tests" not in lease.progress and not _choose_shard(machines):
        return False
    env = requested_tests.hand_over(machines, requested_tests.tests_of(lease), main_job(machines))
    machines.start(
        machines.driver, main_job(machines), machines.driver.role.command or "", lease.suite.timeout, env
    )
    return True


def main_job(machines: BatchMachines) -> str:
    return "build" if machines.lease.batch.is_build else "test"


def _deliver(machines: BatchMachines) -> None:
    yard, batch = machines.lease.yard, machines.lease.batch
    tars = []
    if batch.repository and batch.commit:
        try:
            tars.append(checkout_tar(yard, batch.repository, batch.commit))
        except SubmoduleRefused as error:
            raise Ended(Ending(outcome=Outcome.NO_RESULTS, reason=f"no test ran: {error}"[:2000])) from None
    if batch.build_id:
        outputs = select(artifacts.c.key).where(
            artifacts.c.batch_id == batch.build_id, artifacts.c.kind == "outputs"
        )
        with yard.store.read() as conn:
            key = conn.execute(outputs).scalar_one()
        tars.append(yard.archive.local(key))

    def deliver(member: AssignedMachine) -> None:
        control, role = member.control, member.role
        if not batch.trusted:
            control.confine()
        if role.teardown or role.data or role.services:
            control.on_clean(role.teardown, machines.env(member), role.data, role.services)
        for path in tars:
            machines.lease.confirm()
            control.put_tar(path)

    machines.each(deliver)


def _start_role(machines: BatchMachines, members: list[AssignedMachine]) -> bool:
    role = members[0].role
    setup = role.setup
    if setup and not all(machines.each(lambda member: _succeeded(machines, member, "setup", setup), members)):
        return False
    if role.driver:
        return True
    if command := role.command:
        machines.each(lambda member: machines.start(member, "server", command, None), members)
        machines.check_servers(members)
    return not role.ready or _are_ready(machines, members, role.ready)


def _succeeded(
    machines: BatchMachines,
    member: AssignedMachine,
    job: str,
    command: str,
    env: dict[str, str] | None = None,
) -> bool:
    """False while a job that prepares for the tests is running. If it fails, so does the batch."""
    status = machines.run_job(member, job, command, machines.lease.suite.setup_timeout, env)
    if status.code:
        machine = member.control.name
        reason = f"the {job} command exited with status {status.code} on {machine}, so no test ran"
        raise Ended(Ending(outcome=Outcome.NO_RESULTS, reason=reason, machine=machine, job=job))
    return status.state is JobState.EXITED


def _are_ready(machines: BatchMachines, members: list[AssignedMachine], check: str) -> bool:
    lease, name, limit = machines.lease, members[0].role_name, members[0].role.ready_timeout
    if f"{name}_started" not in lease.progress:
        lease.remember(**{f"{name}_started": lease.yard.store.now()})
    seconds = min(limit, READY_CHECK_SECONDS)
    answers = machines.each(lambda member: member.control.run(check, machines.env(member), seconds), members)
    late = [(member, ran) for member, ran in zip(members, answers, strict=True) if ran.code]
    if late and lease.yard.store.now() > lease.progress[f"{name}_started"] + limit:
        member, ran = late[0]
        said = lease.masker.mask(ran.output).strip()[-300:] or f"its check exits with status {ran.code}"
        reason = f"the {name} on {member.control.name} was not ready after {format_duration(limit)}: {said}"
        raise Ended(
            Ending(outcome=Outcome.TIMED_OUT, reason=reason, machine=member.control.name, job="server")
        )
    return not late


def _choose_shard(machines: BatchMachines) -> bool:
    lease = machines.lease
    requested, durations = requested_tests.load(lease, lease.row["test_list_id"])
    tests = requested or _list_tests(machines)
    if tests is None:
        return False
    mine = split(tests, durations, lease.batch.shards)[lease.batch.shard - 1]
    if not mine:
        reason = f"{len(tests)} tests were listed, too few for {lease.batch.shards} shards"
        raise Ended(
            Ending(
                outcome=Outcome.NO_RESULTS, reason=reason, machine=machines.driver.control.name, job="list"
            )
        )
    requested_tests.keep(lease, mine)
    return True


def _list_tests(machines: BatchMachines) -> list[str] | None:
    """Asks the checkout, never history, so that a test added today is not left out of every shard."""
    driver, own = machines.driver, machines.lease.suite.list_tests
    listing = f"{driver.control.private}/listing"
    command = (
        f'exec >"$TESTYARD_LISTING"; unset TESTYARD_LISTING\n{own}' if own else driver.role.command or ""
    )
    env = {**requested_tests.hand_over(machines, None, "list", listing=True), "TESTYARD_LISTING": listing}
    if not _succeeded(machines, driver, "list", command, env):
        return None
    with TemporaryDirectory() as scratch:
        copies = driver.control.fetch([listing], Path(scratch), MAX_LISTING_BYTES).copied
        lines = [line for path in copies for line in path.read_text("utf-8-sig", "replace").split("\n")]
    return [line.strip() for line in lines if line.strip()]
