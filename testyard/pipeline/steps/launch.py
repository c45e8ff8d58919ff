"""Brings a batch's machines from empty to running tests. Each call picks up where the last one stopped."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from machine_pool.control import JobState, JobStatus
from machine_pool.errors import Fenced, PoolError, Unreachable
from testyard.batches.progress import BatchProgress, Ending
from testyard.batches.states import Outcome, State, Step
from testyard.batches.tables import artifacts, batches
from testyard.core.fields import format_duration
from testyard.git.checkouts import SubmoduleRefused, checkout_tar
from testyard.pipeline import commands, requested_tests
from testyard.pipeline.archiving import SCRATCH
from testyard.pipeline.ending import end
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import AssignedMachine, BatchMachines, Ended
from testyard.pipeline.relocation import relocated
from testyard.suites.shards import split
from testyard_base.errors import BadInput, NotFound, Outage

READY_CHECK_SECONDS = 30


def launch(lease: Lease) -> bool:
    try:
        machines = BatchMachines(lease)
        if not _prepare(machines):
            return False
        if lease.batch.is_loan:
            lease.go(Step.SETTLE, State.TRIAGING, outcome=Outcome.PASSED)
            return True
        if not _start_tests(machines):
            return False
        lease.progress.launched = True
        lease.go(Step.WATCH)
    except Ended as ended:
        end(lease, ended.ending)
    except Unreachable, Fenced, Outage:
        raise
    except (BadInput, NotFound, PoolError) as error:
        # no secret, no repository, no sandbox: waiting is no use
        end(lease, Ending(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=str(error), final=True))
    return True


def _prepare(machines: BatchMachines) -> bool:
    """True once the code is there, every setup has run and the servers are ready."""
    lease = machines.lease
    if not lease.progress.delivered:
        _deliver(machines)
        lease.progress.delivered = True
        lease.save()
    for name in lease.roles:
        if name not in lease.progress.ready:
            if not _start_role(machines, [machine for machine in machines.all if machine.role_name == name]):
                return False
            if name != machines.primary.role_name:
                lease.progress.ready += (name,)
                lease.save()
    return True


def _start_tests(machines: BatchMachines) -> bool:
    """True once the tests (or the build) have been started."""
    lease = machines.lease
    if lease.batch.shards > 1 and lease.progress.tests is None and not _choose_shard(machines):
        return False
    commands.start(machines, machines.main_job, requested_tests.tests_of(lease), lease.suite.timeout)
    return True


def _deliver(machines: BatchMachines) -> None:
    yard, batch = machines.lease.yard, machines.lease.batch
    tars, outputs, built_in = [], None, None
    if batch.repository and batch.commit:
        try:
            tars.append(checkout_tar(yard, batch.repository, batch.commit))
        except SubmoduleRefused as error:
            raise Ended(Ending(outcome=Outcome.NO_RESULTS, reason=f"no test ran: {error}"[:2000])) from None
    if batch.build_id:
        kept = select(artifacts.c.key).where(
            artifacts.c.batch_id == batch.build_id, artifacts.c.kind == "outputs"
        )
        with yard.store.read() as conn:
            key = conn.execute(kept).scalar_one()
            progress = conn.scalar(select(batches.c.progress).where(batches.c.id == batch.build_id))
        outputs, built_in = yard.archive.local(key), BatchProgress.model_validate(progress).built_in
    elif batch.is_build:
        machines.lease.progress.built_in = machines.primary.control.workdir

    def deliver(machine: AssignedMachine) -> None:
        control, role = machine.control, machine.role
        if not batch.trusted:
            control.confine()
        if role.teardown or role.data or role.services:
            control.on_clean(role.teardown, machines.env(machine), role.data, role.services)
        for path in tars:
            machines.lease.confirm()
            control.put_tar(path)
        if outputs:
            (yard.settings.home / SCRATCH).mkdir(exist_ok=True)
            with TemporaryDirectory(dir=yard.settings.home / SCRATCH, prefix=f"{batch.id}-") as scratch:
                moved = relocated(outputs, built_in, control.workdir, Path(scratch)) if built_in else outputs
                machines.lease.confirm()
                control.put_tar(moved)

    machines.each(deliver)


def _start_role(machines: BatchMachines, group: list[AssignedMachine]) -> bool:
    role = group[0].role
    setup = role.setup
    if setup and not all(machines.each(lambda machine: _set_up(machines, machine, setup), group)):
        return False
    if role.driver:
        return True
    if command := role.command:
        machines.each(lambda machine: machines.start(machine, "server", command, None), group)
        machines.check_servers(group)
    return not role.ready or _are_ready(machines, group, role.ready)


def _set_up(machines: BatchMachines, machine: AssignedMachine, command: str) -> bool:
    status = machines.run_job(machine, "setup", command, machines.lease.suite.setup_timeout)
    return _has_ended_well(machine, "setup", status)


def _has_ended_well(machine: AssignedMachine, job: str, status: JobStatus) -> bool:
    """False while a job that prepares for the tests is running. If it fails, so does the batch."""
    if status.code:
        reason = f"the {job} command exited with status {status.code} on {machine.name}, so no test ran"
        raise Ended(Ending(outcome=Outcome.NO_RESULTS, reason=reason, machine=machine.name, job=job))
    return status.state is JobState.EXITED


def _are_ready(machines: BatchMachines, group: list[AssignedMachine], check: str) -> bool:
    lease, name, limit = machines.lease, group[0].role_name, group[0].role.ready_timeout
    started = lease.progress.role_started(name, lease.yard.store.now())
    lease.save()
    seconds = min(limit, READY_CHECK_SECONDS)
    answers = machines.each(lambda machine: machine.control.run(check, machines.env(machine), seconds), group)
    late = [(machine, ran) for machine, ran in zip(group, answers, strict=True) if ran.code]
    if late and lease.yard.store.now() > started + limit:
        machine, ran = late[0]
        said = lease.masker.mask(ran.output).strip()[-300:] or f"its check exits with status {ran.code}"
        reason = f"the {name} on {machine.name} was not ready after {format_duration(limit)}: {said}"
        raise Ended(Ending(outcome=Outcome.TIMED_OUT, reason=reason, machine=machine.name, job="server"))
    return not late


def _choose_shard(machines: BatchMachines) -> bool:
    lease = machines.lease
    requested, durations = requested_tests.load(lease, lease.row["test_list_id"])
    tests = requested or _list_tests(machines)
    if tests is None:
        return False
    tests = list(dict.fromkeys(tests))
    mine = split(tests, durations, lease.batch.shards)[lease.batch.shard - 1]
    if not mine:
        reason = f"{len(tests)} tests were listed, too few for {lease.batch.shards} shards"
        if not tests and lease.suite.id_pattern == "pytest":
            reason += "; if a script replaces PYTHONPATH, make it add to that variable"
        raise Ended(
            Ending(outcome=Outcome.NO_RESULTS, reason=reason, machine=machines.primary.name, job="list")
        )
    requested_tests.keep(lease, mine)
    return True


def _list_tests(machines: BatchMachines) -> list[str] | None:
    limit = machines.lease.suite.setup_timeout
    commands.start(machines, commands.LIST, None, limit)
    status = machines.look(machines.primary, commands.LIST, limit)
    return commands.listed(machines) if _has_ended_well(machines.primary, commands.LIST, status) else None
