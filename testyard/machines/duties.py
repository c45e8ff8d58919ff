"""What the worker does for the pools."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from machine_pool import addresses, health, holds, pools, tables
from machine_pool.control import Probe
from machine_pool.machines import Machine
from machine_pool.pools import Pool
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.store import clock
from testyard.core.yard import Duty, Yard
from testyard.machines import notices
from testyard.machines.acquiring import roll_back_stalled
from testyard.machines.cleaning import clean, give_back_strays
from testyard.machines.pools import all_pools
from testyard.machines.reserving import AT_ONCE, admit

HISTORY_KEPT = 90 * 86400


def probe_machines(yard: Yard) -> None:
    """Quarantine free machines that fail their health check, and bring back those that pass again."""
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            if not health.due(conn, clock(conn), pool):
                continue
        with yard.store.write() as conn:
            claimed = health.claim(conn, clock(conn), pool)
        with ThreadPoolExecutor(AT_ONCE) as threads:
            list(threads.map(partial(_probe, yard, pool), claimed))


def _probe(yard: Yard, pool: Pool, machine: Machine) -> None:
    probe = Probe(True, "", "")  # A provider's machine can be probed only when it is next borrowed.
    if not pool.provider:
        probe = addresses.control(pool, machine.name, machine.address).probe(pool.health.command)
    with yard.store.write() as conn:
        health.conclude(conn, clock(conn), pool, machine, probe)
        notices.quarantines(yard, conn, [machine.name])


def watch_holds(yard: Yard) -> None:
    """Remind the owners of holds that end soon, and end those that have expired."""
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            if not holds.due(conn, clock(conn), pool):
                continue
        with yard.store.write() as conn:
            pools.lock(conn, pool.name)
            now = clock(conn)
            for hold in holds.due(conn, now, pool):
                if (hold.expires_at or 0) > now:
                    holds.mark_reminded(conn, hold.id)
                    notices.hold_ending(yard, conn, hold)
                else:
                    holds.end(conn, now, pool, hold.id, "expired")
                    audit.record(conn, SYSTEM, "hold.expired", f"batch:{hold.id}", hold.project)
                    notices.quarantines(yard, conn, notices.logins(yard, conn, hold.id))


def warn_of_rivals(yard: Yard) -> None:
    """Tell the owners of pending holds that must give way, while their batches still have the machines."""
    for pool in all_pools(yard):
        with yard.store.read() as conn:
            if not any(holds.rival_of(conn, clock(conn), pool, hold) for hold in holds.unwarned(conn, pool)):
                continue
        with yard.store.write() as conn:
            pools.lock(conn, pool.name)
            for hold in holds.unwarned(conn, pool):
                if threatened := holds.foresee(conn, clock(conn), pool, hold):
                    notices.hold_threatened(yard, conn, threatened)


def forget_old_history(yard: Yard) -> None:
    for pool in all_pools(yard):
        for table in (tables.events, tables.runs):
            with yard.store.write() as conn:
                conn.execute(
                    table.delete().where(table.c.pool == pool.name, table.c.at < clock(conn) - HISTORY_KEPT)
                )


DUTIES = [
    Duty("admission", 1, admit),
    Duty("cleaning", 1, clean),
    Duty("holds", 5, watch_holds),
    Duty("pending holds", 5, warn_of_rivals),
    Duty("stalled reservations", 5, roll_back_stalled),
    Duty("machine probes", 5, probe_machines),
    Duty("stray loans", 30, give_back_strays),
    Duty("machine history", 3600, forget_old_history),
]
