"""Between the tables and the admission policy: what it is told, and phase one of a reservation."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from sqlalchemy import Connection, Text, bindparam, select, type_coerce

from machine_pool import admission, inventory, machines, past_runs, pools, reservations, resources, tables
from machine_pool.admission import Decision, Fleet, Need, Promise, Quota, Request, Snapshot, Start
from machine_pool.admission.model import Amounts
from machine_pool.inventory import Entry
from machine_pool.machines import Machine
from machine_pool.pools import Pool
from machine_pool.reservations import Reservation, ReservedMachine, needs_of
from machine_pool.states import OWNED, UNCLEAN, MachineState, ReservationState

ANY_PROJECT = "*"
CLEANING = "cleaning"

_queue = reservations.table.c


def snapshot(conn: Connection, now: float, pool: Pool) -> Snapshot:
    in_pool = _queue.pool == pool.name
    waiting, promises = _waiting(conn, pool)
    listed = machines.find(conn, machines.table.c.pool == pool.name)
    serving = [machine for machine in listed if machine.in_service]
    live = (ReservationState.ACQUIRING, ReservationState.ACTIVE, ReservationState.HELD)
    owners: dict[int | None, Reservation] = {
        each.id: each for each in reservations.find(conn, in_pool, _queue.state.in_(live))
    }
    taken = _taken(serving, owners)
    units, units_taken = _units(conn, now, pool, listed, owners)
    taken += units_taken
    projects = {each.project for each in waiting} | {each.project for each in owners.values()}
    quotas = {project: quota for project in projects if (quota := quota_of(pool, project))}
    for machine in listed:  # The policy does not see a draining machine, but its project still pays for it.
        owner = owners.get(machine.holder) if machine.leaving and machine.state in OWNED else None
        if owner and owner.project in quotas:
            quotas[owner.project] = _less(quotas[owner.project], machine)
    keys = {key for each in waiting for key in each.keys} | {key for each in taken for key in each.keys}
    history = past_runs.history(conn, pool.name, keys)
    return Snapshot(now, fleet_of(serving, units), waiting, taken, promises, quotas, history)


def _waiting(conn: Connection, pool: Pool) -> tuple[list[Request], list[Promise]]:
    """Most of a long queue asks for the same few things, so each is parsed once and shared."""
    read_needs = cache(lambda text: needs_of(json.loads(text)))
    read_avoid = cache(lambda text: frozenset(json.loads(text)))
    read_amounts = cache(lambda text: tuple(sorted(json.loads(text).items())) if text else ())
    rows = conn.execute(
        select(
            *_queue[
                "id", "project", "first_wait", "time_limit", "priority", "history_keys", "promised_start"
            ],
            type_coerce(_queue.needs, Text),
            type_coerce(_queue.avoid, Text),
            type_coerce(_queue.resources, Text),
        )
        .where(_queue.pool == pool.name, _queue.state == ReservationState.WAITING)
        .order_by(_queue.id)
    )
    requests, promises = [], []
    for id, project, since, limit, priority, keys, promised, *texts in rows:
        needs, avoid, amounts = read_needs(texts[0]), read_avoid(texts[1]), read_amounts(texts[2])
        requests.append(Request(str(id), project, since, limit, needs, priority, tuple(keys), avoid, amounts))
        if promised is not None:
            promises.append(Promise(str(id), promised))
    return requests, promises


def quota_of(pool: Pool, project: str) -> Quota | None:
    return pool.quotas.get(project, pool.quotas.get(ANY_PROJECT))


def fleet_of(listed: Iterable[Machine | Entry], units: Mapping[str, Sequence[str]]) -> Fleet:
    return Fleet((admission.Machine(each.name, frozenset(each.labels), each.cpus) for each in listed), units)


def _less(quota: Quota, machine: Machine) -> Quota:
    left = quota.machines and quota.machines - 1, quota.cpus and max(0, quota.cpus - machine.cpus)
    return Quota(*left, quota.borrow)


def _taken(
    serving: Sequence[Machine], owners: Mapping[int | None, Reservation]
) -> list[admission.Reservation]:
    """What each project has in use is read from the machines themselves, so its quota cannot drift."""
    groups: dict[tuple[int | None, float], list[Machine]] = defaultdict(list)
    for machine in serving:
        if machine.state in OWNED + UNCLEAN:
            groups[machine.holder if machine.state in OWNED else None, machine.until or 0].append(machine)
    taken = []
    for (holder, until), group in groups.items():
        each = admission.Reservation(CLEANING, "", frozenset(m.name for m in group), group[0].since, until)
        taken.append(_owned(each, owners.get(holder)))
    return taken


def _units(
    conn: Connection,
    now: float,
    pool: Pool,
    listed: Sequence[Machine],
    owners: Mapping[int | None, Reservation],
) -> tuple[dict[str, list[str]], list[admission.Reservation]]:
    """The units of each resource, and those in use. They come back with their holder's last machine."""
    if not (declared := resources.counts(conn, pool.name)):
        return {}, []
    ends = {
        m.holder: m.until for m in sorted(listed, key=lambda m: m.until or 0) if m.state in OWNED + UNCLEAN
    }
    until, groups = {}, defaultdict(list)
    for unit, holder in resources.holders(conn, pool.name).items():
        until[unit] = ends.get(holder) or now
        groups[holder, until[unit]].append(unit.name)
    taken = [
        _owned(
            admission.Reservation(CLEANING, "", frozenset(names), end - pool.clean_timeout, end),
            owners.get(id),
        )
        for (id, end), names in groups.items()
    ]
    return resources.in_service(declared, until), taken


