"""Proof by a suite on the pool, before and after the patch. Nothing is pushed until it has passed."""

from sqlalchemy import select

from testyard.agent_tasks.attempt import add_trace, lock_task
from testyard.batches.queries import SubmissionResult, submission_result
from testyard.batches.states import Origin, Outcome
from testyard.batches.submit import Submission, submit
from testyard.code_tasks.stages import Stage, Work, latest_work, move, reject, wake
from testyard.code_tasks.tables import patches
from testyard.core.actor import SYSTEM
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, Conflict

_FAULTS_OF_THE_CODE = (Outcome.FAILED, Outcome.BUILD_FAILED, Outcome.TIMED_OUT)


def submit_suite(yard: Yard, work: Work, commit: str) -> dict[str, int]:
    """Both runs are alike, so that a missing secret or the sandbox cannot pass for the fault."""
    spec, secrets = work.spec, work.patch.approved_by is not None

    def run(at: str) -> int:
        request = Submission(
            spec.suite or "",
            branch=spec.target if at == spec.base else spec.branch,
            commit=at,
            tests=spec.tests,
            origin=Origin.CODE_TASK,
            trusted=False,
            secrets=secrets,
            key=f"session {work.patch.session_id} at {at}, secrets {secrets}",
        )
        return submit(yard, SYSTEM, request).id

    try:
        return {"suite_before": run(spec.base), "suite_after": run(commit)}
    except BadInput as error:
        raise Conflict(f"The suite cannot be run. {error}") from None


def settle_proofs(yard: Yard) -> None:
    with yard.store.read() as conn:
        proving = select(*patches.c["task_id", "suite_before", "suite_after"]).where(
            patches.c.stage == Stage.PROVING
        )
        rows = conn.execute(proving).all()
        ready = [task for task, *runs in rows if all(submission_result(conn, run).ended for run in runs)]
    for task_id in ready:
        _settle(yard, task_id)


def _settle(yard: Yard, task_id: int) -> None:
    with yard.store.write() as conn:
        lock_task(conn, task_id)
        if (work := latest_work(conn, task_id)) is None or work.stage is not Stage.PROVING:
            return
        before, after = (
            submission_result(conn, run) for run in (work.patch.suite_before, work.patch.suite_after)
        )
        if not (before.ended and after.ended):
            return
        for when, run in (("before", before), ("after", after)):
            title = f"Suite {work.spec.suite} {when} the patch: {outcome_line(run)}"
            add_trace(
                conn,
                work.patch.attempt_id,
                "test",
                title,
                submission=run.id,
                passed=run.outcome is Outcome.PASSED,
            )
        if problem := _objection(before, after, work.spec.fix):
            reasons = "".join(f"\n{batch.title}: {batch.reason}" for batch in after.batches if batch.reason)
            reject(
                conn,
                work,
                f"{problem} Before: {outcome_line(before)}. After: {outcome_line(after)}.{reasons}",
            )
        elif move(conn, work, Stage.PUSHING, "The suite proves the patch"):
            wake(conn, task_id, work.project, f"proved by {after.id}")


def _objection(before: SubmissionResult, after: SubmissionResult, fix: bool) -> str | None:
    """Counts matter as well as outcomes: a quarantined test can fail in a batch that passes."""
    if after.outcome is not Outcome.PASSED or not after.counts["passed"] or (fix and _red(after)):
        return "The suite does not pass with the patch."
    if fix and not (_red(before) or before.outcome in _FAULTS_OF_THE_CODE):
        return "The suite did not fail without the patch, so it cannot prove a fix."
    if fix and after.counts["passed"] < before.counts["passed"] + _red(before):
        return "Tests that failed were skipped or removed, not mended."
    return None


def _red(run: SubmissionResult) -> int:
    return run.counts["failed"] + run.counts["errored"]


def outcome_line(run: SubmissionResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in run.counts.items() if count)
    return f"{(run.outcome or 'cancelled').replace('_', ' ')} ({counts or 'no results'})"
