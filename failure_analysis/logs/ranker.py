"""Score each line by its features, with a small network and trees that `benchmarks.train_ranker` fits."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from failure_analysis.logs.columns import Column

WEIGHTS = Path(__file__).with_name("ranker.npz")
DEPTH = 6


class Network(NamedTuple):
    hidden: Column  # a row for each feature, a column for each unit
    biases: Column
    output: Column

    def run(self, features: Column) -> Column:
        return np.asarray(np.maximum(features @ self.hidden + self.biases, 0) @ self.output)


class Trees(NamedTuple):
    """A row for each full tree. Node `n` leads to node `2n + 1`, or to the next if its answer is yes."""

    asked: Column  # which feature
    limits: Column  # whether it is above this
    votes: Column  # of the leaves, from left to right

    def run(self, features: Column) -> Column:
        starts = np.arange(len(features)) * features.shape[1]
        total = np.zeros(len(features))
        for asked, limits, votes in zip(*self, strict=True):
            nodes = np.zeros_like(starts)
            for _ in range(DEPTH):
                nodes = 2 * nodes + 1 + (features.take(starts + asked[nodes]) > limits[nodes])
            total += votes[nodes - len(asked)]
        return total


@dataclass(frozen=True)
class Ranker:
    network: Network
    trees: Trees

    def scores(self, features: Column) -> Column:
        """How likely each line is to be evidence, as a share of the likeliest."""
        logits = (self.network.run(features) + self.trees.run(features)) / 2  # they err on different logs
        return np.asarray(np.exp(logits - logits.max()))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, allow_pickle=False, **self.network._asdict(), **self.trees._asdict())

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls(Network(*map(file.get, Network._fields)), Trees(*map(file.get, Trees._fields)))


@cache
def shipped() -> Ranker:
    return Ranker.load(WEIGHTS)
