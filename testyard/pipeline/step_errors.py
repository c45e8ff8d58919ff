"""What becomes of a batch whose step raises: it waits for a while, then ends as an infrastructure error."""

import logging

from machine_pool.errors import Failed, Unreachable
from testyard.batches.progress import Ending, StepErrors
from testyard.batches.states import Outcome, State, Step
from testyard.pipeline.ending import end
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines
from testyard.pipeline.steps.collect import leave_files
from testyard_base.errors import BadInput, Outage

log = logging.getLogger(__name__)

# A machine or host can come back, an archive can be emptied, and another process may read a secret.
_MAY_PASS = (Unreachable, OSError, BadInput, Outage)
_TRIES = 3


def endure(lease: Lease, error: Exception) -> bool:
    """Returns whether the batch has moved on."""
    batch, now = lease.batch, lease.yard.store.now()
    trouble = lease.progress.trouble or StepErrors(since=now, tries=0)
    if not trouble.tries:
        log.warning(
            "batch %d cannot %s: %s", batch.id, batch.step, error, exc_info=not isinstance(error, _MAY_PASS)
        )
    if batch.step.before(Step.LAUNCH) or not batch.step.before(Step.SETTLE):
        raise error  # these touch only the store, and a batch cannot end without them
    if _worth_waiting(lease, error, now - trouble.since, trouble.tries):
        lease.progress.trouble = StepErrors(since=trouble.since, tries=trouble.tries + 1)
        lease.save()
        return False
    _give_up(lease, error)
    forget(lease)
    return True


def forget(lease: Lease) -> None:
    if lease.progress.trouble:
        lease.progress.trouble = None
        lease.save()


def _worth_waiting(lease: Lease, error: Exception, waited: float, tries: int) -> bool:
    if isinstance(error, Unreachable) and lease.batch.step is Step.COLLECT and lease.ending.suspects:
        return False  # it has had its grace
    if tries < _TRIES:
        return True
    has_time = lease.yard.store.now() < BatchMachines(lease).work_until
    return (
        isinstance(error, _MAY_PASS) and has_time and waited < lease.yard.settings.batches.unreachable_grace
    )


def _give_up(lease: Lease, error: Exception) -> None:
    reason = f"could not {lease.batch.step}: {error}"[:2000].encode(errors="backslashreplace").decode()
    fault = Ending(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=reason)
    match lease.batch.step:
        case Step.LAUNCH | Step.WATCH:
            end(lease, fault)
        case Step.COLLECT:
            leave_files(BatchMachines(lease))
            fault = fault.model_copy(update={"final": _lies_in_the_files(lease, error)})
            lease.progress.ending = lease.ending if lease.ending.suspects else fault
            lease.go(Step.TRIAGE, State.TRIAGING)
        case Step.TRIAGE:
            lease.go(Step.SETTLE, outcome=fault.outcome, reason=reason)
        case _:
            lease.go(Step.SETTLE)


def _lies_in_the_files(lease: Lease, error: Exception) -> bool:
    """The machines answer and the archive works, so a retry would only strand the same files on others."""
    if isinstance(error, Unreachable):
        return isinstance(error, Failed)
    try:
        lease.yard.archive.check_writable()
    except BadInput:
        return False
    return True
