"""Machines' records, their one guarded move, and what people do to take them out and put them back."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, case, select

from machine_pool import tables
from machine_pool.errors import Unknown
from machine_pool.pools import Pool
from machine_pool.states import MACHINE_MOVES, OUT_OF_SERVICE, Fault, Leaving, MachineState
from testyard_base.sql import StateColumn

table = tables.machines


@dataclass(frozen=True)
class Machine:
    name: str
    pool: str
    address: str
    labels: list[str]
    cpus: int
    imported: bool
    state: MachineState
    since: float
    version: int
    leaving: Leaving | None
    fault: Fault | None
    reason: str
    holder: int | None
    token: int
    loan: str | None
    lent_address: str | None
    until: float | None
    due: float
    trusted_since: float

    @property
    def in_service(self) -> bool:
        return self.state not in OUT_OF_SERVICE and self.leaving is None

    @property
    def reached_at(self) -> str:
        return self.lent_address or self.address


def find(conn: Connection, *where: ColumnElement[bool]) -> list[Machine]:
    return [
        _machine(row) for row in conn.execute(select(table).where(*where).order_by(table.c.name)).mappings()
    ]


def _machine(row: RowMapping) -> Machine:
    kinds = {
        "state": MachineState(row["state"]),
        "leaving": row["leaving"] and Leaving(row["leaving"]),
        "fault": row["fault"] and Fault(row["fault"]),
    }
    return Machine(**{**row, **kinds})


def get(conn: Connection, name: str) -> Machine:
    if not (found := find(conn, table.c.name == name)):
        raise Unknown(f"There is no machine named {name!r}; `testyard pool list` shows them all.")
    return found[0]


def move(
    conn: Connection, now: float, to: MachineState, *where: ColumnElement[bool], **values: Any
) -> list[str]:
    """Move the matching machines, all or none, and note it in their history. The pool must be locked."""
    rows = conn.execute(
        select(table.c.name, table.c.pool, table.c.holder, table.c.reason).where(*where)
    ).all()
    if not rows:
        return []
    names = [row.name for row in rows]
    update = table.update().where(table.c.name.in_(names))
    update = update.values(since=now, version=table.c.version + 1, **values)
    StateColumn(table.c.state, MACHINE_MOVES).move(conn, ", ".join(names), to, update, rows=len(rows))
    history = [
        {"pool": pool, "machine": name, "at": now, "state": to}
        | {"holder": values.get("holder", holder), "reason": values.get("reason", reason)}
        for name, pool, holder, reason in rows
    ]
    conn.execute(tables.events.insert(), history)
    return names


def change(conn: Connection, *where: ColumnElement[bool], **values: Any) -> None:
    """Change anything but the state."""
    conn.execute(table.update().where(*where).values(version=table.c.version + 1, **values))


def soil(conn: Connection, now: float, pool: Pool, *where: ColumnElement[bool], **values: Any) -> list[str]:
    """Hand machines over to cleaning."""
    # A late release must not put off the time on which promises rest.
    until = case((table.c.until < now + pool.clean_timeout, table.c.until), else_=now + pool.clean_timeout)
    values = {"due": now, "until": until, **values}
    return move(conn, now, MachineState.DIRTY, *where, **values)


def drain(conn: Connection, now: float, machine: Machine, reason: str) -> None:
    """Give the machine no more work. What it is doing goes on, and then it is offline."""
    named = table.c.name == machine.name
    if machine.state is MachineState.FREE:
        move(conn, now, MachineState.OFFLINE, named, leaving=Leaving.DRAIN, reason=reason)
    elif machine.leaving is None:
        change(conn, named, leaving=Leaving.DRAIN, reason=machine.reason if machine.fault else reason)


def put_back(conn: Connection, now: float, pool: Pool, machine: Machine) -> None:
    """Undo a drain or a quarantine. The machine is free only once it has been cleaned."""
    named = table.c.name == machine.name
    if machine.state in OUT_OF_SERVICE:
        leaving = Leaving.REMOVE if machine.leaving is Leaving.REMOVE else None
        soil(conn, now, pool, named, leaving=leaving, fault=None, reason="", trusted_since=now)
    elif machine.leaving is Leaving.DRAIN:
        change(conn, named, leaving=None, reason=machine.reason if machine.fault else "")
