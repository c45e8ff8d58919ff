"""The steps that work on a batch's machines. Each returns whether it moved the batch."""

from contextlib import suppress

from machine_pool.errors import Fenced, PoolError, Unreachable
from testyard.batches.states import Outcome, State, Step
from testyard.machines import reserving
from testyard.pipeline import collect as collecting
from testyard.pipeline import launch as launching
from testyard.pipeline import watch as watching
from testyard.pipeline.assignments import Crew, Member
from testyard.pipeline.ending import Ended, Ending
from testyard.pipeline.lease import Lease
from testyard_base.errors import BadInput, NotFound


def crew_of(lease: Lease) -> Crew:
    yard, batch_id = lease.yard, lease.batch.id
    with yard.store.read() as conn:
        reservation = reserving.reservation(conn, batch_id)
    assert reservation and reservation.work_until
    boots = {seat.name: seat.boot_id for seat in reservation.seats}
    return Crew(lease, reserving.hosts(yard, batch_id), boots, reservation.work_until)


def launch(lease: Lease) -> bool:
    try:
        if not launching.launch(crew_of(lease)):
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
        ending = watching.watch(crew_of(lease))
    except Ended as ended:
        ending = ended.ending
    if ending:
        end(lease, ending)
    return ending is not None


def end(lease: Lease, ending: Ending) -> None:
    lease.go(Step.COLLECT, progress={**lease.progress, "ending": ending.model_dump()})


def collect(lease: Lease) -> bool:
    crew = crew_of(lease)
    if not lease.progress.get("examined"):
        ending = lease.ending if lease.ending.is_clean else blame_machines(crew, lease.ending)
        if ending is None:
            return False
        with suppress(Unreachable):  # copying the files finds that out too, and knows what to do
            watching.capture_stacks(crew, ending)
            _keep_partial_reports(crew, ending)
        lease.remember(examined=True, ending=ending.model_dump())
    if not lease.ending.final or lease.progress.get("delivered"):
        collecting.keep_files(crew, lease.ending)
        _keep_partial_reports(crew, lease.ending)  # if a machine was away a moment ago
    lease.go(Step.TRIAGE, State.TRIAGING)
    return True


def _keep_partial_reports(crew: Crew, ending: Ending) -> None:
    if ending.outcome and crew.lease.progress.get("launched") and not crew.lease.batch.is_build:
        with suppress(Fenced):  # they went with the reservation
            collecting.keep_reports(crew, "test")


def blame_machines(crew: Crew, ending: Ending) -> Ending | None:
    """A machine that is unhealthy or has rebooted takes the blame for a run that went wrong.

    None while one that does not answer may yet come back: blaming it would hide a real failure.
    """
    if ending.final:
        return ending
    probes = reserving.check_health(crew.lease.yard, crew.lease.batch.id)
    if not all(probe.answered for probe in probes.values()) and _has_grace(crew, ending):
        return None
    rebooted = [name for name, probe in probes.items() if probe.ok and probe.boot_id != crew.boots[name]]
    faults = {name: f"{name} rebooted" for name in rebooted}
    faults |= {name: f"{name} is unhealthy: {probe.reason}" for name, probe in probes.items() if not probe.ok}
    if not faults:
        return ending
    blame = {"reason": "; ".join(faults.values())[:2000], "suspects": list(faults), "rebooted": rebooted}
    return ending.model_copy(update={"outcome": Outcome.INFRASTRUCTURE_ERROR, **blame})


def _has_grace(crew: Crew, ending: Ending) -> bool:
    if ending.outcome is Outcome.INFRASTRUCTURE_ERROR:
        return False
    lease, now = crew.lease, crew.lease.yard.store.now()
    if "grace_until" not in lease.progress:
        lease.remember(grace_until=min(now + lease.yard.settings.batches.unreachable_grace, crew.work_until))
    return bool(now < lease.progress["grace_until"])


def stop(lease: Lease) -> None:
    """Kills a cancelled batch's tests and keeps what they have written, as far as its machines answer."""
    crew = crew_of(lease)

    def kill(member: Member) -> None:
        with suppress(PoolError):
            member.host.kill()

    crew.each(kill)
    with suppress(PoolError, OSError, BadInput):
        collecting.keep_files(crew, Ending(machine=crew.driver.host.name, job=launching.main_job(crew)))
