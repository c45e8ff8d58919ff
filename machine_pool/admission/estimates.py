"""Expected start times: the queue laid out in rank order on the likely releases."""

import heapq
from bisect import insort
from collections import defaultdict
from operator import itemgetter

from machine_pool.admission.ledger import Ledger, Release, Share
from machine_pool.admission.model import Request
from machine_pool.admission.policy import Pass


def expected_starts(admission: Pass) -> dict[str, float]:
    """By id, for the requests that a finished pass left waiting. Later arrivals are not foreseen."""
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
