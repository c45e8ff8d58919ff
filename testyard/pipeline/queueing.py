"""The steps before a batch has machines. Each returns whether it moved the batch."""

from functools import cache

from sqlalchemy import ColumnElement, Connection, exists

from machine_pool.states import ReservationState
from machine_pool.tables import reservations
from testyard.batches.batch import load_batch
from testyard.batches.creation import digest
from testyard.batches.requirements import needs_of, time_limit
from testyard.batches.states import LIVE, Outcome, State, Step
from testyard.batches.tables import batches
from testyard.core.store import clock
from testyard.machines import acquiring, reserving
from testyard.pipeline.lease import Lease
from testyard.pipeline.settle import finish


@cache  # aliasing so wide a table costs more than running the query
def is_queued() -> ColumnElement[bool]:
    """True for a batch that can only wait, for its build or its turn, so that it need not be leased."""
    builds = batches.alias()
    building = exists().where(builds.c.id == batches.c.build_id, builds.c.state.in_(LIVE))
    in_line = exists().where(
        reservations.c.id == batches.c.id, reservations.c.state == ReservationState.WAITING
    )
    waits = ((batches.c.step == Step.BUILD) & building) | ((batches.c.step == Step.ADMIT) & in_line)
    return waits & batches.c.cancelled_by.is_(None)


def join_queue(lease: Lease) -> bool:
    """Asks for machines, but only once the build has passed: no machine is held while it runs."""
    yard = lease.yard
    with yard.store.write() as conn:
        lease.change(conn, reason="")  # reads the batch again: its build may have been replaced by a retry
        batch = lease.batch
        build = load_batch(conn, batch.build_id) if batch.build_id else None
        if build and (not build.ended or build.retried_by):
            return False
        if build and build.state is State.CANCELLED:
            finish(lease, conn, State.CANCELLED, reason=f"its build, batch {build.id}, was cancelled")
        elif build and build.outcome is not Outcome.PASSED:
            outcome = build.outcome if build.outcome is Outcome.INFRASTRUCTURE_ERROR else Outcome.BUILD_FAILED
            finish(lease, conn, State.DONE, outcome=outcome, reason=f"in batch {build.id}, {build.reason}")
        else:
            _request(lease, conn)
            lease.move(conn, Step.ADMIT)
    return True


def _request(lease: Lease, conn: Connection) -> None:
    yard, batch = lease.yard, lease.batch
    kind = "build" if batch.is_build else "some" if lease.row["test_list_id"] and batch.shards == 1 else "all"
    history = digest(batch.project, batch.suite, kind)[:16]
    cell = f"{history}/{lease.row['configuration']}"
    reserving.request(
        *(yard, conn, batch.id, lease.suite.pool, batch.project, needs_of(lease.roles)),
        limit=time_limit(yard.settings, lease.suite),
        priority=batch.priority,
        keys=(f"{cell}/{batch.shard}", cell, history),
        first_wait=batch.first_wait,
        avoid=lease.progress.get("avoid", ()),
    )


def await_turn(lease: Lease) -> bool:
    with lease.yard.store.write() as conn:
        reservation = reserving.reservation(conn, lease.batch.id)
        assert reservation
        if reservation.state is ReservationState.WAITING:
            return False
        if reservation.state is ReservationState.REFUSED:
            finish(lease, conn, State.DONE, outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reservation.note)
        else:
            lease.move(conn, Step.ACQUIRE, State.ACQUIRING)
    return True


def acquire(lease: Lease) -> bool:
    acquired = acquiring.acquire(lease.yard, lease.batch.id)
    with lease.yard.store.write() as conn:
        if acquired:
            lease.move(conn, Step.LAUNCH, State.RUNNING, started_at=clock(conn))
        else:
            lease.move(conn, Step.ADMIT, State.WAITING)
    return True
