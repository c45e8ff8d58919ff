"""The source of the failing test, with which a diagnosis starts."""

from diagnosis_agent.diagnose.source import Source
from failure_analysis.grouping.signatures import signature
from failure_analysis.reports.cases import Case, Status
from failure_analysis.suspects.clues import gather
from failure_analysis.suspects.history import History
from testyard.diagnoses.snapshots import Failure
from testyard_base.errors import BadInput

TEST_LINES = 20


def failing_test(source: Source, failure: Failure) -> str:
    """Of a long test, the lines that lead up to its failure. Empty if it cannot be found."""
    classname, name = failure.test.split("::", 1) if "::" in failure.test else ("", failure.test)
    case = Case(classname, name, Status.FAILED, message=failure.message, text=failure.text)
    [clues] = gather([signature(case)], History(source.repo, source.commit, source.commit))
    if not (test := clues.test):
        return ""
    last = min(test.block.last, test.line + 2 if test.line else test.block.first + TEST_LINES)
    try:
        return source.read(test.path, max(test.block.first, last - TEST_LINES, 1), last)
    except BadInput:
        return ""
