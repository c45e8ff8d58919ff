"""What a batch's steps ask of its pool, by batch id. Each call is safe to repeat after a crash."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Connection

from machine_pool import (
    absences,
    addresses,
    admission,
    holds,
    inventory,
    machines,
    pools,
    reservations,
    scheduling,
)
from machine_pool import release as releasing
from machine_pool.admission import Fleet, Need, Reason, Wait
from machine_pool.control import MachineControl, Probe
from machine_pool.health import Result
from machine_pool.pools import Pool
from machine_pool.reservations import Reservation
from machine_pool.states import Asker, HoldState
from testyard.core.actor import SYSTEM
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines import notices
from testyard.machines.pools import all_pools, check_pool, declared, pool_named
from testyard_base.errors import BadInput

AT_ONCE = 64
"""Machines that one process talks to at a time."""

ARCHIVE_FULL = Wait(Reason.QUEUE, "admission is paused until the archive has room and can be written")


def check_needs(yard: Yard, pool: str, project: str, needs: Sequence[Need]) -> None:
    """Refuse what the pool could not meet even when idle. Writes nothing."""
    with yard.store.read() as conn:
        rules = check_pool(yard, conn, pool)
        revision = pools.revision(conn, pool)
    fleet = _whole_fleet(yard, pool, revision)
    if why := admission.why_never(needs, fleet, scheduling.quota_of(rules, project)):
        raise BadInput(
            f"machines: {why}; ask for less, or give pool {pool} more under `pools` in testyard.yaml"
        )


def check_resources(yard: Yard, pool: str, wanted: Mapping[str, int]) -> None:
    counts = declared(yard)[pool].resources if pool in declared(yard) else {}
    for name, count in wanted.items():
        if count > counts.get(name, 0):
            has = ", ".join(f"{there} {each}" for each, there in counts.items()) or "no resources"
            raise BadInput(
                f"resources: it needs {count} {name}, and pool {pool} has {has}; "
                f"declare more under `pools.{pool}.resources` in testyard.yaml"
            )


@lru_cache(maxsize=8)
def _whole_fleet(yard: Yard, pool: str, _revision: int) -> Fleet:
    """Kept until the pool changes, because a plan asks about each of its suites."""
    with yard.store.read() as conn:
        imported = inventory.entries_of(conn, pool)[True]
    entries = declared(yard)[pool].entries if pool in declared(yard) else []
    return scheduling.fleet_of({entry.name: entry for entry in (*imported, *entries)}.values(), {})


def request(
    yard: Yard,
    conn: Connection,
    batch_id: int,
    pool: str,
    project: str,
    needs: Sequence[Need],
    limit: float,
    *,
    priority: int = 0,
    keys: Sequence[str] = (),
    first_wait: float | None = None,
    avoid: Sequence[str] = (),
    resources: Mapping[str, int] | None = None,
) -> None:
    """Join the queue. The pool adds its own time for acquiring and cleaning to `limit`."""
    reservations.request(
        *(conn, clock(conn), pool_named(yard, pool), batch_id, project, needs, limit),
        priority=priority,
        keys=keys,
        first_wait=first_wait,
        avoid=avoid,
        resources={name: count for name, count in (resources or {}).items() if count},
    )


def reservation(conn: Connection, batch_id: int) -> Reservation | None:
    return next(iter(reservations.find(conn, reservations.table.c.id == batch_id)), None)


def admit(yard: Yard, pool: str | None = None) -> list[int]:
    """Run an admission pass over one pool or all, and return the batches that got machines."""
    known = [each for each in all_pools(yard) if pool in (None, each.name)]
    return [batch_id for each in known for batch_id in _admit(yard, each)]


def _admit(yard: Yard, pool: Pool) -> list[int]:
    """Think outside the lock, so that it is held only to write; under it if the pool changed meanwhile."""
    with yard.store.read() as conn:
        planned = scheduling.plan(conn, clock(conn), pool)
    if planned is None or yard.archive.is_full():
        return []
    with yard.store.write() as conn:
        started = scheduling.commit(conn, pool, planned)
        if started is None and (planned := scheduling.plan(conn, clock(conn), pool)):
            started = scheduling.commit(conn, pool, planned)
    return started or []


def waits(yard: Yard, pool: str) -> dict[int, Wait]:
    """Why each batch in a pool's queue waits, behind what and until when. Costs more than a pass."""
    all_pools(yard)
    with yard.store.read() as conn:
        seen = scheduling.snapshot(conn, clock(conn), pool_named(yard, pool))
        listed = machines.find(conn, machines.table.c.pool == pool) if seen.waiting else []
    if seen.waiting and yard.archive.is_full():
        return {int(request.id): ARCHIVE_FULL for request in seen.waiting}
    return {int(id): wait for id, wait in absences.explain(seen, listed).items()}


def controls(yard: Yard, batch_id: int) -> dict[str, list[MachineControl]]:
    """The batch's machines by role, under its token: once they are being cleaned, calls raise `Fenced`."""
    with yard.store.read() as conn:
        held = reservations.get(conn, batch_id)
    pool = pool_named(yard, held.pool)
    return {
        role: [addresses.control(pool, machine.name, machine.address, held.token or 0) for machine in cast]
        for role, cast in held.roles.items()
    }


def check_health(yard: Yard, batch_id: int) -> dict[str, Probe]:
    """Probe the batch's machines with the pool's health command. A new boot id means a reboot."""
    with yard.store.read() as conn:
        command = pool_named(yard, reservations.get(conn, batch_id).pool).health.command
    mine = [control for role in controls(yard, batch_id).values() for control in role]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return dict(threads.map(lambda control: (control.name, control.probe(command)), mine))


def preserve(
    conn: Connection,
    batch_id: int,
    reason: str,
    *,
    owner: str | None = None,
    cluster: int | str | None = None,
) -> bool:
    """Ask for a hold before `release`: for a diagnosis of `cluster`, or else for the suite's setting.

    False if a person has decided otherwise, the cluster has its hold already, or the machines are gone.
    """
    if reservation(conn, batch_id) is None:
        return False
    asker, key = (Asker.SUITE, None) if cluster is None else (Asker.AGENT, str(cluster))
    return holds.ask_automatically(conn, clock(conn), batch_id, asker, owner or SYSTEM.name, reason, key)


def hold_is_pending(conn: Connection, batch_id: int) -> bool:
    """Whether `release` will try to preserve the machines. It may fail, so save what people would look at."""
    hold = holds.of(conn, batch_id)
    return hold is not None and hold.state is HoldState.PENDING


def call_off_loan(yard: Yard, conn: Connection, batch_id: int, why: str) -> None:
    """Before `release`, which would otherwise lend the machines."""
    if hold_is_pending(conn, batch_id):
        holds.end(conn, clock(conn), pool_named(yard, holds.get(conn, batch_id).pool), batch_id, why)


def release(
    yard: Yard,
    conn: Connection,
    batch_id: int,
    *,
    result: Result | None = None,
    unarchived: Collection[str] = (),
) -> None:
    """Leave the queue, or give the machines to a hold or to cleaning. `unarchived` ones go to quarantine.

    Give a `result` for a batch that ran to its end: it predicts durations and shows up sick machines.
    """
    if (held := reservation(conn, batch_id)) is None:
        return
    result = result and replace(result, suite=f"{held.project}/{result.suite}")
    pool = pool_named(yard, held.pool)
    if hold := releasing.release(conn, clock(conn), pool, batch_id, result=result, unarchived=unarchived):
        notices.hold_settled(yard, conn, hold)
    notices.quarantines(yard, conn, (machine.name for machine in held.machines))
