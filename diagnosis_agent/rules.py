"""Diagnose a failure from its logs and a few facts, with no model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from diagnosis_agent.logs.evidence import find_evidence
from diagnosis_agent.report import Citation, Diagnosis, Verdict


@dataclass(frozen=True)
class Facts:
    """What is known beside the logs. Every default means "not known"."""

    tests: tuple[str, ...] = ()
    failure_text: str = ""  # the message and stack trace of a failed test
    outcome: str = ""  # the batch's, such as "failed", "build_failed" or "timed_out"
    passed_on_rerun: bool = False  # on the same commit and configuration
    failed_on_rerun: bool = False
    known_flaky: bool = False
    machine_problems: tuple[str, ...] = ()  # what health checks found on the batch's machines
    follows_machine: str = ""  # the one machine on which it fails, while it passes on others
    last_good_commit: str = ""
    first_bad_commit: str = ""
    baselines: Mapping[str, Path] = field(default_factory=dict)  # last passing logs, by the logs' names


def diagnose(logs: Mapping[str, Path], facts: Facts | None = None) -> Diagnosis:
    """The verdict that the evidence supports. Citations name each log by its key."""
    facts = facts or Facts()
    cited = [
        Citation(file=name, first=excerpt.first, last=excerpt.last)
        for name, path in logs.items()
        for excerpt in find_evidence(path)
    ]
    if facts.passed_on_rerun:
        return Diagnosis(verdict=Verdict.FLAKY, summary="It passed on a rerun.", evidence=cited)
    return Diagnosis(
        verdict=Verdict.INCONCLUSIVE,
        summary="No rule decides this failure.",
        evidence=cited,
        missing_evidence=["A rerun on the same commit"],
    )
