"""Pools and machines, as people see them."""

import math
from collections import Counter
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from machine_pool import machines, reservations, resources, scheduling, timeline
from machine_pool.machines import Machine
from machine_pool.pools import Pool
from machine_pool.states import OUT_OF_SERVICE, OWNED, MachineState, ReservationState
from machine_pool.timeline import Span
from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines.pools import all_pools, check_pool
from testyard_base.errors import BadInput

MOST_SPANS = 20_000

_queue = reservations.table.c


@dataclass(frozen=True)
class MachineView:
    name: str
    pool: str
    state: str
    """A `MachineState`, or `draining` for one that finishes its work and takes no more."""
    doing: MachineState  # which a drain does not hide
    since: float
    address: str
    labels: list[str]
    cpus: int
    batch_id: int | None
    free_by: float | None
    reason: str
    version: int


@dataclass(frozen=True)
class Usage:
    project: str
    machines: int
    cpus: int
    machine_quota: int | None
    cpu_quota: int | None


@dataclass(frozen=True)
class ResourceView:
    name: str
    count: int
    batch_ids: list[int]  # the holder of each unit that is in use


@dataclass(frozen=True)
class PoolView:
    name: str
    machines: dict[str, int]
    """How many are in each state."""
    preserved: int  # with those that are also draining
    waiting: int
    usage: list[Usage]
    resources: list[ResourceView]


def view_of(machine: Machine) -> MachineView:
    draining = machine.leaving and machine.state not in OUT_OF_SERVICE
    return MachineView(
        name=machine.name,
        pool=machine.pool,
        state="draining" if draining else machine.state.value,
        doing=machine.state,
        since=machine.since,
        address=machine.reached_at,
        labels=machine.labels,
        cpus=machine.cpus,
        batch_id=machine.holder,
        free_by=machine.until if machine.in_service and machine.state is not MachineState.FREE else None,
        reason=machine.reason,
        version=machine.version,
    )


def chosen_pools(yard: Yard, name: str | None) -> list[Pool]:
    known = all_pools(yard)
    if name is None:
        return known
    with yard.store.read() as conn:
        return [check_pool(yard, conn, name)]


def list_pools(yard: Yard, actor: Actor) -> list[PoolView]:
    """Each pool's machines by state, its queue's length, its resources, and each project's use of quota."""
    actor.require_any()
    known = all_pools(yard)
    with yard.store.read() as conn:
        return [_pool_view(conn, actor, pool) for pool in known]


def _pool_view(conn: Connection, actor: Actor, pool: Pool) -> PoolView:
    column = machines.table.c
    listed = machines.find(conn, column.pool == pool.name)
    states = Counter(view_of(machine).state for machine in listed)
    preserved = sum(machine.state is MachineState.PRESERVED for machine in listed)
    waiting = select(func.count()).where(_queue.pool == pool.name, _queue.state == ReservationState.WAITING)
    used = (
        select(_queue.project, func.count(), func.sum(column.cpus))
        .join_from(machines.table, reservations.table, column.holder == _queue.id)
        .where(column.pool == pool.name, column.state.in_(OWNED), actor.sees(_queue.project))
        .group_by(_queue.project)
    )
    usage = []
    for project, count, cpus in conn.execute(used.order_by(_queue.project)):
        quota = scheduling.quota_of(pool, project)
        usage.append(
            Usage(project, count, int(cpus), *((quota.machines, quota.cpus) if quota else (None, None)))
        )
    holders = resources.holders(conn, pool.name)
    shared = [
        ResourceView(name, count, sorted(holder for unit, holder in holders.items() if unit.resource == name))
        for name, count in sorted(resources.counts(conn, pool.name).items())
    ]
    return PoolView(pool.name, dict(states), preserved, conn.scalar(waiting) or 0, usage, shared)


def list_machines(yard: Yard, actor: Actor, pool: str | None = None) -> list[MachineView]:
    """The machines of one pool, or of all."""
    actor.require_any()
    names = [each.name for each in chosen_pools(yard, pool)]
    with yard.store.read() as conn:
        found = machines.find(conn, machines.table.c.pool.in_(names))
    return sorted(map(view_of, found), key=lambda machine: machine.pool)


def get_machine(yard: Yard, actor: Actor, name: str) -> MachineView:
    actor.require_any()
    all_pools(yard)
    with yard.store.read() as conn:
        return view_of(machines.get(conn, name))


def machine_timeline(
    yard: Yard, actor: Actor, pool: str, hours: float = 24, end: float | None = None
) -> list[Span]:
    """What each machine of a pool did in the hours before `end`, which is now by default."""
    actor.require_any()
    if not math.isfinite(hours * 3600 + (end or 0)) or hours <= 0:
        raise BadInput(f"hours: should be a number above 0, not {hours}")
    chosen_pools(yard, pool)
    with yard.store.read() as conn:
        end = clock(conn) if end is None else end
        return timeline.spans(conn, pool, end - hours * 3600, end, MOST_SPANS)
