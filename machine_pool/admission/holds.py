"""How long machines may be kept without breaking a promise."""

import math
from dataclasses import dataclass, replace

from machine_pool.admission.ledger import Ledger
from machine_pool.admission.model import Promise, Reservation
from machine_pool.admission.promises import Promises
from machine_pool.admission.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class HoldLimit:
    until: float
    """Infinite when no promise needs the machines."""
    request: str | None = None


def hold_limit(pool: Snapshot, machines: frozenset[str], project: str) -> HoldLimit:
    """The time by which `machines` must be free again if `project` keeps them, and who needs them then."""
    standing = _promises(pool)
    others = [replace(r, machines=r.machines - machines) for r in pool.reservations]
    for_ever = Reservation("", project, machines, pool.now, math.inf, hold=True)
    held = Promises(Ledger(replace(pool, reservations=[*others, for_ever], promises=standing))).made()
    for promise in sorted(standing, key=lambda promise: promise.start_by):
        if promise not in held:
            return HoldLimit(max(pool.now, promise.start_by), promise.request)
    return HoldLimit(math.inf)


def _promises(pool: Snapshot) -> tuple[Promise, ...]:
    """The stored promises, and those that the next pass owes to requests that have arrived since."""
    promises = Promises(Ledger(pool))
    promises.grant(pool.waiting)
    return promises.made()
