"""Which machines a pool has. Changing the list never disturbs a machine that is in use."""

import ipaddress
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from sqlalchemy import Connection

from machine_pool import machines, tables
from machine_pool.errors import Refused
from machine_pool.machines import Machine, table
from machine_pool.pools import LOCAL
from machine_pool.states import Fault, Leaving, MachineState

NAME = re.compile(r"[^\W_][\w.-]{0,99}")
ADDRESS = re.compile(r"(?:\w[\w.-]*@)?(?:\w[\w.-]*|\[[\w:.%]+\])(?::(\d{1,5}))?", re.ASCII)
MAX_CPUS = 1_000_000

HEADINGS = {
    "name": ("machine", "machine name", "node", "server"),
    "address": ("host", "hostname", "ip", "ip address", "fqdn"),
    "labels": ("label", "tags"),
    "cpus": ("cpu", "cores", "vcpus", "cpu count"),
    "user": ("username", "login", "ssh user"),
    "port": ("ssh port",),
}


@dataclass(frozen=True)
class Entry:
    """A machine as an inventory lists it. The address is `[user@]host[:port]`, or `local`."""

    name: str
    address: str
    labels: tuple[str, ...] = ()
    cpus: int = 1

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ValueError(f"the name {self.name!r} should be up to 100 letters, digits, '.', '_' and '-'")
        check_address(self.address)
        if not 1 <= self.cpus <= MAX_CPUS:
            raise ValueError(f"cpus should be from 1 to {MAX_CPUS:,}, not {self.cpus}")

    @classmethod
    def written(
        cls,
        name: str,
        address: str,
        labels: Iterable[str],
        cpus: int,
        user: str = "",
        port: int | None = None,
    ) -> Entry:
        """From what a person wrote, where the name and the address stand in for each other."""
        if not (name or address):
            raise ValueError("it has neither a name nor an address")
        name, *labels = (unicodedata.normalize("NFC", text) for text in (name, *labels))
        host = address or name
        host = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
        words = {word for text in labels for word in re.split(r"[\s,;|]+", text) if word}
        for word in words:
            if hidden := next((char for char in word if not char.isprintable()), None):
                raise ValueError(
                    f"the label {word!r} has the hidden character U+{ord(hidden):04X}; type it anew"
                )
        place = f"{user}@" * bool(user) + host + f":{port}" * (port is not None)
        return cls(name or address.rpartition("@")[2].replace(":", "-"), place, tuple(sorted(words)), cpus)

    @classmethod
    def of(cls, machine: Machine) -> Entry:
        return cls(machine.name, machine.address, tuple(machine.labels), machine.cpus)


def check_address(address: str) -> str:
    match = ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[1] or 22) < 65536:
        raise ValueError(f"the address {address!r} should be a host name or IP address, or user@host:port")
    return address


def endpoint(address: str) -> str:
    """The host and port, however they are spelled. Another login does not make another machine."""
    match = ADDRESS.fullmatch(address)
    if not match or address.lower() == LOCAL:
        return address.lower()
    host = address[: match.start(1) - 1] if match[1] else address
    host = host.rpartition("@")[2].lower().strip("[]").removesuffix(".")
    with suppress(ValueError):
        host = str(ipaddress.ip_address(host))
    return f"{host}:{int(match[1] or 22)}"


class Roll:
    """Catches a machine that is listed twice, which would let two batches share it."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._addresses: dict[str, str] = {}

    def add(self, entry: Entry) -> Entry:
        place = endpoint(entry.address)
        if entry.name.lower() in self._names:
            raise ValueError(f"{entry.name} is listed twice")
        if place != LOCAL and place in self._addresses:
            raise ValueError(f"{entry.name} has the same address as {self._addresses[place]}")
        self._names.add(entry.name.lower())
        self._addresses[place] = entry.name
        return entry


def read_csv(path: Path, pool: str) -> tuple[dict[str, list[Entry]], tuple[str, ...]]:
    """The sheet's machines by pool (`pool` where it names none), and the headings that mean nothing here."""
    from testyard_base.csv_sheets import TOTAL, Row, SheetError, read_sheet

    aliases = {heading: column for column, headings in HEADINGS.items() for heading in headings}
    # "Hostname, IP" is as common as "Name, Hostname", so the host name is a column of its own.
    sheet = read_sheet(path, [], [*HEADINGS, "hostname", "pool"], aliases | {"host": "hostname"})
    if not any(row.cells["name"] or row.cells["hostname"] or row.cells["address"] for row in sheet.rows):
        raise SheetError(f"{path}: no machines; the header must name a `name` or an `address` column")
    roll = Roll()

    listed = defaultdict(list)

    def add(row: Row) -> None:
        cells = row.cells
        if not cells["address"] and TOTAL.fullmatch(cells["name"] or cells["hostname"]):
            return
        name = cells["name"] or (cells["address"] and cells["hostname"])
        cpus = row.count("cpus", 1) if cells["cpus"] else 1
        port = row.count("port", 1) if cells["port"] else None
        address = cells["address"] or cells["hostname"]
        entry = Entry.written(name, address, [cells["labels"]], cpus, cells["user"], port)
        listed[cells["pool"] or pool].append(roll.add(entry))

    sheet.parse(add)
    return dict(listed), sheet.ignored


