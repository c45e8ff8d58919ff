"""The end of a batch's work on its machines, and whether a machine is to blame for it."""

from testyard.batches.progress import Ending
from testyard.batches.states import Outcome, Step
from testyard.machines import reserving
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines


def end(lease: Lease, ending: Ending) -> None:
    lease.progress.ending = ending
    lease.go(Step.COLLECT)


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
    if lease.progress.grace_until is None:
        grace = lease.yard.settings.batches.unreachable_grace
        lease.progress.grace_until = min(now + grace, machines.work_until)
        lease.save()
    return now < lease.progress.grace_until