def _owned(taken: admission.Reservation, owner: Reservation | None) -> admission.Reservation:
    if owner is None:
        return taken
    taken = replace(taken, owner=str(owner.id), project=owner.project, keys=tuple(owner.history_keys))
    return replace(taken, start=owner.granted_at or 0, hold=owner.state is ReservationState.HELD)


@dataclass(frozen=True)
class UncommittedDecision:
    """A decision, made without any lock. It holds only while the pool's revision is the same."""

    revision: int
    now: float
    decision: Decision
    refusals: dict[int, str]


def plan(conn: Connection, now: float, pool: Pool) -> UncommittedDecision | None:
    """Run the policy. None means that there is nothing to write."""
    revision = pools.revision(conn, pool.name)
    waiting = select(_queue.id).where(_queue.pool == pool.name, _queue.state == ReservationState.WAITING)
    if conn.scalar(waiting.limit(1)) is None:
        return None
    seen = snapshot(conn, now, pool)
    decision, refusals = admission.admit(seen), _impossible(conn, pool, seen)
    if not decision.starts and not refusals and set(decision.promises) == set(seen.promises):
        return None
    return UncommittedDecision(revision, now, decision, refusals)


def commit(conn: Connection, pool: Pool, planned: UncommittedDecision) -> list[int] | None:
    """Phase one: lock the pool and take all that was granted. None if it has changed since the plan."""
    pools.lock(conn, pool.name)
    if pools.revision(conn, pool.name) != planned.revision + 1:
        return None
    update = reservations.table.update().where(
        _queue.pool == pool.name, _queue.state == ReservationState.WAITING
    )
    conn.execute(update.where(_queue.promised_start.is_not(None)).values(promised_start=None))
    for promise in planned.decision.promises:
        conn.execute(update.where(_queue.id == int(promise.request)).values(promised_start=promise.start_by))
    for id, why in planned.refusals.items():
        reservations.move(conn, id, ReservationState.REFUSED, note=why)
    if planned.decision.starts:
        _grant(conn, planned.now, pool, planned.decision.starts)
    return [int(start.request) for start in planned.decision.starts]


def _grant(conn: Connection, now: float, pool: Pool, starts: Sequence[Start]) -> None:
    """A few statements however many start, since the pool is locked meanwhile."""
    column, token = machines.table.c, pools.next_token(conn, pool.name, now)
    owners = {
        name: {"holder": int(start.request), "until": start.reservation.until}
        | {"loan": str(uuid.uuid4()) if pool.provider else None}
        for start in starts
        for names in start.roles.values()
        for name in names
    }
    resources.take(conn, pool.name, {name: int(start.request) for start in starts for name in start.units})
    by_name = machines.table.update().where(column.name == bindparam("machine"))
    conn.execute(by_name, [{"machine": name, **owner} for name, owner in owners.items()])
    machines.move(conn, now, MachineState.RESERVED, column.name.in_(owners), token=token, reason="")
    if pool.provider:
        loans = [{"id": owner["loan"], "pool": pool.name, "machine": name} for name, owner in owners.items()]
        conn.execute(tables.loans.insert(), loans)
    addresses = {machine.name: machine.address for machine in machines.find(conn, column.name.in_(owners))}
    grants = {
        int(start.request): {
            "roles": {
                role: [ReservedMachine(n, addresses[n]) for n in names] for role, names in start.roles.items()
            },
            "token": token,
            "granted_at": now,
            "work_until": start.reservation.until - pool.clean_timeout,
            "release_by": start.reservation.until,
        }
        for start in starts
    }
    reservations.move_each(conn, ReservationState.ACQUIRING, grants)


def _impossible(conn: Connection, pool: Pool, seen: Snapshot) -> dict[int, str]:
    """Requests that the pool has become too small for, even if all that is drained or sick came back."""

    @cache
    def whole_fleet() -> Fleet:
        entries = (entry for listed in inventory.entries_of(conn, pool.name).values() for entry in listed)
        return fleet_of(entries, resources.in_service(resources.counts(conn, pool.name), {}))

    @cache
    def why_never(needs: tuple[Need, ...], quota: Quota | None, amounts: Amounts) -> str | None:
        return admission.why_never(needs, seen.fleet, quota, amounts) and admission.why_never(
            needs, whole_fleet(), quota, amounts
        )

    reasons = (
        (request.id, why_never(request.needs, quota_of(pool, request.project), request.resources))
        for request in seen.waiting
    )
    return {int(id): f"pool {pool.name} has shrunk: {why}" for id, why in reasons if why}
