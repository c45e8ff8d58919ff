"""What maintainers do to machines: import, drain, return and remove."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from machine_pool import inventory, machines, pools
from machine_pool.inventory import Diff, Entry
from machine_pool.machines import Machine
from machine_pool.states import OUT_OF_SERVICE, Fault, Leaving
from testyard.core import audit
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.sections.pools import MAX_MACHINES
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.machines.overview import MachineView, view_of
from testyard.machines.pools import all_pools, declared, pool_named
from testyard_base.errors import BadInput, Conflict


def import_machines(
    yard: Yard, actor: Actor, listed: dict[str, list[Entry]], dry_run: bool = False, prune: bool = False
) -> dict[str, Diff]:
    """Add and update machines, by pool. With `prune`, imported machines that are not listed leave."""
    actor.require(Role.MAINTAINER, EVERY_PROJECT)
    for pool, entries in listed.items():
        if not inventory.NAME.fullmatch(pool):
            raise BadInput(f"pool: {pool!r} should be up to 100 letters, digits, '.', '_' and '-'")
        if len(entries) > MAX_MACHINES:
            raise BadInput(f"pool {pool}: more than the limit of {MAX_MACHINES:,} machines")
    known = {pool.name for pool in all_pools(yard)}
    with yard.store.read() as conn:
        if foreign := [pool for pool in listed if pool not in known and pools.revision(conn, pool)]:
            raise BadInput(
                f"pool {foreign[0]} is declared by another configuration; set TESTYARD_CONFIG to it"
            )
    if dry_run:
        with yard.store.read() as conn:
            return {
                pool: inventory.compare(conn, pool, listed[pool], imported=True, prune=prune)
                for pool in listed
            }
    diffs = {}
    with yard.store.write() as conn:
        for pool in sorted(listed):  # Two imports that lock in the same order cannot deadlock.
            pools.lock(conn, pool)
            diff = diffs[pool] = inventory.apply(
                conn, clock(conn), pool, listed[pool], imported=True, prune=prune
            )
            changes = {
                "added": [entry.name for entry in diff.added],
                "changed": diff.changed,
                "removed": diff.removed,
            }
            if any(changes.values()):
                audit.record(conn, actor, "pool.imported", f"pool:{pool}", None, **changes)
    return diffs


def drain_machine(
    yard: Yard, actor: Actor, name: str, reason: str = "", version: int | None = None
) -> MachineView:
    """Give a machine no more work. Its batch or hold goes on, and then it is offline."""
    reason = f"drained by {actor.name}" + (f": {reason[:500]}" if reason else "")
    with _changing(yard, actor, name, version, "machine.drained", reason=reason) as (conn, machine):
        machines.drain(conn, clock(conn), machine, reason)
        return view_of(machines.get(conn, name))


def put_back(actor: Actor, yard: Yard, name: str, version: int | None, discard: bool) -> MachineView:
    """End a drain or quarantine. Cleaning follows, so files that were never archived need `discard`."""
    with _changing(yard, actor, name, version, "machine.returned", discard=discard) as (conn, machine):
        if machine.state not in OUT_OF_SERVICE and machine.leaving is not Leaving.DRAIN:
            raise Conflict(f"{name} is {machine.state}, not drained or in quarantine")
        if machine.state in OUT_OF_SERVICE and machine.fault is Fault.EVIDENCE and not discard:
            raise Conflict(f"{name} has the only copy of the files of batch {machine.holder}")
        machines.put_back(conn, clock(conn), pool_named(yard, machine.pool), machine)
        return view_of(machines.get(conn, name))


def remove_machine(yard: Yard, actor: Actor, name: str, version: int | None = None) -> None:
    """Take an imported machine off the inventory, once its present work is over."""
    with _changing(yard, actor, name, version, "machine.removed") as (conn, machine):
        mine = declared(yard).get(machine.pool)
        if mine and any(entry.name == name for entry in mine.entries):
            raise Conflict(f"{name} is declared under `pools` in the configuration; remove it there")
        inventory.remove(conn, [name])


@contextmanager
def _changing(
    yard: Yard, who: Actor, name: str, version: int | None, action: str, **detail: object
) -> Iterator[tuple[Connection, Machine]]:
    who.require(Role.MAINTAINER, EVERY_PROJECT)
    all_pools(yard)
    with yard.store.write() as conn:
        pools.lock(conn, machines.get(conn, name).pool)
        machine = machines.get(conn, name)
        check_version(f"{name}, which is now {machine.state},", version, machine.version)
        yield conn, machine
        audit.record(conn, who, action, f"machine:{name}", None, **detail)
