"""How long machines may be kept without breaking a promise."""

import math
from dataclasses import dataclass, replace

from machine_pool.admission.model import Reservation
from machine_pool.admission.policy import Pass
from machine_pool.admission.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class HoldLimit:
    until: float
    """Infinite when no promise needs the machines."""
    request: str | None = None


def hold_limit(pool: Snapshot, machines: frozenset[str], project: str) -> HoldLimit:
    """The time by which `machines` must be free again if `project` keeps them, and who needs them then.

    The promises that the next pass owes count as much as the stored ones.
    """
    promises = Pass(pool).promises.made()
    others = [replace(held, machines=held.machines - machines) for held in pool.reservations]
    for_ever = Reservation("", project, machines, pool.now, math.inf, hold=True)
    lost = Pass(replace(pool, reservations=[*others, for_ever], promises=promises)).promises.lost
    if not lost:
        return HoldLimit(math.inf)
    start_by = next(promise.start_by for promise in promises if promise.request == lost[0].id)
    return HoldLimit(max(pool.now, start_by), lost[0].id)
