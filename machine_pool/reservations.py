"""A batch's reservation, from its request to its release. Its id is the batch's.

Phase one (`scheduling`) records who owns what. Phase two happens on the machines, outside any
transaction, and ends in `confirm` or `roll_back`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, select

from machine_pool import machines, pools, tables
from machine_pool.admission import Need
from machine_pool.errors import Unknown
from machine_pool.pools import Pool
from machine_pool.resources import give_back, give_back_if_done
from machine_pool.states import OWNED, RESERVATION_MOVES, Fault, MachineState, ReservationState
from testyard_base.sql import StateColumn, insert_if_new

table = tables.reservations


class ReservedMachine(NamedTuple):
    """A machine as one reservation has it."""

    name: str
    address: str
    boot_id: str = ""


@dataclass(frozen=True)
class Reservation:
    id: int
    pool: str
    project: str
    state: ReservationState
    needs: tuple[Need, ...]
    time_limit: float
    priority: int
    history_keys: list[str]
    avoid: list[str]
    first_wait: float
    promised_start: float | None
    note: str
    token: int | None
    roles: dict[str, list[ReservedMachine]]
    granted_at: float | None
    work_until: float | None
    """The batch must release its machines by then, to leave time for cleaning."""
    release_by: float | None
    ran_until: float | None
    resources: dict[str, int] | None

    @property
    def machines(self) -> list[ReservedMachine]:
        return [machine for role in self.roles.values() for machine in role]


def request(
    conn: Connection,
    now: float,
    pool: Pool,
    id: int,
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
    """Join the queue; asking again changes nothing. This is the only place that writes `first_wait`."""
    row = {
        "id": id,
        "pool": pool.name,
        "project": project,
        "state": ReservationState.WAITING,
        "needs": [asdict(need) | {"labels": sorted(need.labels)} for need in needs],
        "time_limit": pool.acquire_timeout + limit + pool.clean_timeout,
        "priority": priority,
        "history_keys": list(keys),
        "avoid": list(avoid),
        "resources": resources or None,
        "first_wait": now if first_wait is None else first_wait,
    }
    conn.execute(insert_if_new(table), row)


def find(conn: Connection, *where: ColumnElement[bool]) -> list[Reservation]:
    rows = conn.execute(select(table).where(*where).order_by(table.c.id)).mappings()
    return [_reservation(row) for row in rows]


def get(conn: Connection, id: int) -> Reservation:
    if not (found := find(conn, table.c.id == id)):
        raise Unknown(f"Batch {id} has not asked for machines; `testyard pool queue` shows those that have.")
    return found[0]


def locked(conn: Connection, id: int) -> Reservation:
    """The reservation as it is once its pool is locked."""
    pools.lock(conn, get(conn, id).pool)
    return get(conn, id)


def needs_of(stored: list[dict[str, Any]]) -> tuple[Need, ...]:
    return tuple(Need(n["role"], n["count"], frozenset(n["labels"]), n["cpus"]) for n in stored)


def _reservation(row: RowMapping) -> Reservation:
    needs = needs_of(row["needs"])
    # MySQL sorts the keys of a JSON object, and roles start in the order of the needs.
    roles = {
        n.role: [ReservedMachine(*machine) for machine in row["roles"][n.role]] for n in needs if row["roles"]
    }
    return Reservation(**{**row, "state": ReservationState(row["state"]), "needs": needs, "roles": roles})


def move(conn: Connection, id: int, to: ReservationState, **values: Any) -> None:
    move_each(conn, to, {id: values})


def move_each(conn: Connection, to: ReservationState, values: Mapping[int, Mapping[str, Any]]) -> None:
    """Move reservations, all or none, each with its own values for the same columns."""
    update = table.update().where(table.c.id == bindparam("moved"))
    rows = [{"moved": id, "promised_start": None, **each} for id, each in values.items()]
    subject = f"the reservation of batch {', '.join(map(str, values))}"
    StateColumn(table.c.state, RESERVATION_MOVES).move(
        conn, subject, to, update, rows=len(rows), parameters=rows
    )


def is_waiting(id: ColumnElement[int]) -> ColumnElement[bool]:
    return select(table.c.id).where(table.c.id == id, table.c.state == ReservationState.WAITING).exists()


def owned_by(id: int) -> ColumnElement[bool]:
    return (machines.table.c.holder == id) & machines.table.c.state.in_(OWNED)


def confirm(conn: Connection, now: float, granted: Reservation, ready: Mapping[str, ReservedMachine]) -> bool:
    """Every machine answered. False if the grant has been withdrawn meanwhile."""
    present = locked(conn, granted.id)
    if present.token != granted.token or present.state is not ReservationState.ACQUIRING:
        return present.token == granted.token and present.state is ReservationState.ACTIVE
    roles = {role: [ready[machine.name] for machine in given] for role, given in granted.roles.items()}
    move(conn, granted.id, ReservationState.ACTIVE, roles=roles, note="")
    machines.move(conn, now, MachineState.BUSY, owned_by(granted.id))
    return True


def roll_back(
    conn: Connection, now: float, pool: Pool, granted: Reservation, why: str, faulty: Mapping[str, str]
) -> None:
    """Give every machine back and wait again, in the same place. `faulty` has a reason by machine."""
    present = locked(conn, granted.id)
    if present.token != granted.token or present.state is not ReservationState.ACQUIRING:
        return
    for name, reason in faulty.items():
        one = owned_by(granted.id) & (machines.table.c.name == name)
        if pool.provider:  # The next loan may be another machine, so only rest before asking again.
            retry = now + pool.provider.retry_after
            machines.soil(conn, now, pool, one, reason=reason, due=retry, until=retry + pool.clean_timeout)
        else:
            sick = {"fault": Fault.PROBE, "reason": reason, "due": now + pool.health.every}
            machines.move(conn, now, MachineState.QUARANTINED, one, **sick)
    machines.soil(conn, now, pool, owned_by(granted.id))
    give_back(conn, granted.id)
    ungranted = dict.fromkeys(("token", "granted_at", "work_until", "release_by"))
    move(conn, granted.id, ReservationState.WAITING, note=why, roles={}, **ungranted)


def machine_names(conn: Connection, ids: Sequence[int]) -> dict[int, list[str]]:
    rows = conn.execute(select(table.c.id, table.c.roles).where(table.c.id.in_(ids)))
    return {id: [name for role in roles.values() for name, *_ in role] for id, roles in rows}


def stalled(conn: Connection, now: float, pool: Pool) -> list[Reservation]:
    """Grants that nobody has confirmed in time, as after a crash."""
    acquiring = (table.c.pool == pool.name) & (table.c.state == ReservationState.ACQUIRING)
    return find(conn, acquiring, table.c.granted_at < now - pool.acquire_timeout)


def let_go(conn: Connection, now: float, pool: Pool, id: int) -> None:
    """End the reservation. Machines with a fault go to quarantine as they are, and the rest to cleaning."""
    move(conn, id, ReservationState.RELEASED)
    faulty = machines.table.c.fault.is_not(None)
    machines.move(conn, now, MachineState.QUARANTINED, owned_by(id), faulty, due=now + pool.health.rest)
    machines.soil(conn, now, pool, owned_by(id))
    give_back_if_done(conn, id)
