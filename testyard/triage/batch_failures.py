"""A failure of the batch as a whole (its build, a timeout, a crash, no report), known by its log."""

import re
from dataclasses import dataclass

from failure_analysis.grouping.signatures import Signature, digest, steady
from failure_analysis.reports.cases import Case, Status
from failure_analysis.stacks.tracebacks import Error
from testyard.batches.states import Outcome
from testyard.core.yard import Yard
from testyard.triage.batch_run import BatchRun
from testyard.triage.logs import batch_logs, local_paths
from testyard_base.errors import BadInput
from testyard_base.masking import Masker

_HEADINGS = {Outcome.FAILED: "Stopped", Outcome.INFRASTRUCTURE_ERROR: "Infrastructure"}
_OWN_MARKER = re.compile(r".{0,40}timed out (?=after)")


@dataclass(frozen=True)
class BatchFailure:
    outcome: Outcome
    reason: str


def batch_signature(yard: Yard, run: BatchRun, failure: BatchFailure, masker: Masker) -> Signature:
    reason = masker.mask(failure.reason)
    machine_fault = failure.outcome is Outcome.INFRASTRUCTURE_ERROR
    cause = "" if machine_fault else _cause(yard, run)
    # One broken build or machine stops many suites, but two suites seldom hang for one reason.
    shared = machine_fault or (cause and failure.outcome is not Outcome.TIMED_OUT)
    key = digest(failure.outcome, steady(cause or reason), "" if shared else run.suite)
    heading = _HEADINGS.get(failure.outcome) or failure.outcome.replace("_", " ").capitalize()
    told = cause or reason
    if failure.outcome is Outcome.TIMED_OUT:
        heading = f"{run.suite} timed out"
        if marker := _OWN_MARKER.match(told):
            heading, told = f"{heading} {told[marker.end() :]}", ""
    case = Case(run.suite, heading, Status.ERRORED, message=reason)
    return Signature(case, Error(heading, told[:400]), None, False, key, key, of_batch=True)


def _cause(yard: Yard, run: BatchRun) -> str:
    from failure_analysis.logs.evidence import cause_line
    from failure_analysis.logs.lines import without_stamp

    with yard.store.read() as conn:
        logs = batch_logs(conn, run)
    for log in logs[:1]:
        paths = local_paths(yard, {"log": log.key, "passing": log.last_passing_key})
        try:
            line = cause_line(paths["log"], baseline=paths.get("passing")) if "log" in paths else None
        except BadInput:  # An unreadable log must not keep the failure from being recorded.
            return ""
        return without_stamp(line.text).strip() if line else ""
    return ""
