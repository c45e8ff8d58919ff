"""A failure of the batch as a whole (its build, a timeout, a crash, no report), known by its log."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from failure_analysis.crashes.crash import Crash
from failure_analysis.grouping.signatures import Signature, crash_signature, digest, steady
from failure_analysis.reports.cases import Case, Status
from failure_analysis.stacks.threads import waits_outside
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


def batch_crashes(yard: Yard, run: BatchRun) -> list[Crash]:
    """Those that its logs and cores show, but for any that the last passing run provoked too."""
    from failure_analysis.logs.crashes import crashes_in
    from failure_analysis.logs.scoring import study

    with yard.store.read() as conn:
        logs = batch_logs(conn, run)
    paths = local_paths(yard, {log.name: log.key for log in logs})
    passing = local_paths(yard, {log.name: log.last_passing_key for log in logs})
    studies, earlier = {}, {}
    for name, path in paths.items():
        with suppress(BadInput):  # An unreadable log must not keep the failure from being recorded.
            studies[name] = study(path, passing.get(name))
    crashes = crashes_in({name: found for name, found in studies.items() if found})
    for name in {crash.log for crash in crashes} & passing.keys():
        with suppress(BadInput):
            earlier[name] = study(passing[name])
    usual = {crash.identity for crash in crashes_in({name: one for name, one in earlier.items() if one})}
    return [crash for crash in crashes if not (crash.identity and crash.identity in usual)]


def batch_signatures(
    yard: Yard,
    run: BatchRun,
    failure: BatchFailure | None,
    masker: Masker,
    loose: Sequence[Crash],
    of_tests: Sequence[Signature],
) -> list[Signature]:
    """One for each crash that no test accounts for, and one for the batch's failure if none explains it."""
    whole = Case(run.suite, "", Status.ERRORED, message=masker.mask(failure.reason) if failure else "")
    timed_out = failure is not None and failure.outcome is Outcome.TIMED_OUT
    # A process that only waits for another says nothing of why the batch is stuck.
    loose = [crash for crash in loose if not (crash.is_hang and waits_outside(crash.stack))]
    found = [crash_signature(whole, crash, of_batch=True) for crash in loose]
    if failure is None:
        return found
    crashes = [each for each in (*found, *of_tests) if each.crash]
    hangs = [each for each in crashes if each.crash and each.crash.is_hang]
    if failure.outcome is Outcome.BUILD_FAILED or not (explaining := hangs if timed_out else crashes):
        return [_signature(yard, run, failure, masker), *found]
    return found or [replace(explaining[-1], case=whole, of_batch=True)]


def _signature(yard: Yard, run: BatchRun, failure: BatchFailure, masker: Masker) -> Signature:
    reason = masker.mask(failure.reason)
    machine_fault = failure.outcome is Outcome.INFRASTRUCTURE_ERROR
    cause = "" if machine_fault else _cause(yard, run)
    # One broken build or machine stops many suites, but two suites seldom hang for one reason.
    shared = machine_fault or (cause and failure.outcome is not Outcome.TIMED_OUT)
    stuck = _last_words(yard, run) if failure.outcome is Outcome.TIMED_OUT and "stuck" not in cause else ""
    key = digest(failure.outcome, steady(cause or reason) + steady(stuck), "" if shared else run.suite)
    heading = _HEADINGS.get(failure.outcome) or failure.outcome.replace("_", " ").capitalize()
    told = cause or reason
    if failure.outcome is Outcome.TIMED_OUT:
        heading = f"{run.suite} timed out"
        if marker := _OWN_MARKER.match(told):
            heading, told = f"{heading} {told[marker.end() :]}", stuck and f"its last line was {stuck}"
    case = Case(run.suite, heading, Status.ERRORED, message=reason)
    return Signature(case, Error(heading, told[:400]), None, False, key, key, of_batch=True)


def _last_words(yard: Yard, run: BatchRun) -> str:
    """With no stacks, only what it printed last tells one hang from another. That often names the test."""
    from failure_analysis.logs.lines import without_stamp
    from failure_analysis.logs.reading import tail

    with yard.store.read() as conn:
        keys: dict[str, str | None] = {log.name: log.key for log in batch_logs(conn, run)[:1]}
    with suppress(BadInput):
        for path in local_paths(yard, keys).values():
            lines = takewhile(lambda line: not _OWN_MARKER.match(line.text), tail(path, 2000))
            worded = [line.text for line in lines if re.search(r"[^\W\d_]{3}", line.text)]
            return without_stamp(worded[-1]).strip(" .")[:200] if worded else ""
    return ""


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
