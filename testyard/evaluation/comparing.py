"""Compares two summaries, case by case. It needs no model, store or repository."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from statistics import fmean

from testyard.core.sections.evaluation import Gates
from testyard.evaluation.records import Result, Summary
from testyard.evaluation.regions import RegionScores

# The metrics that gates watch, with the sign of a change for the better.
QUALITY = {
    **dict.fromkeys(("rubric_score", "rubric_coverage", *(field.name for field in fields(RegionScores))), 1),
    **dict.fromkeys(("knowledge_f1", "knowledge_precision", "knowledge_recall"), 1),
    **dict.fromkeys(("diagnosis_accuracy", "diagnosis_citation_validity"), 1),
    **dict.fromkeys(("knowledge_invalid_paths", "diagnosis_confidently_wrong"), -1),
}
ROUNDING = 1e-9

Trials = Sequence[Result]


@dataclass(frozen=True)
class Change:
    name: str
    before: float
    after: float

    @property
    def loss(self) -> float:
        return (self.before - self.after) * QUALITY.get(self.name, -1)

    def __str__(self) -> str:
        return f"{self.name} went from {round(self.before, 4):,g} to {round(self.after, 4):,g}"


@dataclass(frozen=True)
class CaseChange:
    case: str
    quality: list[Change]
    cost: list[Change]


@dataclass(frozen=True)
class Comparison:
    passed: bool
    failures: list[str]
    quality: list[Change]  # means over the cases that both have
    cost: list[Change]  # for one answer, on average
    cases: list[CaseChange]
    notes: list[str]  # what a reader should know, and no gate sees


def compare(baseline: Summary, candidate: Summary, gates: Gates) -> Comparison:
    old, new = _by_case(baseline), _by_case(candidate)
    shared = [name for name in old if name in new and old[name][0].fingerprint == new[name][0].fingerprint]
    cases = [CaseChange(name, _quality(old[name], new[name]), _cost(old[name], new[name])) for name in shared]
    quality, cost = _means([case.quality for case in cases]), _means([case.cost for case in cases])
    failures = [
        *(
            f"unfinished: run {run.config.id} has done {run.done} of {run.trials} trials"
            for run in (baseline, candidate)
            if not run.finished
        ),
        *(problem for name in old for problem in _lost(name, old[name], new.get(name))),
        *(f"quality: {change}" for change in quality if change.loss > gates.quality + ROUNDING),
        *(
            f"quality: in {case.case}, {change}"
            for case in cases
            for change in case.quality
            if change.loss > gates.case + ROUNDING
        ),
        *_too_dear(cost, gates),
    ]
    notes = [f"{name} is not in the baseline" for name in new if name not in old]
    before, after = ({judge.model for judge in run.config.judges} for run in (baseline, candidate))
    if before != after and any(change.name == "rubric_score" for change in quality):
        notes.append("the runs have different judges, which may be all that moved their rubric scores")
    return Comparison(not failures, failures, quality, cost, cases, notes)


def _by_case(summary: Summary) -> dict[str, list[Result]]:
    trials = defaultdict(list)
    for result in summary.results:
        trials[result.case].append(result)
    return dict(trials)


def _lost(name: str, old: Trials, new: Trials | None) -> Iterator[str]:
    """A run must not pass by leaving out, rewriting or not judging what it is bad at."""
    if new is None:
        yield f"missing: {name} is in the baseline only"
    elif old[0].fingerprint != new[0].fingerprint:
        yield f"changed: {name} is not the case that the baseline ran; save the baseline again"
    elif fmean(bool(trial.error) for trial in new) > fmean(bool(trial.error) for trial in old):
        yield f"failed: {name}: {next(trial.error for trial in new if trial.error)}"
    elif any(trial.leaves for trial in old) and not any("rubric_score" in trial.metrics for trial in new):
        yield f"unjudged: {name} has a rubric score in the baseline only"


def _quality(old: Trials, new: Trials) -> list[Change]:
    def metric(name: str) -> Callable[[Result], float | None]:
        return lambda trial: trial.metrics.get(name)

    return _changes(old, new, {name: metric(name) for name in QUALITY})


def _cost(old: Trials, new: Trials) -> list[Change]:
    """Of answering. Judging is the price of measuring, and no part of the product."""
    measures: dict[str, Callable[[Result], float | None]] = {
        "tokens": lambda trial: trial.generation.tokens,
        "dollars": lambda trial: trial.generation.cost_usd if trial.generation.tokens else 0,
        "seconds": lambda trial: trial.seconds,
    }
    return _changes(old, new, measures)


def _changes(old: Trials, new: Trials, measures: dict[str, Callable[[Result], float | None]]) -> list[Change]:
    changes = []
    for name, measure in measures.items():
        before, after = ([v for trial in side if (v := measure(trial)) is not None] for side in (old, new))
        if before and after:
            changes.append(Change(name, fmean(before), fmean(after)))
    return changes


def _means(of_cases: list[list[Change]]) -> list[Change]:
    by_name = defaultdict(list)
    for changes in of_cases:
        for change in changes:
            by_name[change.name].append(change)
    return [
        Change(name, fmean(change.before for change in each), fmean(change.after for change in each))
        for name, each in by_name.items()
    ]


def _too_dear(cost: list[Change], gates: Gates) -> Iterator[str]:
    for change in cost:
        if change.name != "seconds":
            if change.loss > change.before * gates.cost + ROUNDING:
                yield f"cost: {change} for an answer"
        elif change.loss > max(change.before * gates.latency, gates.latency_noise):
            yield f"latency: {change} for an answer"
