"""Decides a batch's outcome. A pass needs proof: fresh, sound reports that answer every request."""

from collections.abc import Sequence

from failure_analysis.reports.cases import Counts
from testyard.batches.progress import Ending
from testyard.batches.states import Outcome


def judge(
    ending: Ending,
    counts: Counts,
    problems: Sequence[str],
    unanswered: Sequence[str] | None,
    excused: int = 0,
    died: bool = False,
) -> tuple[Outcome, str]:
    """The outcome and its reason.

    `problems` are reports that are missing, stale or broken. `unanswered` are the requested tests without a
    result, or None if the whole suite was asked for. `excused` counts the failures of quarantined tests.
    `died` says that one of the problems is a program's crash.
    """
    if ending.outcome is Outcome.TIMED_OUT and unanswered and counts.total:
        return ending.outcome, f"{ending.reason}; {_no_result(unanswered)}"
    if ending.outcome:
        return ending.outcome, ending.reason
    doubts = doubts_about(ending, counts, problems, unanswered)
    if counts.red > excused:
        return Outcome.FAILED, "; ".join([f"{counts.red} of {counts.total} tests failed", *doubts])
    if doubts:
        return Outcome.FAILED if died else Outcome.NO_RESULTS, "; ".join(doubts)
    if ending.code and not (excused and ending.code < 128):
        return Outcome.FAILED, f"{_exit(ending.code)}, though its reports show no failure to explain that"
    return Outcome.PASSED, f"only quarantined tests failed ({excused})" if excused else ""


def doubts_about(
    ending: Ending, counts: Counts, problems: Sequence[str], unanswered: Sequence[str] | None
) -> list[str]:
    """Why the results may not be all that there should be."""
    doubts = list(problems[:5])
    if unanswered:
        doubts.append(_no_result(unanswered))
    elif not problems and not counts.total:
        doubts.append("the reports hold no tests")
    elif not problems and unanswered is None and counts.skipped == counts.total:
        doubts.append("every test was skipped")
    return [*doubts, _exit(ending.code)] if doubts and ending.code else doubts


def _no_result(tests: Sequence[str]) -> str:
    return f"no result for {', '.join(tests[:3])}" + (f" and {len(tests) - 3} more" if len(tests) > 3 else "")


def _exit(code: int) -> str:
    return f"the command exited with status {code}"
