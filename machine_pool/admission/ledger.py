"""What is taken until when, by machine and by project, as a pass hands machines out."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from operator import itemgetter, or_
from typing import NamedTuple

from machine_pool.admission.durations import History
from machine_pool.admission.fleet import Fleet, Placement
from machine_pool.admission.model import Amounts, Need, Promise, Quota, Request, Reservation


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One pool at one moment: all that admission is told."""

    now: float
    fleet: Fleet
    """The machines in service. One that no reservation names is free."""
    waiting: Sequence[Request] = ()
    """Requests with the same `first_wait` are taken to have arrived in this order."""
    reservations: Sequence[Reservation] = ()
    promises: Sequence[Promise] = ()
    """The promises of the last decision. Those of requests that no longer wait are ignored."""
    quotas: Mapping[str, Quota] = field(default_factory=dict)
    history: History = field(default_factory=History)


class Share(NamedTuple):
    """An amount of quota."""

    machines: float
    cpus: float

    def covers(self, other: Share) -> bool:
        return self.machines >= other.machines and self.cpus >= other.cpus

    def less(self, other: Share) -> Share:
        return Share(self.machines - other.machines, self.cpus - other.cpus)


UNLIMITED = Share(math.inf, math.inf)
Release = tuple[float, int]
"""When some machines come back, and which."""


class Timeline:
    """The machines that are free after each release. An overdue release is expected at any moment."""

    def __init__(self, now: float, free: int, releases: Iterable[Release]) -> None:
        self._now = now
        steps = [(-math.inf, free), *sorted(releases, key=itemgetter(0))]
        self._times = [time for time, _ in steps]
        self.ready: list[int] = list(accumulate([mask for _, mask in steps], or_))

    def time(self, step: int) -> float:
        return max(self._now, self._times[step])

    def ready_by(self, time: float) -> int:
        return self.ready[bisect_right(self._times, time) - 1]


class Ledger:
    def __init__(self, pool: Snapshot) -> None:
        self.pool, self.fleet, self.now = pool, pool.fleet, pool.now
        self.taken = [(held, self.fleet.mask(held.machines)) for held in pool.reservations]
        self.free = self.fleet.everything & ~union(map(itemgetter(1), self.taken))
        self._charged: dict[str, list[Release]] = defaultdict(list)
        self._room: dict[str, dict[float | None, Share]] = defaultdict(dict)
        self._enforced: Timeline | None = None
        self._least: dict[str | tuple[str, int, tuple[Need, ...], Amounts], Share | None] = {}
        if pool.quotas:
            for reservation, mask in self.taken:
                self._charge(reservation, mask)

    def take(self, reservation: Reservation, mask: int) -> None:
        self.taken.append((reservation, mask))
        self.free &= ~mask
        self._enforced = None
        self._charge(reservation, mask)

    def _charge(self, reservation: Reservation, mask: int) -> None:
        self._charged[reservation.project].append((reservation.until, mask))
        self._room.pop(reservation.project, None)

    def enforced(self) -> Timeline:
        """The releases that are sure to come."""
        if self._enforced is None:
            self._enforced = Timeline(self.now, self.free, [(held.until, mask) for held, mask in self.taken])
        return self._enforced

    def share(self, mask: int) -> Share:
        return Share((mask & self.fleet.all_machines).bit_count(), self.fleet.cpus(mask))

    def quota(self, project: str) -> Share:
        if (quota := self.pool.quotas.get(project)) is None:
            return UNLIMITED
        return Share(
            math.inf if quota.machines is None else quota.machines,
            math.inf if quota.cpus is None else quota.cpus,
        )

    def may_borrow(self, project: str) -> bool:
        return project in self.pool.quotas and self.pool.quotas[project].borrow

    def room(self, project: str, at: float | None = None) -> Share:
        """The quota that the project has left now, or is sure to have left `at` a later time."""
        if project not in self.pool.quotas:
            return UNLIMITED
        known = self._room[project]
        if at not in known:
            kept = union([mask for until, mask in self._charged[project] if at is None or until > at])
            known[at] = self.quota(project).less(self.share(kept))
        return known[at]

    def room_comes(self, project: str, share: Share) -> float:
        """When the project is sure to have `share` left, which must be within its whole quota."""
        times = [self.now, *sorted(until for until, _ in self._charged[project] if until > self.now)]
        return times[bisect_left(times, True, key=lambda time: self.room(project, time).covers(share))]

    def claim(self, request: Request, mask: int) -> Share:
        """The quota that a request must find unused. A borrower wider than its quota needs all of it."""
        if self.may_borrow(request.project):
            return Share(*map(min, self.share(mask), self.quota(request.project), strict=False))
        return self.share(mask)

    def least_claim(self, request: Request) -> Share | None:
        """The least quota with which the request could start, or None if it never can."""
        if request.id not in self._least:
            self._least[request.id] = self._least_of_kind(request)
        return self._least[request.id]

    def _least_of_kind(self, request: Request) -> Share | None:
        kind = request.project, self.fleet.wanted(request), request.needs, request.resources
        if kind not in self._least:
            placement = self.place(request, self.fleet.everything)
            share = self.claim(request, sum(placement)) if placement else None
            self._least[kind] = share if share and self.quota(request.project).covers(share) else None
        return self._least[kind]

    def place(self, request: Request, among: int, prefer: int = 0) -> Placement | None:
        """Machines for every role, and the resources. Under a CPU quota, with the fewest CPUs."""
        among &= self.fleet.wanted(request)
        if among.bit_count() < request.width:
            return None
        tiers = [among & prefer, among & ~prefer]
        quota = self.pool.quotas.get(request.project)
        if quota and quota.cpus is not None:
            tiers = [tier & size for size in self.fleet.with_cpus.values() for tier in tiers]
        placement = self.fleet.place(request.needs, filter(None, tiers))
        if placement and request.resources:
            units = self.fleet.pick(request.resources, among, prefer)
            return [*placement, units] if units else None
        return placement

    def set_aside(self, request: Request, timeline: Timeline, at: float) -> int | None:
        """Machines for a start at a later time. Busy ones go first, which leaves the free ones usable."""
        placement = self.place(request, timeline.ready_by(at), prefer=~self.free)
        return sum(placement) if placement else None

    def earliest(self, request: Request, timeline: Timeline, room: Share = UNLIMITED) -> float | None:
        """When the request first fits, within `room`."""

        def fits(machines: int) -> bool:
            placement = self.place(request, machines)
            return placement is not None and room.covers(self.claim(request, sum(placement)))

        ready, wanted = timeline.ready, self.fleet.wanted(request)
        step = bisect_left(ready, request.width, key=lambda machines: (machines & wanted).bit_count())
        if (
            len(request.needs) > 1 or request.resources or room is not UNLIMITED
        ):  # otherwise counting is enough
            step = bisect_left(ready, True, lo=step, key=fits)
        return timeline.time(step) if step < len(ready) else None


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
