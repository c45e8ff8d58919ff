"""Sums a run's trials up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from diagnosis_agent.protocol import Usage
from testyard.evaluation.records import Agreement, Config, Cost, Mark, Result, Spread, Summary


def summarise(config: Config, results: Sequence[Result], marks: Iterable[Mark] = ()) -> Summary:
    generation = sum((result.generation for result in results), Usage())
    judging = sum((result.judging for result in results), Usage())
    return Summary(
        config=config,
        trials=len(config.cases) * config.repeat,
        done=len(results),
        failed=sum(result.error is not None for result in results),
        judge_errors=sum(result.judge_errors for result in results),
        metrics=spreads(results),
        generation=Cost.of(generation, sum(result.seconds for result in results)),
        judging=Cost.of(judging, judging.seconds),
        agreement=_agreement(results, marks),
        results=list(results),
    )


def spreads(results: Iterable[Result]) -> dict[str, Spread]:
    """A metric is averaged over the cases that have it."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, value in result.metrics.items():
            values[name][result.repeat].append(value)
    means = {name: [fmean(each) for each in by_repeat.values()] for name, by_repeat in values.items()}
    return {
        name: Spread(mean=fmean(each), minimum=min(each), deviation=stdev(each) if len(each) > 1 else None)
        for name, each in means.items()
    }


def _agreement(results: Sequence[Result], marks: Iterable[Mark]) -> Agreement | None:
    """A score is the share of judges, or of people, who gave 1. So this is how often one of each agree."""
    people = defaultdict(list)
    for mark in marks:
        people[mark.case, mark.repeat, mark.leaf].append(mark.score)
    pairs = [
        (judged, fmean(marked))
        for result in results
        for leaf, judged in result.leaves.items()
        if (marked := people.get((result.case, result.repeat, leaf)))
    ]
    if not pairs:
        return None
    observed = fmean(_alike(*pair) for pair in pairs)
    chance = _alike(*map(fmean, zip(*pairs, strict=True)))
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return Agreement(leaves=len(pairs), share=observed, kappa=kappa)


def _alike(one: float, other: float) -> float:
    return one * other + (1 - one) * (1 - other)
