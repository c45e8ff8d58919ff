"""The end of a batch's use of its machines: to a hold, to quarantine or to cleaning."""

from collections.abc import Collection

from sqlalchemy import Connection

from machine_pool import health, holds, machines, past_runs, reservations
from machine_pool.health import Result
from machine_pool.holds import Hold
from machine_pool.pools import Pool
from machine_pool.reservations import owned_by
from machine_pool.states import Fault, HoldState, ReservationState


def release(
    conn: Connection,
    now: float,
    pool: Pool,
    id: int,
    *,
    result: Result | None = None,
    unarchived: Collection[str] = (),
) -> Hold | None:
    """Withdraw a request, or give up its machines. Return the hold that this began or refused, if any.

    Machines in `unarchived` still have the only copy of some evidence, so they are never cleaned unasked.
    Releasing twice changes nothing.
    """
    reservation, hold = reservations.locked(conn, id), holds.of(conn, id)
    if reservation.state in (ReservationState.HELD, ReservationState.RELEASED):
        return None
    wanted = hold is not None and hold.state is HoldState.PENDING
    if reservation.state is not ReservationState.ACTIVE:
        if wanted:
            holds.end(conn, now, pool, id, "the batch never ran")
        if reservation.state is not ReservationState.REFUSED:
            reservations.let_go(conn, now, pool, id)
        return None
    kept = {"fault": Fault.EVIDENCE, "reason": f"the files of batch {id} could not be archived"}
    machines.change(conn, owned_by(id), machines.table.c.name.in_(unarchived), **kept)
    if result:
        past_runs.record(conn, now, reservation)
        health.record(conn, now, pool, id, (machine.name for machine in reservation.machines), result)
    settled = holds.begin(conn, now, pool, reservation) if wanted else None
    if settled is None or settled.state is HoldState.REFUSED:
        reservations.let_go(conn, now, pool, id)
    return settled
