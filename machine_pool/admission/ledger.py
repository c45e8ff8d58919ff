"""What is taken until when, by machine and by project, as a pass hands machines out."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from machine_pool.admission.fleet import Placement
from machine_pool.admission.model import Request, Reservation
from machine_pool.admission.snapshot import Snapshot


class Share(NamedTuple):
    """An amount of quota."""

    machines: float
    cpus: float

    def covers(self, other: "Share") -> bool:
        return self.machines >= other.machines and self.cpus >= other.cpus

    def less(self, other: "Share") -> "Share":
        return Share(self.machines - other.machines, self.cpus - other.cpus)


UNLIMITED = Share(math.inf, math.inf)
Release = tuple[float, int]
"""When some machines come back, and which."""


class Ledger:
    def __init__(self, pool: Snapshot) -> None:
        self.pool, self.fleet, self.now = pool, pool.fleet, pool.now
        self.taken = [
            (reservation, self.fleet.mask(reservation.machines)) for reservation in pool.reservations
        ]
        self.free = self.fleet.everything
        self._charged: dict[str, list[Release]] = defaultdict(list)
        self._used: dict[str, int] = defaultdict(int)
        for reservation, mask in self.taken:
            self._charge(reservation, mask)

    def take(self, reservation: Reservation, mask: int) -> None:
        self.taken.append((reservation, mask))
        self._charge(reservation, mask)

    def _charge(self, reservation: Reservation, mask: int) -> None:
        self.free &= ~mask
        if reservation.project in self.pool.quotas:
            self._charged[reservation.project].append((reservation.until, mask))
            self._used[reservation.project] |= mask

    def releases(self) -> list[Release]:
        """The enforced ends of the reservations. An overdue one is expected at any moment."""
        return [(reservation.until, mask) for reservation, mask in self.taken]

    def ready_by(self, time: float) -> int:
        """The machines that must be free by `time`."""
        ready = self.fleet.everything
        for reservation, mask in self.taken:
            if reservation.until > time:
                ready &= ~mask
        return ready

    def share(self, mask: int) -> Share:
        return Share(mask.bit_count(), self.fleet.cpus(mask))

    def quota(self, project: str) -> Share:
        if (quota := self.pool.quotas.get(project)) is None:
            return UNLIMITED
        return Share(*(math.inf if most is None else most for most in (quota.machines, quota.cpus)))

    def may_borrow(self, project: str) -> bool:
        return project in self.pool.quotas and self.pool.quotas[project].borrow

    def room(self, project: str, at: float | None = None) -> Share:
        """The quota that the project has left now, or is sure to have left `at` a later time."""
        if project not in self.pool.quotas:
            return UNLIMITED
        if at is None:
            return self.quota(project).less(self.share(self._used[project]))
        kept = union(mask for until, mask in self._charged[project] if until > at)
        return self.quota(project).less(self.share(kept))

    def room_comes(self, project: str, share: Share) -> float:
        """When the project is sure to have `share` left, which must be within its whole quota."""
        times = [self.now, *sorted(until for until, _ in self._charged[project] if until > self.now)]
        return times[bisect_left(times, True, key=lambda time: self.room(project, time).covers(share))]

    def claim(self, request: Request, mask: int) -> Share:
        """The quota that a request must find unused. A borrower wider than its quota needs all of it."""
        if self.may_borrow(request.project):
            return Share(*map(min, self.share(mask), self.quota(request.project)))
        return self.share(mask)

    def place(self, request: Request, among: int, prefer: int = 0) -> Placement | None:
        """Machines for every role. Under a CPU quota, the placement with the fewest CPUs."""
        tiers = [among & prefer, among & ~prefer]
        quota = self.pool.quotas.get(request.project)
        if quota and quota.cpus is not None:
            tiers = [tier & size for size in self.fleet.with_cpus.values() for tier in tiers]
        return self.fleet.place(request.needs, filter(None, tiers))

    def earliest(
        self, request: Request, releases: Sequence[Release], room: Share = UNLIMITED
    ) -> tuple[float, int] | None:
        """When the request first fits within `room`, and all the machines that are free by then."""
        steps = [(self.now, self.free), *sorted(releases)]
        ready = list(accumulate((mask for _, mask in steps), or_))

        def fits(machines: int) -> bool:
            placement = self.place(request, machines)
            return placement is not None and (
                room == UNLIMITED or room.covers(self.claim(request, sum(placement)))
            )

        # Counting is cheap, and where machines are alike the first step with enough of them is the answer.
        wanted, count = self.fleet.wanted(request.needs), width(request)
        step = bisect_left(ready, count, key=lambda machines: (machines & wanted).bit_count())
        if step < len(ready) and not fits(ready[step]):
            step = bisect_left(ready, True, lo=step + 1, key=fits)
        return (max(self.now, steps[step][0]), ready[step]) if step < len(ready) else None


def width(request: Request) -> int:
    needs = request.needs
    return needs[0].count if len(needs) == 1 else sum(need.count for need in needs)


def union(masks: Iterable[int]) -> int:
    result = 0
    for mask in masks:
        result |= mask
    return result
