"""Orders tests by how likely a change is to break them, and learns from what it did break."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from testyard.selection.signals import Breakage, Catalogue, Change
from testyard.selection.words import Positions, Scores

HISTORY = 1000  # breakages remembered
CONFIDENCE = 10.0  # in the starting weights, as so many observations
CROWDING = 0.35  # tests of one folder tend to fail together, so each further one adds less


class Signal(NamedTuple):
    weight: float
    reason: str


# The starting weights are what `python -m benchmarks.selection HISTORIES_DIR --fit` prints. Its data has
# neither path rules nor sources, so `module` and `reference` start at a judged value.
SIGNALS = {
    "changed": Signal(0.7, "its file changed"),
    "module": Signal(3.0, "its module changed"),
    "reference": Signal(2.5, "it mentions changed code"),
    "same_name": Signal(0.9, "named after a changed file"),
    "name": Signal(0.3, "named like a changed file"),
    "name_standing": Signal(1.5, "named like a changed file"),
    "name_held": Signal(0.5, "named like a changed file"),
    "folder": Signal(1.7, "near the changed files"),
    "path": Signal(1.2, "shares words with the changed paths"),
    "path_standing": Signal(1.8, "shares words with the changed paths"),
    "new": Signal(2.1, "a new test"),
    "young": Signal(1.8, "a new test"),
    "shallow": Signal(1.6, "a broad test"),
    "broad": Signal(0.7, "a broad test"),
    "failed_often": Signal(1.2, "failed before"),
    "failed_lately": Signal(0.2, "failed before"),
    "failed_with_files": Signal(1.4, "failed when these files changed before"),
    "kin_failed": Signal(1.1, "tests like it failed with changes like this"),
    "folder_failed": Signal(1.0, "its folder has had failures"),
}
_REASONS = list(dict.fromkeys(signal.reason for signal in SIGNALS.values()))
_SPEAKS_FOR = np.array([[signal.reason == reason for reason in _REASONS] for signal in SIGNALS.values()])


@dataclass(frozen=True)
class Weights:
    """A softmax over tests, fitted online: a Newton step per breakage, smaller as `certainty` grows."""

    values: Scores = field(default_factory=lambda: np.array([each.weight for each in SIGNALS.values()]))
    certainty: Scores = field(default_factory=lambda: np.eye(len(SIGNALS)) * CONFIDENCE)

    def after(self, signals: Scores, failed: Collection[int]) -> Weights:
        """`signals` has a row for each test that ran, and `failed` names rows."""
        slope, curvature = evidence(self.values, signals, failed)
        certainty = self.certainty + curvature
        return Weights(self.values + np.linalg.solve(certainty, slope), certainty)


def evidence(weights: Scores, signals: Scores, failed: Collection[int]) -> tuple[Scores, Scores]:
    """The gradient and the curvature of the failed tests' mean log likelihood."""
    scores = signals @ weights
    chances = np.exp(scores - scores.max())
    chances /= chances.sum()
    expected = chances @ signals
    curvature = (signals.T * chances) @ signals - np.outer(expected, expected)
    return signals[sorted(failed)].mean(axis=0) - expected, curvature


@dataclass(frozen=True)
class Ranking:
    order: Positions  # in the catalogue, likeliest first
    signals: Scores  # a row for each test of the catalogue
    weights: Scores

    def having(self, signal: str) -> set[int]:
        return set(np.flatnonzero(self.signals[:, list(SIGNALS).index(signal)]).tolist())

    def reasons(self, tests: Sequence[int]) -> list[str]:
        """For each test, the one or two things that most lift it above the others."""
        lifts = ((self.signals[list(tests)] - self.signals.mean(axis=0)) * self.weights.clip(0)) @ _SPEAKS_FOR
        best = np.argsort(-lifts, axis=1, kind="stable")[:, :2]
        telling = np.take_along_axis(lifts, best, axis=1) > 0.2
        return [
            "; ".join(_REASONS[reason] for reason, tells in zip(*row, strict=True) if tells)
            or "fits the budget"
            for row in zip(best.tolist(), telling.tolist(), strict=True)
        ]


def rank(catalogue: Catalogue, change: Change, history: Sequence[Breakage], weights: Weights) -> Ranking:
    by_name = catalogue.signals(change, history[-HISTORY:])
    signals = np.array([by_name[name] for name in SIGNALS]).T
    scores = (signals @ weights.values).round(9)
    scores -= CROWDING * np.log1p(_places_in_folders(scores, catalogue.folders))
    return Ranking(np.lexsort((-scores, -by_name["changed"])), signals, weights.values)


def _places_in_folders(scores: Scores, folders: Positions) -> Positions:
    order = np.lexsort((-scores, folders))
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(folders[order], folders[order])
    return places
