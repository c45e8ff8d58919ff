"""Promised start times, and what must be kept clear so that they come true.

Everything here rests on enforced limits and never on a prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from machine_pool.admission.ledger import UNLIMITED, Ledger, Share
from machine_pool.admission.model import Promise, Request

SLACK = 0.25
"""How far a promise lies past the earliest sure start, in longest limits. Above 1, the bound of 3 is lost."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Machines and quota that must be unused at a time, for a request to start then."""

    request: Request
    at: float
    machines: int
    share: Share


class Promises:
    """The promises of one pass. Those that compete follow one another, so each can be protected alone."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.claims: dict[str, Claim] = {}
        self.quota_turns: dict[str, Claim] = {}
        """By project, its oldest request that lacks quota, which younger ones must not starve."""
        promised = {promise.request: promise.start_by for promise in ledger.pool.promises}
        standing = [request for request in ledger.pool.waiting if request.id in promised]
        for request in sorted(standing, key=lambda request: promised[request.id]):
            if not self._keep(request, promised[request.id]):
                self._promise(request, slack=0)

    def made(self) -> tuple[Promise, ...]:
        return tuple(Promise(claim.request.id, claim.at) for claim in self.claims.values())

    def grant(self, waiting: Sequence[Request]) -> None:
        """Promise a start to each request that its quota allows and that no older one competes with."""
        ledger = self._ledger
        self.quota_turns.clear()
        contested = 0
        for request in sorted(waiting, key=attrgetter("first_wait")):
            wanted = ledger.fleet.wanted(request.needs)
            if request.id not in self.claims:
                limited = request.project in ledger.pool.quotas
                if not limited and not wanted & ~contested:
                    continue
                if (least := self.least_share(request)) is None:
                    continue
                if not self.room(request).covers(least):
                    self.queue_for_quota(request, least)
                    continue
                if not wanted & contested:
                    self._promise(request, SLACK * self._longest_limit(waiting, wanted))
            contested |= wanted
            if contested == ledger.fleet.everything and not ledger.pool.quotas:
                return

    def least_share(self, request: Request) -> Share | None:
        """The least quota with which the request could start, or None if it never can."""
        ledger = self._ledger
        placement = ledger.place(request, ledger.fleet.everything)
        if placement is None:
            return None
        share = ledger.claim(request, sum(placement))
        return share if ledger.quota(request.project).covers(share) else None

    def queue_for_quota(self, request: Request, share: Share) -> None:
        if request.project not in self.quota_turns:
            at = self._ledger.room_comes(request.project, share)
            self.quota_turns[request.project] = Claim(request, at, 0, share)

    def room(self, request: Request, at: float | None = None) -> Share:
        """The quota left for a request, once the promises to the rest of its project are met."""
        room = self._ledger.room(request.project, at)
        if room is not UNLIMITED:
            for claim in self.claims.values():
                if claim.request.project == request.project and claim.request is not request:
                    room = room.less(claim.share)
        return room

    def off_limits(self, request: Request) -> int:
        """The machines that the request would keep past the time when another is promised them."""
        end, mask = self._ledger.now + request.limit, 0
        for claim in self.claims.values():
            if claim.at < end and claim.request is not request:
                mask |= claim.machines
        return mask

    def quota_rival(self, request: Request, share: Share) -> Claim | None:
        """The claim of the request's own project that would lack quota if it took `share` now."""
        ledger, project = self._ledger, request.project
        end = ledger.now + request.limit
        for claim in self.claims.values():
            rival = claim.request.project == project and claim.request is not request and claim.at < end
            if rival and not self.room(request, claim.at).covers(share):
                return claim
        turn = self.quota_turns.get(project)
        if turn is None or request.id in self.claims or request.first_wait <= turn.request.first_wait:
            return None
        return (
            turn
            if turn.at < end and not ledger.room(project, turn.at).less(turn.share).covers(share)
            else None
        )

    def _longest_limit(self, waiting: Sequence[Request], wanted: int) -> float:
        ledger = self._ledger
        running = [r.until - r.start for r, mask in ledger.taken if mask & wanted and not r.hold]
        return max(running, default=0)

    def _keep(self, request: Request, at: float) -> bool:
        """Set machines and quota aside for a start at `at`, if they are sure to be there."""
        ledger = self._ledger
        due = max(at, ledger.now)
        # Busy machines are claimed first, which leaves the free ones for work of any length.
        placement = ledger.place(request, ledger.ready_by(due), prefer=~ledger.free)
        if placement is None:
            return False
        share = ledger.claim(request, sum(placement))
        if not ledger.may_borrow(request.project) and not self.room(request, due).covers(share):
            return False
        self.claims[request.id] = Claim(request, at, sum(placement), share)
        return True

    def _promise(self, request: Request, slack: float) -> None:
        ledger = self._ledger
        earliest = ledger.earliest(request, ledger.releases(), self.room(request))
        if earliest is None:
            return
        at, wanted = earliest[0] + slack, ledger.fleet.wanted(request.needs)
        for claim in self.claims.values():
            if wanted & ledger.fleet.wanted(claim.request.needs):
                at = max(at, max(claim.at, ledger.now) + claim.request.limit)
        self._keep(request, at)
