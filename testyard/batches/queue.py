"""The batches that wait for machines, as people see them."""

from dataclasses import dataclass

from sqlalchemy import select

from machine_pool import reservations
from machine_pool.admission import Reason
from machine_pool.states import ReservationState
from testyard.batches.tables import batches
from testyard.core.actor import Actor
from testyard.core.paging import check_limit
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard.machines.overview import chosen_pools

_queue = reservations.table.c


@dataclass(frozen=True)
class Waiting:
    batch_id: int
    title: str
    pool: str
    project: str
    machines: int
    priority: int
    first_wait: float
    reason: Reason
    message: str
    behind: list[int]
    expected_start: float | None
    promised_start: float | None
    earliest_start: float | None
    latest_start: float | None


def list_queue(yard: Yard, actor: Actor, pool: str | None = None, limit: int = 200) -> list[Waiting]:
    """The batches that have waited longest: why, behind what, and until when."""
    check_limit(limit)
    names = [each.name for each in chosen_pools(yard, pool)]
    query = (
        select(reservations.table, batches.c.title)
        .outerjoin(batches, batches.c.id == _queue.id)
        .where(_queue.pool.in_(names), _queue.state == ReservationState.WAITING, actor.sees(_queue.project))
    )
    with yard.store.read() as conn:
        rows = conn.execute(query.order_by(_queue.first_wait, _queue.id).limit(limit)).all()
    waits = {
        id: wait for name in {row.pool for row in rows} for id, wait in reserving.waits(yard, name).items()
    }
    return [
        Waiting(
            batch_id=row.id,
            title=row.title or "",
            pool=row.pool,
            project=row.project,
            machines=sum(need["count"] for need in row.needs),
            priority=row.priority,
            first_wait=row.first_wait,
            reason=wait.reason,
            message=wait.message + (f" (its last try failed: {row.note})" if row.note else ""),
            behind=[int(owner) for owner in wait.behind if owner.isdigit()],
            expected_start=wait.expected_start,
            promised_start=wait.promised_start,
            earliest_start=wait.earliest_start,
            latest_start=wait.latest_start,
        )
        for row in rows
        if (wait := waits.get(row.id))
    ]
