"""What each machine was doing, over time."""

from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection, select

from machine_pool.states import MachineState
from machine_pool.tables import events, machines


@dataclass(frozen=True)
class Span:
    machine: str
    state: MachineState
    start: float
    end: float
    batch_id: int | None
    reason: str


def spans(conn: Connection, pool: str, start: float, end: float, most: int) -> list[Span]:
    """Each machine's states between two times, in order. Past `most` changes, the window starts later."""
    within = select(events).where(events.c.pool == pool, events.c.at > start, events.c.at <= end)
    rows = list(conn.execute(within.order_by(events.c.at.desc(), events.c.id.desc()).limit(most)))
    if len(rows) == most:
        start = rows[-1].at
    last_before = (
        select(events.c.id)
        .where(events.c.machine == machines.c.name, events.c.at <= start)
        .order_by(events.c.at.desc(), events.c.id.desc())
        .limit(1)
    )
    opening = conn.scalars(select(last_before.scalar_subquery()).where(machines.c.pool == pool)).all()
    rows = [row for row in rows if row.at > start]
    rows += conn.execute(select(events).where(events.c.id.in_([id for id in opening if id])))
    found = []
    for name, group in groupby(sorted(rows, key=lambda row: (row.machine, row.id)), lambda row: row.machine):
        changes = list(group)
        for row, until in zip(changes, [*(each.at for each in changes[1:]), end], strict=True):
            found.append(
                Span(name, MachineState(row.state), max(row.at, start), until, row.holder, row.reason)
            )
    return found
