"""Ends the batch, retries it if its machines were at fault, and preserves or releases them."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection

from machine_pool.health import Result
from testyard.batches.batch import Batch
from testyard.batches.cancel import ask_to_cancel
from testyard.batches.creation import add_retry
from testyard.batches.queries import counting_batches
from testyard.batches.repetitions import has_failed
from testyard.batches.states import Origin, Outcome, State, Step
from testyard.batches.tables import batches
from testyard.core.actor import SYSTEM
from testyard.core.links import link
from testyard.core.yard import Yard
from testyard.machines import reserving
from testyard.notifications.notices import announce
from testyard.outbox.events import Key
from testyard.pipeline.lease import Lease
from testyard_base.errors import BadInput

RELEASED_EARLY = "the loan was released before it began"

# A suite that preserves would otherwise fill the pool with each step of a bisection, and each push.
_WATCHED_BY_PEOPLE = (Origin.MANUAL, Origin.PLAN, Origin.RERUN)
_ANNOUNCED = (
    "id",
    "submission_id",
    "suite",
    "title",
    "state",
    "outcome",
    "reason",
    "counts",
    "branch",
    "commit",
    "retried_by",
)


def settle(lease: Lease) -> bool:
    batch, suite = lease.batch, lease.suite
    passed, broken = batch.outcome is Outcome.PASSED, batch.outcome is Outcome.INFRASTRUCTURE_ERROR
    wanted = suite.preserve == "always" or (suite.preserve == "on_failure" and not passed)
    wanted = wanted and not broken and batch.origin in _WATCHED_BY_PEOPLE
    caught = batch.origin is Origin.REPEAT and has_failed(batch)
    if not batch.is_loan:
        _save_probes_before_a_hold(lease, wanted or caught)
    with lease.yard.store.write() as conn:
        lease.change(conn, version=batches.c.version + 1)  # locks the row, and shows a late cancellation
        if lease.batch.cancelled_by:
            return True
        if batch.is_loan and not reserving.hold_is_pending(conn, batch.id):
            finish(lease, conn, State.CANCELLED, outcome=None, reason=RELEASED_EARLY)
            return True
        if wanted:
            reason = f"{batch.reason or 'it passed'}, and its suite says `preserve: {suite.preserve}`"
            reserving.preserve(conn, batch.id, reason, owner=batch.owner)
        if caught:
            _keep_the_catch(lease, conn)
        retry = None
        if broken and not lease.ending.final and lease.progress.tries < suite.retries:
            retry = add_retry(conn, lease.row, lease.ending.suspects)
        # A broken run says nothing of how long the suite takes, and the health check judges its machines.
        # Nor is a machine sick for catching a flake that others missed.
        result = (
            None if broken or caught or batch.is_loan else Result(passed, batch.suite, batch.commit or "")
        )
        finish(lease, conn, State.DONE, result, retried_by=retry)
    return True


def _keep_the_catch(lease: Lease, conn: Connection) -> None:
    """Preserves the machines of the first repetition that fails, and calls off the rest if asked to."""
    batch = lease.batch
    others = [each for each in counting_batches(conn, batch.submission_id) if each.id != batch.id]
    if lease.suite.preserve != "never" and not any(each.ended and has_failed(each) for each in others):
        reserving.preserve(
            conn, batch.id, f"a repeated run failed here: {batch.reason}", owner=batch.submitted_by
        )
    if lease.progress.until_failure:
        for each in others:
            if each.outcome is None:  # one that has its answer still counts
                ask_to_cancel(conn, SYSTEM, each.id, f"batch {batch.id} has caught the failure")


def _save_probes_before_a_hold(lease: Lease, wanted: bool) -> None:
    """A hold can be shortened or refused, and the probes' output is then all that is left of the machines."""
    with lease.yard.store.read() as conn:
        if not (wanted or reserving.hold_is_pending(conn, lease.batch.id)):
            return
    from testyard.diagnoses.probes import save_probes

    with suppress(OSError, BadInput):  # no reason to keep the machines from their hold
        save_probes(lease.yard, lease.batch.id)


def finish(lease: Lease, conn: Connection, state: State, result: Result | None = None, **values: Any) -> None:
    """Ends the batch and lets go of its machines, or of its place in the queue, in one transaction."""
    yard = lease.yard
    lease.move(conn, Step.CLEAN, state, **values)
    batch = lease.batch
    if batch.is_loan and (state is State.CANCELLED or batch.outcome is Outcome.INFRASTRUCTURE_ERROR):
        reserving.call_off_loan(yard, conn, batch.id, batch.reason)
    reserving.release(yard, conn, batch.id, result=result, unarchived=lease.progress.unarchived)
    announce_end(yard, conn, batch)


def announce_end(yard: Yard, conn: Connection, batch: Batch) -> None:
    news = {name: value for name, value in asdict(batch).items() if name in _ANNOUNCED}
    key = Key("batch", batch.id, 1, "batch.finished")
    announce(yard, conn, key, batch.project, {**news, "link": link(yard.settings, "batch", batch.id)})
