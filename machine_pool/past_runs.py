"""What forecasts are made from: a pool's latest runs, and the latest few of each kind however old."""

from collections.abc import Collection
from itertools import batched

from sqlalchemy import Connection, select

from machine_pool import reservations
from machine_pool.admission import History, PastReservation
from machine_pool.admission.durations import RUNS_PER_KEY, RUNS_PER_POOL
from machine_pool.reservations import Reservation
from machine_pool.tables import run_durations

_runs = reservations.table.c


def record(conn: Connection, now: float, reservation: Reservation) -> None:
    """Call it with the pool locked."""
    conn.execute(reservations.table.update().where(_runs.id == reservation.id).values(ran_until=now))
    known = _durations(conn, reservation.pool, reservation.history_keys)
    for key in set(reservation.history_keys):
        durations = [now - (reservation.granted_at or now), *known.get(key, ())][:RUNS_PER_KEY]
        row = {"pool": reservation.pool, "history_key": key}
        write = (
            run_durations.update().filter_by(**row) if key in known else run_durations.insert().values(row)
        )
        conn.execute(write.values(durations=durations))


def history(conn: Connection, pool: str, keys: Collection[str]) -> History:
    rows = conn.execute(
        select(_runs.history_keys, _runs.time_limit, _runs.ran_until - _runs.granted_at, _runs.needs)
        .where(_runs.pool == pool, _runs.ran_until.is_not(None))
        .order_by(_runs.ran_until.desc())
        .limit(RUNS_PER_POOL)
    ).all()
    found = History(
        PastReservation(tuple(names), limit, ran, sum(need["count"] for need in needs))
        for names, limit, ran, needs in reversed(rows)
    )
    for key, durations in _durations(conn, pool, keys).items():
        found.remember(key, durations)
    return found


def _durations(conn: Connection, pool: str, keys: Collection[str]) -> dict[str, list[float]]:
    query = select(run_durations.c.history_key, run_durations.c.durations).filter_by(pool=pool)
    return {
        key: durations
        for some in batched(keys, 5000, strict=False)
        for key, durations in conn.execute(query.where(run_durations.c.history_key.in_(some)))
    }
