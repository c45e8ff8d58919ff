"""The chance that two failures have one cause, by a small network that `benchmarks.train_likeness` fits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from failure_analysis.grouping.features import Matrix, pair_features
from failure_analysis.grouping.guards import apart
from failure_analysis.grouping.signatures import Signature

WEIGHTS = Path(__file__).with_name("likeness.json")
_DOUBT = 3  # divides the odds


@dataclass(frozen=True)
class Network:
    hidden: Matrix  # a row for each feature, then the biases
    output: Matrix  # a weight for each hidden unit, then the bias

    def chances(self, pairs: Matrix) -> Matrix:
        odds = np.maximum(pairs @ self.hidden[:-1] + self.hidden[-1], 0) @ self.output[:-1] + self.output[-1]
        chances: Matrix = (1 + np.tanh(odds / 2)) / 2
        return chances


@cache
def trained() -> Network:
    saved = json.loads(WEIGHTS.read_text())
    return Network(
        np.array(list(saved["hidden"].values()), np.float32), np.array(saved["output"], np.float32)
    )


def pair_table(features: dict[str, Matrix]) -> Matrix:
    """A row of features for each pair, in the order of `numpy.triu_indices`."""
    size = len(features["same line"])
    cells = np.ravel_multi_index(np.triu_indices(size, 1), (size, size))
    return np.array([matrix.take(cells) for matrix in features.values()], np.float32).T


def likeness(failures: Sequence[Signature], sizes: Sequence[int], network: Network | None = None) -> Matrix:
    """Minus infinity marks the pairs that no group may hold together."""
    features = pair_features(failures)
    chances = _doubted(judged(features, network), features)
    return np.where(apart(failures, sizes, features), np.float32(-np.inf), chances)


def judged(features: dict[str, Matrix], network: Network | None = None) -> Matrix:
    """By the network alone."""
    chances = np.zeros_like(features["same line"])
    chances[np.triu_indices(len(chances), 1)] = (network or trained()).chances(pair_table(features))
    return chances + chances.T


def averaged(chances: Matrix, sizes: Sequence[int]) -> Matrix:
    """Between runs of rows and columns that have these sizes."""
    starts = np.cumsum([0, *sizes[:-1]])
    sums = np.add.reduceat(np.add.reduceat(chances, starts), starts, axis=1)
    return np.asarray(sums / np.outer(sizes, sizes), np.float32)


def _doubted(chances: Matrix, features: dict[str, Matrix]) -> Matrix:
    """Without source, checks seem too alike, save those of one class that share a line or words."""
    echoes = (features["same line"] > 0) | (features["message"] >= 0.3)
    together = features["same test file"] * features["same class"] * echoes
    unsure = features["both listed"] + features["no checks"] + together == 0
    return np.where(unsure, chances / (chances + _DOUBT * (1 - chances)), chances)


def needed(size: Matrix | int) -> Matrix | float:
    """The chance that a merge needs, by its smaller side. A lone failure in a crowd is how a bug hides."""
    return 0.33 + 0.35 / size


def link(chances: Matrix, sizes: Sequence[int]) -> list[list[int]]:
    """Average linkage: joins the two likest groups until no two are alike enough."""
    groups = {index: [index] for index in range(len(chances))}
    between, size = chances.copy(), np.array(sizes, np.float32)
    np.fill_diagonal(between, 0)
    allowed = np.where(between > needed(np.minimum.outer(size, size)), between, 0)
    while allowed.any():
        kept, gone = sorted(divmod(int(allowed.argmax()), len(allowed)))
        share = len(groups[kept]) / (len(groups[kept]) + len(groups[gone]))
        row = share * between[kept] + (1 - share) * between[gone]
        row[[kept, gone]] = between[gone] = between[:, gone] = allowed[gone] = allowed[:, gone] = 0
        size[kept] += size[gone]
        between[kept] = between[:, kept] = row
        allowed[kept] = allowed[:, kept] = np.where(row > needed(np.minimum(size, size[kept])), row, 0)
        groups[kept] += groups.pop(gone)
    return list(groups.values())
