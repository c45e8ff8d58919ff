"""Why a request waits, behind what, and until when."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from machine_pool.admission.fleet import Fleet
from machine_pool.admission.model import Need, Quota
from machine_pool.admission.policy import admit
from machine_pool.admission.snapshot import Snapshot


class Reason(StrEnum):
    STARTING = "starting"
    MACHINES = "machines"
    PROMISE = "promise"
    QUEUE = "queue"
    QUOTA = "quota"
    NEVER = "never"


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    message: str
    behind: tuple[str, ...] = ()
    """Owners of reservations, or ids of requests."""
    expected_start: float | None = None
    promised_start: float | None = None


def explain(pool: Snapshot) -> dict[str, Wait]:
    """The wait of every waiting request, by id."""
    promised = {promise.request: promise.start_by for promise in admit(pool).promises}
    return {
        r.id: Wait(Reason.MACHINES, "its machines are in use", (), None, promised.get(r.id))
        for r in pool.waiting
    }


def why_never(needs: Sequence[Need], fleet: Fleet, quota: Quota | None = None) -> str | None:
    """Why these needs could not be met even in an idle pool, or None if they could."""
    for need in needs:
        if (suited := fleet.suited(need.labels, need.cpus).bit_count()) < need.count:
            return f"role {need.role!r} needs {_describe(need)}, and the pool has {suited}"
    placement = fleet.place(needs, fleet.with_cpus.values())
    if placement is None:
        roles = ", ".join(repr(need.role) for need in needs)
        return f"roles {roles} need the same machines, and the pool has too few for all of them at once"
    if quota and not quota.borrow:
        mask = sum(placement)
        amounts = ("machines", mask.bit_count(), quota.machines), ("CPUs", fleet.cpus(mask), quota.cpus)
        for unit, least, most in amounts:
            if most is not None and least > most:
                return f"it needs {least} {unit}, and the project's quota is {most}"
    return None


def _describe(need: Need) -> str:
    labels = f" labelled {', '.join(sorted(need.labels))}" if need.labels else ""
    cpus = f" with at least {need.cpus} CPUs" if need.cpus > 1 else ""
    return f"{need.count} machine{'s' * (need.count != 1)}{labels}{cpus}"
