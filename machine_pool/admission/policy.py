"""The admission pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from machine_pool.admission.fleet import Placement
from machine_pool.admission.ledger import Ledger, Share, Snapshot, union
from machine_pool.admission.model import Promise, Request, Reservation
from machine_pool.admission.outlook import ExpectedStart, Outlook
from machine_pool.admission.promises import Promises


@dataclass(frozen=True, slots=True)
class Start:
    request: str
    roles: Mapping[str, tuple[str, ...]]
    reservation: Reservation
    """Its `until` is the batch's `release_by`, which the caller must enforce."""
    borrowed: bool = False
    units: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Decision:
    starts: tuple[Start, ...]
    promises: tuple[Promise, ...]
    """All that now stand. The caller stores them and gives them to the next pass."""


class Reason(StrEnum):
    STARTING = "starting"
    MACHINES = "machines"
    RESOURCE = "resource"
    PROMISE = "promise"
    QUEUE = "queue"
    QUOTA = "quota"
    NEVER = "never"


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: Reason
    rivals: Sequence[Request] = ()


def admit(pool: Snapshot) -> Decision:
    """Decide which waiting requests start now. The same snapshot always gives the same decision."""
    if not pool.waiting:
        return Decision((), ())
    admission = Pass(pool)
    admission.run()
    return Decision(tuple(admission.starts.values()), admission.promises.made())


