"""Preserving a batch's machines for people to look at.

A hold can be asked for at any time, and begins when its batch ends. A person's takes its share of the
pool's cap at once. Its length is settled only when it begins, against the promises to waiting batches.

A loan is a hold whose length was part of its batch's time limit. It has waited for its turn, so it takes
no share of the cap, and no promise can rest on its ending early.
"""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, func, select

from machine_pool import admission, machines, reservations, resources, scheduling, tables
from machine_pool.errors import Refused, Unknown
from machine_pool.pools import HoldRules, Pool
from machine_pool.reservations import Reservation, owned_by
from machine_pool.states import PEOPLE, Asker, HoldState, MachineState, ReservationState
from testyard_base.sql import insert_if_new

table = tables.holds

LIVE = (HoldState.PENDING, HoldState.ACTIVE)
WORTH_HAVING = 300.0
"""An automatic hold that a promise would cut below this many seconds is refused."""


@dataclass(frozen=True)
class Hold:
    id: int
    pool: str
    project: str
    state: HoldState
    asker: Asker
    owner: str
    reason: str
    cluster: str | None
    length: float | None
    expires_at: float | None
    remind_at: float | None
    limited_by: int | None
    note: str
    """Why it was shortened, refused or ended."""
    extensions: int
    version: int


def from_row(row: RowMapping) -> Hold:
    return Hold(**{**row, "state": HoldState(row["state"]), "asker": Asker(row["asker"])})


def find(conn: Connection, *where: ColumnElement[bool]) -> list[Hold]:
    return [
        from_row(row) for row in conn.execute(select(table).where(*where).order_by(table.c.id)).mappings()
    ]


def of(conn: Connection, id: int) -> Hold | None:
    return next(iter(find(conn, table.c.id == id)), None)


def get(conn: Connection, id: int) -> Hold:
    if (hold := of(conn, id)) is None:
        raise Unknown(f"Batch {id} has no hold.")
    return hold


def _change(conn: Connection, id: int, **values: Any) -> Hold:
    conn.execute(table.update().where(table.c.id == id).values(version=table.c.version + 1, **values))
    return get(conn, id)


def next_working_noon(now: float, rules: HoldRules) -> float:
    """Noon of the next working day. Before anyone is at work, that is today's."""
    moment = datetime.fromtimestamp(now, rules.time_zone)
    days = (moment.date() + timedelta(ahead) for ahead in range(0 if moment.hour < 9 else 1, 8))
    day = next(day for day in days if day.weekday() in rules.working_days)
    return datetime.combine(day, time(12), rules.time_zone).timestamp()


def _check_length(length: float | None, rules: HoldRules) -> None:
    if length is not None and not 0 < length <= rules.longest:
        raise Refused(
            f"A hold or loan in this pool lasts from a moment up to {rules.longest / 3600:g} hours."
        )


def ask(
    conn: Connection, now: float, pool: Pool, id: int, owner: str, reason: str, length: float | None = None
) -> Hold:
    """A person's hold. It replaces an automatic one, and whatever anyone had decided before."""
    _check_length(length, pool.holds)
    reservation, earlier = reservations.locked(conn, id), of(conn, id)
    if reservation.state in (ReservationState.RELEASED, ReservationState.REFUSED):
        raise Refused(
            f"Batch {id} has given its machines back; rerun it and ask for the hold while it runs, "
            "or set `preserve: on_failure` in its suite."
        )
    if earlier and earlier.state in LIVE and earlier.asker is Asker.BORROWER:
        raise Refused(f"Batch {id} is a loan to {earlier.owner}; extend it once it has begun.")
    if earlier and earlier.state is HoldState.ACTIVE and earlier.asker is Asker.PERSON:
        raise Refused(f"{earlier.owner} already holds the machines of batch {id}; extend that hold.")
    if full := _over_cap(conn, pool, reservation, Asker.PERSON):
        raise Refused(f"Batch {id} cannot be preserved: {full}.")
    _insert(conn, reservation, Asker.PERSON, owner, reason, None)
    mine = {"asker": Asker.PERSON, "owner": owner, "reason": reason, "length": length, "note": ""}
    if reservation.state is not ReservationState.HELD:
        pending = _change(conn, id, state=HoldState.PENDING, limited_by=None, **mine)
        return foresee(conn, now, pool, pending) or pending
    standing = get(conn, id).expires_at or now
    wanted = now + length if length else max(standing, next_working_noon(now, pool.holds))
    until, rival = _allowed(conn, now, pool, reservation, wanted)
    _change(conn, id, **mine)
    return _set_expiry(conn, now, pool, id, max(until, min(standing, wanted)), rival)


