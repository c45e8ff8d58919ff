"""Waits until the pool grants the batch its machines, or refuses them."""

from machine_pool.states import ReservationState
from testyard.batches.states import Outcome, State, Step
from testyard.machines import reserving
from testyard.pipeline.lease import Lease
from testyard.pipeline.steps.settle import RELEASED_EARLY, finish


def admit(lease: Lease) -> bool:
    with lease.yard.store.write() as conn:
        reservation = reserving.reservation(conn, lease.batch.id)
        assert reservation
        if reservation.state is ReservationState.WAITING:
            return False
        if reservation.state is ReservationState.REFUSED:
            finish(lease, conn, State.DONE, outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reservation.note)
        elif reservation.state is ReservationState.RELEASED:
            finish(lease, conn, State.CANCELLED, reason=RELEASED_EARLY)
        else:
            lease.move(conn, Step.ACQUIRE, State.ACQUIRING)
    return True
