"""The records of cleaning. A machine is free only after a cleaning that was seen to succeed."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection

from machine_pool import health, machines, pools, resources
from machine_pool.machines import Machine, table
from machine_pool.pools import Pool
from machine_pool.states import UNCLEAN, Fault, Leaving, MachineState

LEASE = 30.0


def unclean(pool: Pool, holder: int | None = None) -> ColumnElement[bool]:
    found = (table.c.pool == pool.name) & table.c.state.in_(UNCLEAN)
    return found if holder is None else found & (table.c.holder == holder)


def due(conn: Connection, now: float, pool: Pool, holder: int | None = None) -> list[Machine]:
    """Dirty machines, and those whose cleaner has fallen silent."""
    return machines.find(conn, unclean(pool, holder), table.c.due <= now)


def claim(
    conn: Connection, now: float, pool: Pool, holder: int | None = None, most: int = 64
) -> list[Machine]:
    """Take machines to clean. Their new token fences off the batch, and any earlier cleaner."""
    pools.lock(conn, pool.name)
    named = table.c.name.in_([machine.name for machine in due(conn, now, pool, holder)[:most]])
    token = pools.next_token(conn, pool.name, now)
    machines.move(conn, now, MachineState.CLEANING, named, token=token, due=now + LEASE)
    return machines.find(conn, named)


def renew(conn: Connection, now: float, pool: Pool, claimed: Iterable[Machine]) -> None:
    pools.lock(conn, pool.name)
    for machine in claimed:
        conn.execute(table.update().where(_still(machine)).values(due=now + LEASE))


def finish(
    conn: Connection, now: float, pool: Pool, claimed: Machine, trouble: tuple[Fault, str] | None = None
) -> None:
    """Free the machine or quarantine it, unless another cleaner has taken over."""
    pools.lock(conn, pool.name)
    mine = _still(claimed)
    for machine in machines.find(conn, mine):
        done = {"holder": None, "until": None, "loan": None, "lent_address": None}
        if machine.leaving is Leaving.REMOVE:
            conn.execute(table.delete().where(mine))
        elif trouble:
            fault, reason = trouble
            if fault is Fault.PROBE:
                health.left_sick(conn, machine)
            due = now + (pool.health.every if fault is Fault.PROBE else pool.health.rest)
            machines.move(
                conn, now, MachineState.QUARANTINED, mine, fault=fault, reason=reason, due=due, **done
            )
        elif machine.leaving:
            machines.move(conn, now, MachineState.OFFLINE, mine, fault=None, **done)
        else:
            cured = {"trusted_since": now} if machine.fault else {}
            fresh = {"fault": None, "reason": "", "due": now + pool.health.every, **cured}
            machines.move(conn, now, MachineState.FREE, mine, **fresh, **done)
        resources.give_back_if_done(conn, machine.holder)


def _still(claimed: Machine) -> ColumnElement[bool]:
    same = (table.c.name == claimed.name) & (table.c.token == claimed.token)
    return same & (table.c.state == MachineState.CLEANING)