@dataclass(frozen=True)
class Diff:
    added: list[Entry]
    changed: dict[str, str]
    """By machine, such as `cpus 8 -> 16`."""
    removed: list[str]
    unchanged: int


def compare(conn: Connection, pool: str, entries: Sequence[Entry], *, imported: bool, prune: bool) -> Diff:
    """What `apply` would do. With `prune`, unlisted machines go if they came from the same kind of source."""
    known = {machine.name: machine for machine in machines.find(conn)}
    added, changed = [], {}
    for entry in entries:
        if (machine := known.pop(entry.name, None)) is None:
            added.append(entry)
        elif machine.pool != pool:
            raise Refused(f"{entry.name} is in pool {machine.pool}; remove it there first.")
        elif difference := _difference(machine, entry, imported):
            if imported and not machine.imported:
                raise Refused(f"{entry.name} is declared in the configuration; change it there.")
            changed[entry.name] = difference
    others = [machine for machine in known.values() if machine.leaving is not Leaving.REMOVE]
    removed = [m.name for m in others if prune and m.pool == pool and m.imported == imported]
    _refuse_twins([*(Entry.of(m) for m in others if m.name not in removed), *entries])
    return Diff(added, changed, removed, len(entries) - len(added) - len(changed))


def _difference(machine: Machine, entry: Entry, imported: bool) -> str:
    pairs = ((f.name, getattr(Entry.of(machine), f.name), getattr(entry, f.name)) for f in fields(Entry))
    notes = [f"{name} {_shown(old)} -> {_shown(new)}" for name, old, new in pairs if old != new]
    if machine.leaving is Leaving.REMOVE:
        notes.append("no longer to be removed")
    if machine.imported and not imported:
        notes.append("now declared in the configuration")
    return "; ".join(notes)


def _shown(value: object) -> object:
    return (",".join(value) or "none") if isinstance(value, tuple) else value


def _refuse_twins(entries: Iterable[Entry]) -> None:
    roll = Roll()
    try:
        for entry in entries:
            roll.add(entry)
    except ValueError as error:
        raise Refused(f"{error}; list each machine once.") from None


def apply(
    conn: Connection, now: float, pool: str, entries: Sequence[Entry], *, imported: bool, prune: bool
) -> Diff:
    """Add, update and remove machines. The pool must be locked."""
    diff = compare(conn, pool, entries, imported=imported, prune=prune)
    if diff.added:
        fresh = {"pool": pool, "imported": imported, "state": MachineState.FREE}
        times = dict.fromkeys(("since", "due", "trusted_since"), now)
        conn.execute(table.insert(), [vars(entry) | fresh | times for entry in diff.added])
        event = {"pool": pool, "at": now, "state": MachineState.FREE, "reason": "added"}
        conn.execute(tables.events.insert(), [event | {"machine": entry.name} for entry in diff.added])
    for entry in entries:
        if entry.name in diff.changed:
            named = table.c.name == entry.name
            machines.change(conn, named, **vars(entry), imported=imported)
            machines.change(conn, named, table.c.leaving == Leaving.REMOVE, leaving=None)
    remove(conn, diff.removed)
    return diff


def remove(conn: Connection, names: Sequence[str]) -> None:
    """Forget idle machines now, and the others once they have been cleaned."""
    named = table.c.name.in_(names)
    idle = table.c.state.in_((MachineState.FREE, MachineState.OFFLINE, MachineState.QUARANTINED))
    conn.execute(table.delete().where(named, idle, table.c.fault.is_distinct_from(Fault.EVIDENCE)))
    machines.change(conn, named, leaving=Leaving.REMOVE)


def arriving(pool: str, entries: Sequence[Entry], leaving: Sequence[Machine]) -> set[str]:
    """The entries that cannot join yet, because they are still leaving under another pool or name."""
    return {
        entry.name
        for machine in leaving
        for entry in entries
        if (machine.pool, machine.name) != (pool, entry.name)
        and (machine.name == entry.name or endpoint(machine.address) == endpoint(entry.address) != LOCAL)
    }


def entries_of(conn: Connection, pool: str) -> dict[bool, list[Entry]]:
    """The machines that the pool has or may get back, by whether they were imported."""
    listed = defaultdict(list)
    for machine in machines.find(conn, table.c.pool == pool):
        if machine.leaving is not Leaving.REMOVE:
            listed[machine.imported].append(Entry.of(machine))
    return listed
