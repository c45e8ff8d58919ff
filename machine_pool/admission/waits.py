"""Why a request waits, behind what, and until when."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from machine_pool.admission.estimates import start_ranges
from machine_pool.admission.fleet import Fleet
from machine_pool.admission.ledger import Snapshot, union
from machine_pool.admission.model import NAMED, Amounts, Need, Quota, Request
from machine_pool.admission.policy import Pass, Reason, Refusal

MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    message: str
    behind: tuple[str, ...] = ()
    """Ids of requests, or the owners of the first few reservations that are likely to end."""
    expected_start: float | None = None
    promised_start: float | None = None
    earliest_start: float | None = None
    latest_start: float | None = None
    """About four starts in five fall between these two."""


def explain(pool: Snapshot) -> dict[str, Wait]:
    """The wait of every waiting request, by id, as it would stand after a pass now."""
    if not pool.waiting:
        return {}
    admission = Pass(pool)
    admission.run()
    obstacles, ranges = _Obstacles(admission), start_ranges(pool)
    waits = dict.fromkeys(admission.starts, Wait(Reason.STARTING, "it starts at the next pass", (), pool.now))
    for request in admission.waiting:
        claim = admission.promises.claims.get(request.id)
        wait = Wait(*obstacles.of(request), promised_start=claim.at if claim else None)
        if times := ranges.get(request.id):
            sure = max(claim.at, pool.now) if claim else math.inf
            earliest, expected, latest = (min(time, sure) for time in times)
            wait = replace(wait, earliest_start=earliest, expected_start=expected, latest_start=latest)
        waits[request.id] = wait
    return waits


class _Obstacles:
    def __init__(self, admission: Pass) -> None:
        self._admission, self._ledger = admission, admission.ledger
        self._taken = sorted(self._ledger.taken, key=lambda taken: admission.outlook.likely_end(taken[0]))
        self._owners: dict[tuple[int, str | None], tuple[str, ...]] = {}

    def of(self, request: Request) -> tuple[Reason, str, tuple[str, ...]]:
        ledger = self._ledger
        if ledger.least_claim(request) is None:
            quota = ledger.pool.quotas.get(request.project)
            never = why_never(request.needs, ledger.fleet, quota, request.resources)
            return Reason.NEVER, never or "the machines that it may use are too large for its CPU quota", ()
        refusal = self._admission.consider(request, borrow=True)
        reason, others = (
            (refusal.reason, refusal.rivals) if isinstance(refusal, Refusal) else (Reason.QUEUE, ())
        )
        rivals = tuple(other.id for other in others[:MOST_NAMED])
        if reason is not Reason.QUOTA and (short := self._short_of(request, reason)):
            return short
        wanted = ledger.fleet.wanted(request) & ledger.fleet.all_machines
        match reason:
            case Reason.PROMISE:
                return reason, "the free machines are promised to a batch that has waited longer", rivals
            case Reason.QUEUE if rivals:
                return reason, "the free machines are being gathered for a batch that goes first", rivals
            case Reason.QUEUE:
                return reason, "the last free machines are kept a while for short batches", self._on(wanted)
            case Reason.QUOTA if rivals:
                return reason, f"an older batch is next in line for the quota of {request.project}", rivals
            case Reason.QUOTA:
                behind = self._on(ledger.fleet.all_machines, request.project) or self._on(wanted)
                return reason, f"project {request.project} has too little of its quota left", behind
        free = (wanted & ledger.free).bit_count()
        needs = " and ".join(map(_describe, request.needs))
        return reason, f"it needs {needs}; suitable machines free: {free}", self._on(wanted)

    def _short_of(self, request: Request, reason: Reason) -> tuple[Reason, str, tuple[str, ...]] | None:
        """A resource of which too little is free, or is left beside the promises."""
        for resource, count in request.resources:
            units = self._ledger.fleet.units[resource]
            free, needs = units & self._ledger.free, f"it needs {count} of the resource {resource}"
            if free.bit_count() < count:
                message = f"{needs}; free: {free.bit_count()} of {units.bit_count()}"
                return Reason.RESOURCE, message, self._on(units)
            claims = [
                claim for claim in self._admission.promises.in_the_way(request) if claim.machines & free
            ]
            left = free & ~union(claim.machines for claim in claims)
            if reason is Reason.PROMISE and left.bit_count() < count:
                rivals = tuple(claim.request.id for claim in claims[:MOST_NAMED])
                return reason, f"{needs}, which is promised to a batch that has waited longer", rivals
        return None

    def _on(self, machines: int, project: str | None = None) -> tuple[str, ...]:
        if (machines, project) not in self._owners:
            owners = (r.owner for r, mask in self._taken if mask & machines and project in (None, r.project))
            self._owners[machines, project] = tuple(dict.fromkeys(islice(owners, MOST_NAMED)))
        return self._owners[machines, project]


def why_never(
    needs: Sequence[Need], fleet: Fleet, quota: Quota | None = None, resources: Amounts = ()
) -> str | None:
    """Why these needs could not be met even in an idle pool, or None if they could."""
    for resource, count in resources:
        if (there := fleet.units[resource].bit_count()) < count:
            return f"it needs {count} of the resource {resource}, and the pool has {there}"
    for need in needs:
        if (suited := fleet.suited(need.labels, need.cpus).bit_count()) < need.count:
            return f"role {need.role!r} needs {_describe(need)}, and the pool has {suited}"
    placement = fleet.place(needs, fleet.with_cpus.values())
    if placement is None:
        roles = ", ".join(repr(need.role) for need in needs)
        return f"roles {roles} need the same machines, and the pool has too few for all of them at once"
    if quota and not quota.borrow:
        mask = sum(placement)
        amounts = ("machines", mask.bit_count(), quota.machines), ("CPUs", fleet.cpus(mask), quota.cpus)
        for unit, least, most in amounts:
            if most is not None and least > most:
                return f"it needs {least} {unit}, and the project's quota is {most}"
    return None


def _describe(need: Need) -> str:
    names = {label for label in need.labels if label.startswith(NAMED)}
    labels = "".join(f" {name}" for name in sorted(names))
    labels += f" labelled {', '.join(sorted(need.labels - names))}" if need.labels - names else ""
    cpus = f" with at least {need.cpus} CPUs" if need.cpus > 1 else ""
    return f"{need.count} machine{'s' * (need.count != 1)}{labels}{cpus}"
