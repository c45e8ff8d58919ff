"""Triage of report files alone, with no store and no history."""

from dataclasses import dataclass, replace

from diagnosis_agent.masking import Masker
from testyard.triage.cases import Counts, masked
from testyard.triage.clustering.grouping import group
from testyard.triage.clustering.signatures import signatures
from testyard.triage.collection import without_collection
from testyard.triage.reports import Problem, Reports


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


@without_collection()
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