def check_loan(pool: Pool, length: float) -> None:
    if not pool.holds.share:
        raise Refused(f"Pool {pool.name} allows no holds, so it lends no machines.")
    _check_length(length, pool.holds)


def ask_as_loan(conn: Connection, id: int, borrower: str, reason: str, length: float) -> None:
    """For a batch that has just joined the queue, with `length` in its time limit."""
    if _insert(conn, reservations.get(conn, id), Asker.BORROWER, borrower, reason, None):
        _change(conn, id, length=length)


def ask_automatically(
    conn: Connection, now: float, id: int, asker: Asker, owner: str, reason: str, cluster: str | None = None
) -> bool:
    """A hold for a diagnosis or a suite. False if a person has decided, or the cluster has had its hold."""
    reservation = reservations.locked(conn, id)
    if reservation.state in (ReservationState.HELD, ReservationState.RELEASED, ReservationState.REFUSED):
        return False
    if cluster is not None:
        # A hold that was released early still counts until its expiry: someone has seen enough.
        spent = table.c.state.not_in(LIVE) & (func.coalesce(table.c.expires_at, 0) <= now)
        conn.execute(table.update().where(table.c.cluster == cluster, spent).values(cluster=None))
    if asker is Asker.SUITE:  # It is allowed more than a diagnosis that asked first.
        first = (table.c.id == id) & (table.c.asker == Asker.AGENT) & (table.c.state == HoldState.PENDING)
        conn.execute(table.update().where(first).values(asker=asker))
    return _insert(conn, reservation, asker, owner, reason, cluster)


def _insert(
    conn: Connection, reservation: Reservation, asker: Asker, owner: str, reason: str, cluster: str | None
) -> bool:
    row = {"id": reservation.id, "pool": reservation.pool, "project": reservation.project, "cluster": cluster}
    asked = {"state": HoldState.PENDING, "asker": asker, "owner": owner, "reason": reason}
    return bool(conn.execute(insert_if_new(table), row | asked).rowcount)


def begin(conn: Connection, now: float, pool: Pool, reservation: Reservation) -> Hold:
    """Settle the pending hold of a batch that has ended. Unless it is refused, the machines are preserved."""
    hold = get(conn, reservation.id)
    confirmed = hold.asker in PEOPLE
    if not confirmed and (full := _over_cap(conn, pool, reservation, hold.asker)):
        return _change(conn, hold.id, state=HoldState.REFUSED, note=full)
    until, rival = _allowed(conn, now, pool, reservation, _wanted(now, pool, hold))
    if rival is not None and until <= now + (0 if confirmed else WORTH_HAVING):
        note = _promised_to(conn, hold.id, rival)
        return _change(conn, hold.id, state=HoldState.REFUSED, limited_by=rival, note=note)
    reservations.move(conn, hold.id, ReservationState.HELD)
    machines.move(conn, now, MachineState.PRESERVED, owned_by(hold.id))
    return _set_expiry(conn, now, pool, hold.id, until, rival)


def unwarned(conn: Connection, pool: Pool) -> list[Hold]:
    """The holds that people have been told they will get, with no word yet that they may be cut short."""
    return find(conn, _confirmed(pool), table.c.limited_by.is_(None))


def rival_of(conn: Connection, now: float, pool: Pool, hold: Hold) -> int | None:
    """The waiting batch whose promise would cut a pending hold short, were it to begin now."""
    reservation = reservations.get(conn, hold.id)
    if reservation.state is not ReservationState.ACTIVE:
        return None
    return _allowed(conn, now, pool, reservation, _wanted(now, pool, hold))[1]


def foresee(conn: Connection, now: float, pool: Pool, hold: Hold) -> Hold | None:
    """Note on a pending hold that it must give way to a promise. None if it need not."""
    if (rival := rival_of(conn, now, pool, hold)) is None:
        return None
    note = f"it may be cut short, since {_promised_to(conn, hold.id, rival)}"
    return _change(conn, hold.id, limited_by=rival, note=note)


def _confirmed(pool: Pool) -> ColumnElement[bool]:
    pending = (table.c.pool == pool.name) & (table.c.state == HoldState.PENDING)
    return pending & (table.c.asker == Asker.PERSON)


def _wanted(now: float, pool: Pool, hold: Hold) -> float:
    return now + hold.length if hold.length else next_working_noon(now, pool.holds)


