"""Claims the granted machines. If one is unfit, the batch gives all back and waits again."""

from testyard.batches.states import State, Step
from testyard.core.store import clock
from testyard.machines import acquiring
from testyard.pipeline.lease import Lease


def acquire(lease: Lease) -> bool:
    acquired = acquiring.acquire(lease.yard, lease.batch.id)
    with lease.yard.store.write() as conn:
        if acquired:
            lease.move(conn, Step.LAUNCH, State.RUNNING, started_at=clock(conn))
        else:
            lease.move(conn, Step.ADMIT, State.WAITING)
    return True
