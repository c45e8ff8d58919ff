"""The code that a diagnosis starts with: the likeliest commits' hunks, and the failing test."""

from collections.abc import Sequence

from diagnosis_agent.diagnose.case import Code, SuspectHunk
from diagnosis_agent.diagnose.source import Source
from failure_analysis.grouping.signatures import Signature, signatures
from failure_analysis.reports.cases import Case, Status
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.clues import gather
from failure_analysis.suspects.history import History
from failure_analysis.suspects.ranker import rank_suspects
from testyard.diagnoses.snapshots import Failure
from testyard_base.errors import BadInput

MOST_SUSPECTS = 3
TEST_LINES = 20


def opening_code(source: Source, failures: Sequence[Failure]) -> Code:
    cases = [
        Case(classname, name, Status.FAILED, message=failure.message, text=failure.text)
        for failure in failures
        for classname, name in [failure.test.split("::", 1) if "::" in failure.test else ("", failure.test)]
    ]
    if not cases:
        return Code()
    found = signatures(cases)
    return Code(suspects=_suspects(source, found), test=_failing_test(source, found[0]))


def _suspects(source: Source, failures: list[Signature]) -> list[SuspectHunk]:
    if source.last_good in (None, source.commit):
        return []
    try:
        changes = Changes(source.repo, source.last_good or "", source.commit)
    except BadInput:  # the range cannot be read, and the agent can still ask for single commits
        return []
    [ranking] = rank_suspects(changes, [failures])
    return [SuspectHunk.model_validate(vars(suspect)) for suspect in ranking.suspects[:MOST_SUSPECTS]]


def _failing_test(source: Source, failure: Signature) -> str:
    """Of a long test, the lines that lead up to its failure."""
    [clues] = gather([failure], History(source.repo, source.commit, source.commit))
    if not clues.test:
        return ""
    path, block, line = clues.test.path, clues.test.block, clues.test.line
    last = min(block.last, line + 2 if line else block.first + TEST_LINES)
    try:
        return source.read(path, max(block.first, last - TEST_LINES, 1), last)
    except BadInput:
        return ""
