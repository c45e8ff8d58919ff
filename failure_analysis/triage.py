"""Triage of report files alone, with no store and no history."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from failure_analysis.attribution.of_batches import attribute
from failure_analysis.attribution.of_tests import is_victim, report_of
from failure_analysis.crashes.crash import CrashReport
from failure_analysis.grouping.grouping import Group, group
from failure_analysis.grouping.signatures import signatures
from failure_analysis.reports.cases import Counts, masked
from failure_analysis.reports.reading import Problem, Reports
from testyard_base.masking import Masker

if TYPE_CHECKING:  # They load numpy, which a green report has no use for.
    from failure_analysis.suspects.changes import Changes
    from failure_analysis.suspects.ranker import Suspect


@dataclass(frozen=True)
class Cause:
    id: str  # from the leading failure's signature, so it is the same on another night
    title: str
    tests: list[str]
    why: str
    crash: CrashReport | None


@dataclass(frozen=True)
class TracedCause(Cause):
    suspects: list[Suspect]
    stands_out: bool
    summary: str


@dataclass(frozen=True)
class Triage:
    counts: Counts
    clusters: list[Cause]
    problems: list[Problem]


def triage_reports(reports: Reports, changes: Changes | None = None) -> Triage:
    """With the changes since the tests last passed, each cause also has suspects."""
    masker = Masker()
    red, _ = attribute(masked([case for case in reports.cases if case.red], masker))
    judge = None
    if changes:
        from failure_analysis.suspects.judging import by_changes

        judge = by_changes(changes)
    groups = group(signatures(red), judge=judge)
    causes = [
        Cause(
            each.lead.key,
            each.lead.title,
            list(dict.fromkeys(member.case.label for member in each.members)),
            each.why,
            report_of(each.lead.crash, _victims(each)) if each.lead.crash else None,
        )
        for each in groups
    ]
    if changes:
        from failure_analysis.suspects.ranker import rank_suspects

        rankings = rank_suspects(changes, [each.members for each in groups], masker=masker)
        causes = [
            TracedCause(
                **vars(cause), suspects=each.suspects, stands_out=each.stands_out, summary=each.summary
            )
            for cause, each in zip(causes, rankings, strict=True)
        ]
    problems = [replace(problem, reason=masker.mask(problem.reason)) for problem in reports.problems]
    return Triage(reports.counts, causes, problems)


def _victims(cause: Group) -> list[str]:
    return [member.case.label for member in cause.members if is_victim(member.case.text)]
