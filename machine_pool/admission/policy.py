"""The admission pass."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from machine_pool.admission.ledger import Ledger, union, width
from machine_pool.admission.model import Promise, Request, Reservation
from machine_pool.admission.promises import Promises
from machine_pool.admission.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Start:
    request: str
    roles: Mapping[str, tuple[str, ...]]
    reservation: Reservation
    """Its `until` is the batch's `release_by`, which the caller must enforce."""
    borrowed: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    starts: tuple[Start, ...]
    promises: tuple[Promise, ...]
    """All that now stand. The caller stores them and gives them to the next pass."""


def admit(pool: Snapshot) -> Decision:
    """Decide which waiting requests start now. The same snapshot always gives the same decision."""
    ledger = Ledger(pool)
    promises = Promises(ledger)
    waiting = list(pool.waiting)
    starts: list[Start] = []
    while True:
        promises.grant(waiting)
        started = set()

        def rank(r: Request) -> tuple[bool, int, float]:
            claim = promises.claims.get(r.id)
            area = pool.history.expected(r.keys, r.limit) * width(r)
            return (
                not (claim and claim.at <= pool.now),
                -r.priority,
                area / math.sqrt(pool.now - r.first_wait + 1),
            )

        for borrow in (False, True):
            for request in sorted(waiting, key=rank):
                if request.id in started or width(request) > ledger.free.bit_count():
                    continue
                claimed = union(claim.machines for claim in promises.claims.values())
                placement = ledger.place(request, ledger.free & ~promises.off_limits(request), claimed)
                if placement is None:
                    continue
                mask = sum(placement)
                over = not ledger.room(request.project).covers(ledger.share(mask))
                may = ledger.may_borrow(request.project) and (borrow or request.id in promises.claims)
                if (over and not may) or promises.quota_rival(request, ledger.share(mask)):
                    continue
                roles = {n.role: pool.fleet.names(m) for n, m in zip(request.needs, placement, strict=True)}
                names = frozenset().union(*roles.values())
                taken = Reservation(
                    request.id, request.project, names, pool.now, pool.now + request.limit, keys=request.keys
                )
                ledger.take(taken, mask)
                promises.claims.pop(request.id, None)
                starts.append(Start(request.id, roles, taken, over))
                started.add(request.id)
        if not started:
            return Decision(tuple(starts), promises.made())
        waiting = [request for request in waiting if request.id not in started]
