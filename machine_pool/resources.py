"""Counted things that a pool's batches share, such as devices and licences.

Each unit is reserved in the transaction that takes the machines, so nothing ever waits while it has part
of what it needs. It is kept until those machines are clean, since a process may use it until then.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, exists, select

from machine_pool import tables
from machine_pool.states import OWNED, UNCLEAN

table = tables.resource_units


@dataclass(frozen=True)
class Unit:
    resource: str
    number: int  # from 1

    @property
    def name(self) -> str:
        """As admission knows it. No machine's name has a `#`."""
        return f"{self.resource}#{self.number}"

    @classmethod
    def named(cls, name: str) -> Unit:
        resource, _, number = name.partition("#")
        return cls(resource, int(number))


def counts(conn: Connection, pool: str) -> dict[str, int]:
    """They are stored like machines, so that a worker with an older configuration refuses nothing."""
    return conn.scalar(select(tables.pools.c.resources).where(tables.pools.c.name == pool)) or {}


def holders(conn: Connection, pool: str) -> dict[Unit, int]:
    rows = conn.execute(select(table.c.resource, table.c.number, table.c.holder).where(table.c.pool == pool))
    return {Unit(resource, number): holder for resource, number, holder in rows}


def units_of(conn: Connection, holder: int) -> list[Unit]:
    mine = select(table.c.resource, table.c.number).where(table.c.holder == holder)
    return [Unit(*row) for row in conn.execute(mine.order_by(table.c.resource, table.c.number))]


def variables(units: Iterable[Unit]) -> dict[str, str]:
    """What tells a batch's commands which units are theirs."""
    numbers = defaultdict(list)
    for unit in units:
        numbers[unit.resource.upper().replace("-", "_")].append(str(unit.number))
    return {f"TESTYARD_RESOURCE_{name}": " ".join(each) for name, each in numbers.items()}


def in_service(declared: Mapping[str, int], until: Mapping[Unit, float]) -> dict[str, list[str]]:
    """The names of as many units as are declared, given when each one in use comes back.

    After a count is lowered, those in use longest fill it first, so that none is given out above it.
    """
    names = {}
    for resource, count in declared.items():
        used = sorted((unit for unit in until if unit.resource == resource), key=lambda unit: -until[unit])
        spare = (unit for number in range(count) if (unit := Unit(resource, number + 1)) not in until)
        names[resource] = [
            unit.name for unit in sorted([*used, *spare][:count], key=lambda unit: unit.number)
        ]
    return names


def take(conn: Connection, pool: str, names: Mapping[str, int]) -> None:
    """`names` has each unit's new holder. The table's key refuses a second one."""
    if names:
        rows = [vars(Unit.named(name)) | {"pool": pool, "holder": holder} for name, holder in names.items()]
        conn.execute(table.insert(), rows)


def give_back(conn: Connection, holder: int) -> None:
    if units_of(conn, holder):  # On MySQL, deleting nothing would lock a gap that other pools insert into.
        conn.execute(table.delete().where(table.c.holder == holder))


def give_back_if_done(conn: Connection, holder: int | None) -> None:
    """Once each of the holder's machines is clean, or out of service."""
    machine = tables.machines.c
    in_use = exists().where(machine.holder == holder, machine.state.in_(OWNED + UNCLEAN))
    if holder is not None and not conn.scalar(select(in_use)):
        give_back(conn, holder)
