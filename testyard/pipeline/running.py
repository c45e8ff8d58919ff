"""The steps that work on a batch's machines. Each returns whether it moved the batch."""

from contextlib import suppress

from machine_pool.errors import Fenced, PoolError, Unreachable
from testyard.batches.states import Outcome, State, Step
from testyard.machines import reserving
from testyard.pipeline import collect as collecting
from testyard.pipeline import launch as launching
from testyard.pipeline import watch as watching
from testyard.pipeline.assignments import AssignedMachine, BatchMachines
from testyard.pipeline.ending import Ended, Ending
from testyard.pipeline.lease import Lease
from testyard_base.errors import BadInput, NotFound


def machines_of(lease: Lease) -> BatchMachines:
    yard, batch_id = lease.yard, lease.batch.id
    with yard.store.read() as conn:
        reservation = reserving.reservation(conn, batch_id)
    assert reservation and reservation.work_until
    boots = {machine.name: machine.boot_id for machine in reservation.machines}
    return BatchMachines(lease, reserving.controls(yard, batch_id), boots, reservation.work_until)


def launch(lease: Lease) -> bool:
    try:
        if not launching.launch(machines_of(lease)):
            return False
        lease.go(Step.WATCH, progress={**lease.progress, "launched": True})
    except Ended as ended:
        end(lease, ended.ending)
    except Unreachable, Fenced:
        raise
    except (
        BadInput,
        NotFound,
        PoolError,
    ) as error:  # no secret, no repository, no sandbox: waiting is no use
        end(lease, Ending(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=str(error), final=True))
    return True


def watch(lease: Lease) -> bool:
    try:
        ending = watching.watch(machines_of(lease))
    except Ended as ended:
        ending = ended.ending
    if ending:
        end(lease, ending)
    return ending is not None


def end(lease: Lease, ending: Ending) -> None:
    lease.go(Step.COLLECT, progress={**lease.progress, "ending": ending.model_dump()})


def collect(lease: Lease) -> bool:
    machines = machines_of(lease)
    if not lease.progress.get("examined"):
        ending = lease.ending if lease.ending.is_clean else blame_machines(machines, lease.ending)
        if ending is None:
            return False
        with suppress(Unreachable):  # copying the files finds that out too, and knows what to do
            watching.capture_stacks(machines, ending)
            _keep_partial_reports(machines, ending)
        lease.remember(examined=True, ending=ending.model_dump())
    if not lease.ending.final or lease.progress.get("delivered"):
        collecting.keep_files(machines, lease.ending)
        _keep_partial_reports(machines, lease.ending)  # if a machine was away a moment ago
    lease.go(Step.TRIAGE, State.TRIAGING)
    return True


def _keep_partial_reports(machines: BatchMachines, ending: Ending) -> None:
    if ending.outcome and machines.lease.progress.get("launched") and not machines.lease.batch.is_build:
        with suppress(Fenced):  # they went with the reservation
            collecting.keep_reports(machines, "test")


def blame_machines(machines: BatchMachines, ending: Ending) -> Ending | None:
    """A machine that is unhealthy or has rebooted takes the blame for a run that went wrong.

    None while one that does not answer may yet come back: blaming it would hide a real failure.
    """
    if ending.final:
        return ending
    probes = reserving.check_health(machines.lease.yard, machines.lease.batch.id)
    if not all(probe.answered for probe in probes.values()) and _has_grace(machines, ending):
        return None
    rebooted = [name for name, probe in probes.items() if probe.ok and probe.boot_id != machines.boots[name]]
    faults = {name: f"{name} rebooted" for name in rebooted}
    faults |= {name: f"{name} is unhealthy: {probe.reason}" for name, probe in probes.items() if not probe.ok}
    if not faults:
        return ending
    blame = {"reason": "; ".join(faults.values())[:2000], "suspects": list(faults), "rebooted": rebooted}
    return ending.model_copy(update={"outcome": Outcome.INFRASTRUCTURE_ERROR, **blame})


def _has_grace(machines: BatchMachines, ending: Ending) -> bool:
    if ending.outcome is Outcome.INFRASTRUCTURE_ERROR:
        return False
    lease, now = machines.lease, machines.lease.yard.store.now()
    if "grace_until" not in lease.progress:
        lease.remember(
            grace_until=min(now + lease.yard.settings.batches.unreachable_grace, machines.work_until)
        )
    return bool(now < lease.progress["grace_until"])


def stop(lease: Lease) -> None:
    """Kills a cancelled batch's tests and keeps what they have written, as far as its machines answer."""
    machines = machines_of(lease)

    def kill(member: AssignedMachine) -> None:
        with suppress(PoolError):
            member.control.kill()

    machines.each(kill)
    with suppress(PoolError, OSError, BadInput):
        collecting.keep_files(
            machines, Ending(machine=machines.driver.control.name, job=launching.main_job(machines))
        )
