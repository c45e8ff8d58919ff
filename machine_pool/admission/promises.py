"""Promised start times, and what must be kept clear so that they come true.

Everything here rests on enforced limits and never on a prediction.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from machine_pool.admission.ledger import UNLIMITED, Ledger, Share
from machine_pool.admission.model import Promise, Request

BOUND = 3
"""The longest waiter starts within this many times the longest limit in play."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Machines and quota that must be unused at a time, for a request to start then."""

    request: Request
    at: float
    machines: int
    share: Share


class Promises:
    """The promises that stand, and those now owed. Competing ones follow one another in time."""

    def __init__(self, ledger: Ledger, waiting: Sequence[Request], standing: Iterable[Promise]) -> None:
        """`waiting` is oldest first."""
        self._ledger = ledger
        self.claims: dict[str, Claim] = {}
        self.quota_turns: dict[str, Claim] = {}
        """By project, its oldest request that lacks quota, which younger ones must not starve."""
        promised = {promise.request: promise.start_by for promise in standing}
        holders = sorted([r for r in waiting if r.id in promised], key=lambda r: promised[r.id])
        self.lost = [request for request in holders if not self._keep(request, promised[request.id])]
        """Those whose promise cannot be kept, because machines broke or a quota shrank. Earliest first."""
        for request in self.lost:
            self._promise(request)
        for request in holders:  # one made behind a long hold must not outlive that hold
            claim, slack = self.claims.get(request.id), self._slack(request)
            if claim and claim.at > ledger.now + BOUND * slack:
                self._close_up(request, slack)
        self._grant(waiting)

    def made(self) -> tuple[Promise, ...]:
        return tuple(Promise(claim.request.id, claim.at) for claim in self.claims.values())

    def in_the_way(self, request: Request) -> list[Claim]:
        """The claims that would come due while the request ran, and that go before its own."""
        end = self._ledger.now + request.limit
        if own := self.claims.get(request.id):
            end = min(end, own.at)
        return [claim for claim in self.claims.values() if claim.at < end]

    def quota_rival(self, request: Request, share: Share) -> Claim | None:
        """The claim of the request's own project that would lack quota if it took `share` now."""
        ledger, project = self._ledger, request.project
        if not ledger.may_borrow(project):
            for claim in self.in_the_way(request):
                if claim.request.project == project and not self._room(request, claim.at).covers(share):
                    return claim
        turn = self.quota_turns.get(project)
        if turn is None or request.id in self.claims or request.first_wait <= turn.request.first_wait:
            return None
        if ledger.now + request.limit <= turn.at:
            return None
        return None if ledger.room(project, turn.at).less(turn.share).covers(share) else turn

    def queue_for_quota(self, request: Request) -> None:
        if request.project not in self.quota_turns and (share := self._ledger.least_claim(request)):
            at = self._ledger.room_comes(request.project, share)
            self.quota_turns[request.project] = Claim(request, at, 0, share)

    def _grant(self, waiting: Sequence[Request]) -> None:
        """Promise a start to each request that its quota allows and that no older one competes with."""
        ledger, contested = self._ledger, 0
        for request in waiting:
            wanted = ledger.fleet.wanted(request)
            has_turn_to_give = (
                request.project in ledger.pool.quotas and request.project not in self.quota_turns
            )
            if request.id not in self.claims and (wanted & ~contested or has_turn_to_give):
                if (least := ledger.least_claim(request)) is None:
                    continue
                if not self._quota_allows(request, least):
                    self.queue_for_quota(request)
                    continue
                if not wanted & contested:
                    self._lead(request)
            contested |= wanted
            if contested == ledger.fleet.everything and len(self.quota_turns) == len(ledger.pool.quotas):
                return

    def _lead(self, request: Request) -> None:
        """Promise the longest waiter a start within the bound.

        Its rivals are younger, and were promised while it was away or lacked quota. Only so many turns fit
        within the bound, so when none is left the youngest gives up its promise.
        """
        self._close_up(request, self._slack(request))
        if self._is_late(request):
            self._promise(request)
        while self._is_late(request):
            youngest = max((rival.request for rival in self._rivals(request)), key=attrgetter("first_wait"))
            del self.claims[youngest.id]
            self._close_up(request)

    def _is_late(self, request: Request) -> bool:
        """Whether rivals push its promise past the bound. Time spent behind a hold is not their doing."""
        if request.id not in self.claims or not (rivals := self._rivals(request)):
            return False
        longest = max(map(self._slack, [request, *[rival.request for rival in rivals]]))
        drained = max(self._ledger.now + longest, self._earliest(request) or 0)
        return self.claims[request.id].at > drained + (BOUND - 1) * longest

    def _close_up(self, request: Request, slack: float = 0) -> None:
        """Take the slack from the promises in front of the request, and promise it the first free turn."""
        for rival in self._rivals(request):
            self._promise(rival.request)
        self._promise(request, slack)

    def _quota_allows(self, request: Request, share: Share) -> bool:
        """Whether `share` is unused, and not what an older request of the project is waiting for."""
        if not self._room(request).covers(share):
            return False
        turn = self.quota_turns.get(request.project)
        return turn is None or self._room(request, turn.at).less(turn.share).covers(share)

    def _slack(self, request: Request) -> float:
        """The longest limit in play, by which a promise lies past the earliest sure start.

        Limits are mostly far above durations. Without slack, a promise would turn away nearly all short
        work while its machines drain.
        """
        wanted, taken = self._ledger.fleet.wanted(request), self._ledger.taken
        return max([request.limit, *[r.until - r.start for r, mask in taken if mask & wanted and not r.hold]])

    def _rivals(self, request: Request) -> list[Claim]:
        """The claims on machines that the request wants, that go before its own, earliest first."""
        wanted = self._ledger.fleet.wanted
        mine = wanted(request)
        before = self.claims[request.id].at if request.id in self.claims else math.inf
        rivals = [
            claim for claim in self.claims.values() if claim.at < before and wanted(claim.request) & mine
        ]
        return sorted(rivals, key=attrgetter("at"))

    def _promise(self, request: Request, slack: float = 0) -> None:
        """Make a promise, or bring a standing one forward. None is ever put off."""
        if (earliest := self._earliest(request)) is None:
            return
        at = earliest + slack
        for rival in self._rivals(request):
            if at + request.limit > rival.at:
                at = max(at, max(rival.at, self._ledger.now) + rival.request.limit)
        if request.id not in self.claims or at < self.claims[request.id].at:
            self._keep(request, at)

    def _earliest(self, request: Request) -> float | None:
        return self._ledger.earliest(request, self._ledger.enforced(), self._room(request))

    def _keep(self, request: Request, at: float) -> bool:
        """Set machines and quota aside for a start at `at`, if they are sure to be there."""
        ledger = self._ledger
        due = max(at, ledger.now)
        if (machines := ledger.set_aside(request, ledger.enforced(), due)) is None:
            return False
        share = ledger.claim(request, machines)
        if not ledger.may_borrow(request.project) and not self._room(request, due).covers(share):
            return False
        self.claims[request.id] = Claim(request, at, machines, share)
        return True

    def _room(self, request: Request, at: float | None = None) -> Share:
        """The quota left for a request, once the promises to the rest of its project are met."""
        room = self._ledger.room(request.project, at)
        if room is not UNLIMITED:
            for claim in self.claims.values():
                if claim.request.project == request.project and claim.request is not request:
                    room = room.less(claim.share)
        return room
