"""Failing changes that test selection misses, against a baseline: python -m benchmarks.selection DATA_DIR

DATA_DIR holds a history per project, in the format of `testyard eval selection`. `--fit` prints the starting
weights that the histories give, and what each history scores with weights fitted on the others alone.
"""

import argparse
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np

from testyard.selection.ranker import SIGNALS, Weights, evidence
from testyard.selection.replay import PERCENTS, Replayed, catches, read_history, replay


def failing(path: Path, weights: Weights | None = None) -> list[Replayed]:
    return [step for step in replay(read_history(path), weights) if step.failed]


def misses(steps: list[Replayed], rankings: list[list[str]]) -> list[int]:
    return [
        sum(
            step.record.scored and not catches(tests, step.record.failed, percent)
            for step, tests in zip(steps, rankings, strict=True)
        )
        for percent in PERCENTS
    ]


def tokens(path: str) -> set[str]:
    bare = re.sub(r"\.\w+$", "", path)
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", bare)}


def by_path(files: tuple[str, ...], tests: list[str]) -> list[str]:
    """By the cosine, weighted for rarity, between a test's path and the closest changed one."""
    own, changed = {test: tokens(test) for test in sorted(tests)}, [tokens(file) for file in files]
    uses = Counter(word for each in own.values() for word in each)

    def weight(words: set[str]) -> float:
        return math.fsum(math.log((len(tests) + 1) / (uses[word] + 0.5)) ** 2 for word in words) or 1e-9

    sized = [(each, weight(each)) for each in changed]
    return sorted(
        own, key=lambda t: -max(weight(own[t] & each) ** 2 / size for each, size in sized) / weight(own[t])
    )


def baseline(steps: list[Replayed]) -> list[list[str]]:
    """Reciprocal rank fusion of path likeness and of how recently each test failed."""
    last_failed: dict[str, int] = {}
    rankings = []
    for number, step in enumerate(steps):
        alike = by_path(step.record.changed_files, step.tests)
        recent = sorted((test for test in alike if test in last_failed), key=lambda test: -last_failed[test])
        fused = Counter({test: 1 / (10 + place) for place, test in enumerate(alike)})
        fused.update({test: 1 / (10 + place) for place, test in enumerate(recent)})
        rankings.append([test for test, _ in fused.most_common()])
        last_failed |= dict.fromkeys(step.record.failed, number)
    return rankings


def fit(histories: list[list[Replayed]], penalty: float = 2.0) -> Weights:
    """The likeliest weights that are not negative, with each history counted as a hundred changes."""
    weights = np.zeros(len(SIGNALS))
    for _ in range(10):
        slope, curvature = -penalty * weights, penalty * np.eye(len(weights))
        for steps in histories:
            for step in steps:
                its_slope, its_curvature = evidence(weights, step.ranking.signals, step.failed)
                slope += its_slope * 100 / len(steps)
                curvature += its_curvature * 100 / len(steps)
        move = np.zeros(len(weights))
        for at in list(range(len(weights))) * 60:
            move[at] = max(-weights[at], move[at] + (slope[at] - curvature[at] @ move) / curvature[at, at])
        weights += move / max(1, np.abs(move).max() / 2)
    return Weights(weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    histories = {path: failing(path) for path in sorted(arguments.data.glob("*.jsonl.gz"))}
    if arguments.fit:
        print(dict(zip(SIGNALS, fit(list(histories.values())).values.round(1).tolist(), strict=True)))
    print(f"Failing changes missed at {PERCENTS} percent of the tests")
    for path, steps in histories.items():
        row = {"Testyard": misses(steps, [step.tests for step in steps])}
        if arguments.fit:
            unseen = failing(path, fit([each for other, each in histories.items() if other != path]))
            row["fitted on the others"] = misses(unseen, [step.tests for step in unseen])
        else:
            row["baseline"] = misses(steps, baseline(steps))
        print(f"{path.name:24} of {sum(step.record.scored for step in steps):4}: {row}")


if __name__ == "__main__":
    main()