def extend(conn: Connection, now: float, pool: Pool, id: int, length: float | None = None) -> Hold:
    """Add `length` seconds, or go on to the following working day's noon."""
    _check_length(length, pool.holds)
    reservation, hold = reservations.locked(conn, id), get(conn, id)
    if hold.state is not HoldState.ACTIVE or hold.expires_at is None:
        raise Refused(f"The hold of batch {id} is {hold.state}, and only an active one can be extended.")
    if hold.extensions >= pool.holds.extensions:
        raise Refused(f"The hold of batch {id} has had the {pool.holds.extensions} extensions allowed.")
    wanted = hold.expires_at + length if length else next_working_noon(hold.expires_at, pool.holds)
    until, rival = _allowed(conn, now, pool, reservation, wanted)
    if until < min(wanted, hold.expires_at + WORTH_HAVING):
        why = _promised_to(conn, id, rival) if rival else "it is already as long as the pool allows"
        raise Refused(f"The hold of batch {id} cannot be extended: {why}.")
    _change(conn, id, extensions=hold.extensions + 1)
    return _set_expiry(conn, now, pool, id, until, rival)


def end(conn: Connection, now: float, pool: Pool, id: int, note: str) -> Hold:
    """End a hold, and let its machines be cleaned if it had begun. A loan that waits leaves the queue."""
    state = reservations.locked(conn, id).state
    unwanted = state is ReservationState.WAITING and get(conn, id).asker is Asker.BORROWER
    if state is ReservationState.HELD or unwanted:
        reservations.let_go(conn, now, pool, id)
    return _change(conn, id, state=HoldState.ENDED, note=note, remind_at=None)


def decline(conn: Connection, now: float, pool: Pool, id: int, person: str) -> Hold:
    """A person releases the machines. Said before the batch ends, it also rules out an automatic hold."""
    reservation = reservations.locked(conn, id)
    if reservation.state in (ReservationState.RELEASED, ReservationState.REFUSED):
        raise Refused(f"Batch {id} has already given its machines back.")
    _insert(conn, reservation, Asker.PERSON, person, "", None)
    done = "released" if reservation.state is ReservationState.HELD else "called off"
    return end(conn, now, pool, id, f"{done} by {person}")


def due(conn: Connection, now: float, pool: Pool) -> list[Hold]:
    """Active holds that have expired or need their reminder."""
    reached = (table.c.expires_at <= now) | (table.c.remind_at <= now)
    return find(conn, table.c.pool == pool.name, table.c.state == HoldState.ACTIVE, reached)


def mark_reminded(conn: Connection, id: int) -> None:
    conn.execute(table.update().where(table.c.id == id).values(remind_at=None))


def _allowed(
    conn: Connection, now: float, pool: Pool, reservation: Reservation, wanted: float
) -> tuple[float, int | None]:
    """The latest expiry up to `wanted`, and the batch whose promise makes it earlier."""
    wanted = min(wanted, now + pool.holds.longest)
    names = frozenset(machine.name for machine in reservation.machines)
    names |= {unit.name for unit in resources.units_of(conn, reservation.id)}
    limit = admission.hold_limit(scheduling.snapshot(conn, now, pool), names, reservation.project)
    until = limit.until - pool.clean_timeout
    return (wanted, None) if wanted <= until or limit.request is None else (until, int(limit.request))


def _set_expiry(conn: Connection, now: float, pool: Pool, id: int, until: float, rival: int | None) -> Hold:
    machines.change(conn, owned_by(id), until=until + pool.clean_timeout)
    remind_at = until - min(pool.holds.remind_before, (until - now) / 2)
    limit = {"limited_by": rival, "note": _promised_to(conn, id, rival) if rival else ""}
    return _change(conn, id, state=HoldState.ACTIVE, expires_at=until, remind_at=remind_at, **limit)


def _promised_to(conn: Connection, id: int, rival: int) -> str:
    return f"its machines{' or resources' * bool(resources.units_of(conn, id))} are promised to batch {rival}"


def _over_cap(conn: Connection, pool: Pool, reservation: Reservation, asker: Asker) -> str | None:
    """Holds take a share of the pool at most. A person or a suite may exceed it with the only hold."""
    if reservation.state is ReservationState.HELD:
        return None
    if not pool.holds.share:
        return f"pool {pool.name} allows no holds"
    listed = machines.find(conn, machines.table.c.pool == pool.name)
    cap = int(pool.holds.share * len(listed))
    lent = {
        hold.id for hold in find(conn, table.c.state == HoldState.ACTIVE, table.c.asker == Asker.BORROWER)
    }
    held = sum(machine.state is MachineState.PRESERVED and machine.holder not in lent for machine in listed)
    others = select(table.c.id).where(_confirmed(pool), table.c.id != reservation.id)
    held += sum(map(_width, reservations.find(conn, reservations.table.c.id.in_(others))))
    if held + _width(reservation) <= cap or (not held and asker is not Asker.AGENT):
        return None
    return f"pool {pool.name} lets holds keep {cap} of its machines, and they have or await {held}"


def _width(reservation: Reservation) -> int:
    return sum(need.count for need in reservation.needs)
