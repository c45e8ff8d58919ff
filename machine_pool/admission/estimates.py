"""Expected start times: the policy itself, played forward on likely durations. No arrival is foreseen."""

import heapq
from bisect import insort
from collections import defaultdict
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from machine_pool.admission.ledger import Ledger, Release, Share, Snapshot
from machine_pool.admission.model import Request, Reservation
from machine_pool.admission.policy import Pass

EFFORT = 20_000
"""The requests and reservations that the passes of one forecast may look at, all told."""
PASS_EFFORT = 20
LUCKY, LIKELY, UNLUCKY = 0.25, 0.5, 0.8
"""The quantile of its forecast for which every run lasts, in each of three futures."""
WIDENING = 1.8
"""Arrivals and odd runs move a start beyond those futures, so the range is this much wider on each side."""


class StartRange(NamedTuple):
    earliest: float
    expected: float
    latest: float


def start_ranges(pool: Snapshot) -> dict[str, StartRange]:
    """By id, for each request that can ever start."""
    futures = [expected_starts(pool, luck) for luck in (LUCKY, LIKELY, UNLUCKY)]
    ranges = {}
    for id, expected in futures[1].items():
        waits = [future.get(id, expected) - pool.now for future in futures]
        ranges[id] = StartRange(pool.now + min(waits) / WIDENING, expected, pool.now + max(waits) * WIDENING)
    return ranges


def expected_starts(pool: Snapshot, luck: float = LIKELY) -> dict[str, float]:
    starts: dict[str, float] = {}
    ends = [(_end(pool, held, luck), held) for held in pool.reservations]
    effort = 0
    while pool.waiting:
        admission = Pass(pool)
        admission.run()
        starts |= dict.fromkeys(admission.starts, pool.now)
        ends += [(_end(pool, each.reservation, luck), each.reservation) for each in admission.starts.values()]
        effort += PASS_EFFORT + len(pool.waiting) + len(ends)
        if effort > EFFORT or not ends:
            return starts | laid_out_starts(admission)
        now = min(end for end, _ in ends)
        ends = [each for each in ends if each[0] > now]
        taken, promises = [held for _, held in ends], admission.promises.made()
        pool = replace(pool, now=now, waiting=admission.waiting, reservations=taken, promises=promises)
    return starts


def _end(pool: Snapshot, held: Reservation, luck: float) -> float:
    left = max(0, held.until - pool.now)
    if held.hold or (held.project and not held.keys):
        return pool.now + left
    if not held.project:  # cleaning, which mostly takes a small part of its limit
        return pool.now + left * luck**5
    forecast = pool.history.forecast(held.keys, held.until - held.start)
    return max(pool.now, held.start + forecast.quantile(luck, pool.now - held.start))


def laid_out_starts(admission: Pass) -> dict[str, float]:
    """For the far end of a long queue: those that a pass left waiting, in rank order, with no backfill."""
    ledger, outlook = admission.ledger, admission.outlook
    layout = _Layout(ledger)
    for held, mask in ledger.taken:
        layout.occupy(held.project, mask, max(ledger.now, outlook.likely_end(held)))
    # What the pass refused is next looked at when something ends.
    soonest = layout.releases[0][0] if layout.releases else ledger.now
    layout.releases.insert(0, (soonest, ledger.free))
    starts = {}
    for request in admission.ranked:
        if request.id not in admission.starts and (least := ledger.least_claim(request)):
            start = layout.add(request, least, outlook.forecast(request).mean)
            claim = admission.promises.claims.get(request.id)
            starts[request.id] = min(start, max(claim.at, ledger.now)) if claim else start
    return starts


class _Layout:
    """When each machine, and each project's quota, is next unused."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.releases: list[Release] = []
        self._room = {project: ledger.quota(project) for project in ledger.pool.quotas}
        self._charges: dict[str, list[tuple[float, Share]]] = defaultdict(list)
        self._room_from: dict[str, float] = {}

    def occupy(self, project: str, machines: int, until: float) -> None:
        insort(self.releases, (until, machines), key=itemgetter(0))
        if project in self._room and not self._ledger.may_borrow(project):
            share = self._ledger.share(machines)
            self._room[project] = self._room[project].less(share)
            heapq.heappush(self._charges[project], (until, share))

    def add(self, request: Request, least: Share, duration: float) -> float:
        """Lay out a request that can fit the pool, and return its start."""
        ledger, releases = self._ledger, self.releases
        wanted, ready, used = ledger.fleet.wanted(request), 0, []
        for index, (_, machines) in enumerate(releases):
            if machines & wanted:
                ready |= machines & wanted
                used.append(index)
                if ready.bit_count() >= request.width and (placement := ledger.place(request, ready)):
                    break
        taken = sum(placement or ())
        start = max(releases[used[-1]][0], self._quota_comes(request.project, least))
        for index in reversed(used):
            time, machines = releases[index]
            releases[index : index + 1] = [(time, left)] if (left := machines & ~taken) else []
        self.occupy(request.project, taken, start + duration)
        return start

    def _quota_comes(self, project: str, least: Share) -> float:
        charges = self._charges[project]
        while charges and not self._room[project].covers(least):
            self._room_from[project], share = heapq.heappop(charges)
            self._room[project] = Share(*map(sum, zip(self._room[project], share, strict=True)))
        return self._room_from.get(project, self._ledger.now)