class Pass:
    """Rounds of promising and filling, until a round starts nothing."""

    def __init__(self, pool: Snapshot) -> None:
        self.ledger = Ledger(pool)
        self.waiting = sorted(pool.waiting, key=attrgetter("first_wait"))
        self.promises = Promises(self.ledger, self.waiting, pool.promises)
        self.starts: dict[str, Start] = {}
        self._plans: dict[str, ExpectedStart] = {}
        self._unplanned: list[Request] = []

    @cached_property
    def outlook(self) -> Outlook:
        return Outlook(self.ledger)

    @cached_property
    def ranked(self) -> list[Request]:
        return self.outlook.ranked(self.waiting)

    def run(self) -> None:
        while self._fill():
            self.waiting = [request for request in self.waiting if request.id not in self.starts]
            self.promises = Promises(self.ledger, self.waiting, self.promises.made())

    def _fill(self) -> bool:
        ledger, claims, started = self.ledger, self.promises.claims, len(self.starts)
        self._plans, self._unplanned = {}, [claim.request for claim in claims.values()]
        free = ledger.free.bit_count()
        if not any(request.width <= free for request in self.waiting):
            return False
        for claim in sorted(claims.values(), key=attrgetter("at")):
            if claim.at <= ledger.now:
                self._offer(claim.request)
        self._fill_within_quota()
        self._lend()
        return len(self.starts) > started

    def _fill_within_quota(self) -> None:
        ledger, contested = self.ledger, 0
        for request in self.ranked:
            if not ledger.free:
                return
            wanted = ledger.fleet.wanted(request)
            free = (wanted & ledger.free).bit_count()
            if not free or (free < request.width and wanted & contested):
                continue
            if self._offer(request) is Reason.MACHINES:
                first = not wanted & contested and request.id not in self.promises.claims
                if first and ledger.least_claim(request):
                    self._unplanned.append(request)
                    contested |= wanted

    def _lend(self) -> None:
        """Give what is still idle to projects past their quota, oldest request first."""
        turns = self.promises.quota_turns
        borrowers = {project for project, quota in self.ledger.pool.quotas.items() if quota.borrow}
        for request in self.waiting if borrowers else ():
            if request.project in borrowers and self.ledger.free & self.ledger.fleet.wanted(request):
                if request.project in turns and turns[request.project].request.id in self.starts:
                    del turns[request.project]
                if self._offer(request, borrow=True) and not self._has_room(request):
                    self.promises.queue_for_quota(request)

    def _offer(self, request: Request, *, borrow: bool = False) -> Reason | None:
        """Start the request, or say why not."""
        if request.id in self.starts:
            return None
        outcome = self.consider(request, borrow=borrow)
        if isinstance(outcome, Refusal):
            return outcome.reason
        self._start(request, outcome)
        return None

    def consider(self, request: Request, *, borrow: bool) -> Placement | Refusal:
        """The machines on which the request should start now, or what stands in its way."""
        ledger = self.ledger
        limited = request.project in ledger.pool.quotas
        if limited and (refusal := self._check_quota(request, ledger.least_claim(request), borrow)):
            return refusal
        free = ledger.fleet.wanted(request) & ledger.free
        if free.bit_count() < request.width:
            return _NO_MACHINES
        claims = [claim for claim in self.promises.in_the_way(request) if claim.machines & free]
        allowed = free & ~union([claim.machines for claim in claims])
        plans = self._plans_around(request) if allowed.bit_count() >= request.width else []
        placement = ledger.place(request, allowed, prefer=~union([plan.machines for plan in plans]))
        if placement is None:
            promised = claims and ledger.place(request, free)
            return Refusal(Reason.PROMISE, [claim.request for claim in claims]) if promised else _NO_MACHINES
        machines = sum(placement)
        # The machines that are free may have more CPUs than the least that would do.
        if limited and (refusal := self._check_quota(request, ledger.share(machines), borrow)):
            return refusal
        harmful = self.outlook.harm(request, machines, plans) > self.outlook.cost(request)
        if harmful and self._can_wait(request):
            return Refusal(Reason.QUEUE, [plan.request for plan in plans if plan.machines & machines])
        return placement

    def _check_quota(self, request: Request, share: Share | None, borrow: bool) -> Refusal | None:
        project = request.project
        borrow = (borrow or request.id in self.promises.claims) and self.ledger.may_borrow(project)
        if share is None or not (borrow or self.ledger.room(project).covers(share)):
            return _NO_QUOTA
        rival = self.promises.quota_rival(request, share)
        return Refusal(Reason.QUOTA, [rival.request]) if rival else None

    def _has_room(self, request: Request) -> bool:
        least = self.ledger.least_claim(request)
        return least is not None and self.ledger.room(request.project).covers(least)

    def _plans_around(self, request: Request) -> list[ExpectedStart]:
        """The plans of the promised requests and of the best that did not fit, made when first needed."""
        for other in self._unplanned:
            if other is not request and other.id not in self.starts and (plan := self.outlook.plan(other)):
                self._plans[other.id] = plan
        self._unplanned = [other for other in self._unplanned if other is request]
        return [plan for plan in self._plans.values() if plan.request is not request]

    def _can_wait(self, request: Request) -> bool:
        """Whether a release is sure to bring another pass in time, so that holding back risks nothing."""
        wanted, claim = self.ledger.fleet.wanted(request), self.promises.claims.get(request.id)
        return any(
            mask & wanted and not held.hold and (claim is None or max(held.until, self.ledger.now) < claim.at)
            for held, mask in self.ledger.taken
        )

    def _start(self, request: Request, placement: Placement) -> None:
        ledger, machines = self.ledger, sum(placement)
        roles = {need.role: ledger.fleet.names(m) for need, m in zip(request.needs, placement, strict=False)}
        units = ledger.fleet.names(placement[-1]) if request.resources else ()
        names, until = frozenset(units).union(*roles.values()), ledger.now + request.limit
        reservation = Reservation(request.id, request.project, names, ledger.now, until, keys=request.keys)
        borrowed = not ledger.room(request.project).covers(ledger.share(machines))
        self.starts[request.id] = Start(request.id, roles, reservation, borrowed, units)
        ledger.take(reservation, machines)
        self.promises.claims.pop(request.id, None)
        self._plans.pop(request.id, None)


_NO_MACHINES, _NO_QUOTA = Refusal(Reason.MACHINES), Refusal(Reason.QUOTA)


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
