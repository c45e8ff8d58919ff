"""Admission sees only the machines in service, so its reasons are completed with those that are out."""

from collections.abc import Sequence
from dataclasses import replace

from machine_pool import admission, scheduling
from machine_pool.admission import Reason, Request, Snapshot, Wait
from machine_pool.machines import Machine
from machine_pool.states import Leaving, MachineState

MOST_NAMED = 5


def explain(seen: Snapshot, listed: Sequence[Machine]) -> dict[str, Wait]:
    """Each request's wait, which names the machines that it could use if they were in service."""
    waits = admission.explain(seen)
    absent = {machine.name: machine for machine in listed if not machine.in_service}
    fleet = scheduling.fleet_of(absent.values(), {})
    for request in seen.waiting if absent else ():
        wait, names = waits[request.id], fleet.names(fleet.wanted(replace(request, resources=())))
        if names and _lacks_machines(seen, request, wait):
            named = ", ".join(f"{name} ({_why(absent[name])})" for name in names[:MOST_NAMED])
            more = f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
            link = ", not counting" if wait.reason is Reason.NEVER else "; out of service:"
            waits[request.id] = replace(wait, message=f"{wait.message}{link} {named}{more}")
    return waits


def _lacks_machines(seen: Snapshot, request: Request, wait: Wait) -> bool:
    if wait.reason is Reason.NEVER:  # which a resource or a quota can be the cause of too
        return wait.message == admission.why_never(request.needs, seen.fleet)
    return wait.reason is Reason.MACHINES


def _why(machine: Machine) -> str:
    if machine.state is MachineState.QUARANTINED:
        return "in quarantine"
    return "drained" if machine.leaving is Leaving.DRAIN else "being removed"
