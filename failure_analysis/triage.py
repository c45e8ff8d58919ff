"""Triage of report files alone, with no store and no history."""

from dataclasses import dataclass, replace

from failure_analysis.grouping.grouping import group
from failure_analysis.grouping.signatures import signatures
from failure_analysis.reports.cases import Counts, masked
from failure_analysis.reports.reading import Problem, Reports
from testyard_base.masking import Masker


@dataclass(frozen=True)
class Cause:
    id: str  # from the leading failure's signature, so it is the same on another night
    title: str
    tests: list[str]
    why: str


@dataclass(frozen=True)
class Triage:
    counts: Counts
    clusters: list[Cause]
    problems: list[Problem]


def triage_reports(reports: Reports) -> Triage:
    masker = Masker()
    red = masked([case for case in reports.cases if case.red], masker)
    causes = [
        Cause(
            each.lead.key,
            each.lead.title,
            list(dict.fromkeys(member.case.id for member in each.members)),
            each.why,
        )
        for each in group(signatures(red))
    ]
    problems = [replace(problem, reason=masker.mask(problem.reason)) for problem in reports.problems]
    return Triage(reports.counts, causes, problems)
