"""Asks for machines, but only once the batch's build has passed: no machine is held while it runs."""

from sqlalchemy import Connection

from machine_pool import holds
from testyard.batches.batch import load_batch
from testyard.batches.creation import digest
from testyard.batches.requirements import needs_of, time_limit
from testyard.batches.states import Outcome, State, Step
from testyard.machines import reserving
from testyard.pipeline.lease import Lease
from testyard.pipeline.steps.settle import finish


def await_build(lease: Lease) -> bool:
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
    yard, batch, loan = lease.yard, lease.batch, lease.progress.loan
    kind = "build" if batch.is_build else "some" if lease.row["test_list_id"] and batch.shards == 1 else "all"
    history = digest(batch.project, batch.suite, kind)[:16]
    cell = f"{history}/{lease.row['configuration']}"
    reserving.request(
        *(yard, conn, batch.id, lease.suite.pool, batch.project, needs_of(lease.roles)),
        limit=time_limit(yard.settings, lease.suite, loan.seconds if loan else None),
        priority=batch.priority,
        keys=() if loan else (f"{cell}/{batch.shard}", cell, history),
        first_wait=batch.first_wait,
        avoid=lease.progress.avoid,
        resources=lease.suite.resources,
    )
    if loan:
        holds.ask_as_loan(conn, batch.id, batch.submitted_by, loan.reason, loan.seconds)
