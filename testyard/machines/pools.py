"""The installation's pools: their rules from the configuration, and their machines in the store."""

import hashlib
import os
import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, select

from machine_pool import inventory, machines, pools, tables
from machine_pool.admission import Quota
from machine_pool.errors import Refused
from machine_pool.inventory import Entry, Roll
from machine_pool.pools import LOCAL, HealthRules, HoldRules, Pool, Provider, SshOptions
from machine_pool.states import Leaving
from testyard.core.fields import Section
from testyard.core.sections.pools import DAYS, MachineEntry, PoolSettings
from testyard.core.settings import Settings
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.errors import BadInput
from testyard_base.sandbox import Sandbox

LOCAL_MACHINES = 4
PROVIDER_TIMEOUT = 600


@dataclass(frozen=True)
class Declared:
    pool: Pool
    entries: list[Entry]
    resources: dict[str, int]
    digest: str
    read_at: float


_declared: WeakKeyDictionary[Yard, dict[str, Declared]] = WeakKeyDictionary()


def declared(yard: Yard) -> dict[str, Declared]:
    if yard not in _declared:
        written = {LOCAL: PoolSettings(), **yard.settings.pools}
        _declared[yard] = {name: _declare(yard.settings, name, each) for name, each in written.items()}
    return _declared[yard]


def pool_named(yard: Yard, name: str) -> Pool:
    """A pool that the configuration does not mention has the default rules."""
    found = declared(yard).get(name)
    return found.pool if found else _rules(yard.settings, name, PoolSettings())


def pool_names(yard: Yard, conn: Connection) -> list[str]:
    """The pools whose rules this process knows. One declared by another configuration is left alone."""
    imported = conn.scalars(select(tables.pools.c.name).where(tables.pools.c.declared.is_(None)))
    return sorted({*declared(yard), *imported})


def check_pool(yard: Yard, conn: Connection, name: str) -> Pool:
    if name not in (names := pool_names(yard, conn)):
        raise BadInput(f"pool: there is no pool named {name!r}; use one of {', '.join(names)}, or declare it")
    return pool_named(yard, name)


def all_pools(yard: Yard) -> list[Pool]:
    """Every known pool, with the store brought in line with the configuration."""
    with yard.store.read() as conn:
        names, outdated = pool_names(yard, conn), sorted(_outdated(yard, conn))
    if outdated:
        with yard.store.write() as conn:
            for name in outdated:
                pools.lock(conn, name)
            _store(yard, conn, outdated)
            names = pool_names(yard, conn)
    return [pool_named(yard, name) for name in names]


def _outdated(yard: Yard, conn: Connection) -> dict[str, tuple[list[Entry], str | None]]:
    """By pool, the machines that it should have and their digest, which is None once it is undeclared.

    The configuration that was read last wins, so that old and new workers do not undo each other.
    """
    stored = {row.name: row for row in conn.execute(select(tables.pools))}
    leaving = machines.find(conn, machines.table.c.leaving == Leaving.REMOVE)
    wanted: dict[str, tuple[list[Entry], str | None]] = {
        name: ([], None) for name, row in stored.items() if row.declared_in == _source(yard)
    }
    for name, each in declared(yard).items():
        late = inventory.arriving(name, each.entries, leaving)
        wanted[name] = [e for e in each.entries if e.name not in late], _digest(each.digest, sorted(late))
    read_at = declared(yard)[LOCAL].read_at
    return {
        name: (entries, digest)
        for name, (entries, digest) in wanted.items()
        if name not in stored or (stored[name].declared != digest and stored[name].declared_at <= read_at)
    }


def _store(yard: Yard, conn: Connection, locked: list[str]) -> None:
    """Machines leave before any arrive, so that one can move between pools."""
    for name in locked:
        if change := _outdated(yard, conn).get(name):
            staying = {entry.name for entry in change[0]}
            present = inventory.entries_of(conn, name)[False]
            inventory.remove(conn, [entry.name for entry in present if entry.name not in staying])
    for name in locked:
        if change := _outdated(yard, conn).get(name):
            entries, digest = change
            try:
                inventory.apply(conn, clock(conn), name, entries, imported=False, prune=False)
            except Refused as error:
                raise BadInput(f"{yard.settings.config}: pools.{name}: {error}") from None
            origin = {"declared_in": digest and _source(yard), "declared_at": declared(yard)[LOCAL].read_at}
            counts = declared(yard)[name].resources if digest else None
            row = tables.pools.update().where(tables.pools.c.name == name)
            conn.execute(row.values(declared=digest, resources=counts, **origin))


def _source(yard: Yard) -> str:
    return str(yard.settings.config.absolute()) if yard.settings.config else ""


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _declare(settings: Settings, name: str, written: PoolSettings) -> Declared:
    try:
        if not inventory.NAME.fullmatch(name):
            raise ValueError("a pool's name should be up to 100 letters, digits, '.', '_' and '-'")
        entries = _entries(name, written)
    except ValueError as error:
        raise BadInput(f"{settings.config}: pools.{name}: {error}") from None
    digest = _digest(entries, written.resources) if written.resources else _digest(entries)
    return Declared(_rules(settings, name, written), entries, written.resources, digest, time.time())


def _entries(name: str, written: PoolSettings) -> list[Entry]:
    count = (
        LOCAL_MACHINES if written.count is None and name == LOCAL and not written.machines else written.count
    )
    local = written.driver == "local" or (
        not written.driver and not written.provider and (count or name == LOCAL)
    )
    counted = [MachineEntry(name=f"{name}-{number + 1}") for number in range(count or 0)]
    cpus = written.cpus or (os.cpu_count() if local else None) or 1
    roll = Roll()
    return [
        roll.add(entry_of(machine, local=bool(local), labels=written.labels, cpus=cpus))
        for machine in (*counted, *written.machines)
    ]


def entry_of(machine: MachineEntry, *, local: bool = False, labels: list[str], cpus: int = 1) -> Entry:
    labels, cpus = [*labels, *machine.labels], cpus if machine.cpus is None else machine.cpus
    if local:
        return Entry.written(machine.name or machine.address, LOCAL, labels, cpus)
    return Entry.written(machine.name, machine.address, labels, cpus, machine.user, machine.port)


def _given(section: Section) -> dict[str, Any]:
    return {key: value for key, value in section if value is not None}


def _rules(settings: Settings, name: str, written: PoolSettings) -> Pool:
    ssh, holds = _given(written.ssh), {"time_zone": settings.notifications.time_zone, **_given(written.holds)}
    ssh |= {key: settings.path(ssh[key]) for key in ("key_file", "known_hosts", "config") if key in ssh}
    if "working_days" in holds:
        holds["working_days"] = frozenset(map(DAYS.index, holds["working_days"]))
    provider = Provider(**_given(written.provider), folder=settings.path(".")) if written.provider else None
    readable = [str(settings.path(path)) for path in written.sandbox.readable]
    return Pool(
        name,
        folder=settings.home / "machines",
        sandbox=Sandbox([str(settings.home)], readable, written.sandbox.network),
        ssh=SshOptions(**ssh),
        provider=provider,
        quotas={
            key: Quota(**{"borrow": written.borrow, **_given(each)}) for key, each in written.quotas.items()
        },
        holds=HoldRules(**holds),
        health=HealthRules(**_given(written.health)),
        reset=written.reset,
        acquire_timeout=written.acquire_timeout or (PROVIDER_TIMEOUT if provider else Pool.acquire_timeout),
        clean_timeout=written.clean_timeout or Pool.clean_timeout,
    )
