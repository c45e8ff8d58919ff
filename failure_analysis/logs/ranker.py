"""Score each line by its features: with small networks, which also see the lines around it, and trees."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from failure_analysis.logs.columns import Column

WEIGHTS = Path(__file__).with_name("ranker.npz")
WINDOWS = (1, -1, 4, -4, 16, -16)  # so many lines above, or below if negative


class Layers(NamedTuple):
    line: Column
    joined: Column
    context: Column
    score: Column


class Network(NamedTuple):
    to_line: Column
    line_bias: Column
    to_neighbours: Column
    to_context: Column
    context_bias: Column
    line_vote: Column
    context_vote: Column
    bias: Column

    def run(self, features: Column) -> Layers:
        line = np.maximum(features @ self.to_line + self.line_bias, 0)
        shared = line @ self.to_neighbours
        joined = np.hstack([line, *(window_mean(shared, window) for window in WINDOWS)])
        context = np.maximum(joined @ self.to_context + self.context_bias, 0)
        return Layers(line, joined, context, line @ self.line_vote + context @ self.context_vote + self.bias)


def window_mean(rows: Column, window: int) -> Column:
    if window < 0:
        return window_mean(rows[::-1], -window)[::-1]
    total, sums = np.cumsum(rows, axis=0), np.zeros_like(rows)
    sums[1:] = total[:-1]
    sums[window + 1 :] -= total[: -window - 1]
    return sums / window


class Trees(NamedTuple):
    """A row for each tree. Its leaf is the binary number that the answers to its questions spell."""

    asked: Column  # which feature
    limits: Column  # whether it is above this
    votes: Column

    def run(self, features: Column) -> Column:
        columns = features.T.astype(np.float16).astype(np.float32, order="C")  # rounded as the limits are
        answers = columns[self.asked] > self.limits[:, :, None]
        leaves = np.packbits(answers, axis=1, bitorder="little")[:, 0]
        return np.asarray(np.take_along_axis(self.votes, leaves, axis=1).sum(axis=0))


@dataclass(frozen=True)
class Ranker:
    centre: Column
    spread: Column
    networks: list[Network]
    trees: Trees

    def scale(self, features: Column) -> Column:
        return np.asarray((features - self.centre) / self.spread)

    def scores(self, features: Column) -> Column:
        """How likely each line is to be evidence, as a share of the likeliest."""
        scaled = self.scale(features)
        logits = np.mean([network.run(scaled).score for network in self.networks], axis=0)
        logits = (logits + self.trees.run(features)) / 2  # the two kinds err on different logs
        return np.asarray(np.exp(logits - logits.max()))

    def save(self, path: Path) -> None:
        layers = {name: np.stack([getattr(one, name) for one in self.networks]) for name in Network._fields}
        arrays = {"centre": self.centre, "spread": self.spread, **layers, **self.trees._asdict()}
        np.savez(
            path, allow_pickle=False, **{name: array.astype(np.float16) for name, array in arrays.items()}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            arrays = {name: file[name].astype(np.float32) for name in file.files}
        networks = [
            Network(*layers) for layers in zip(*(arrays[name] for name in Network._fields), strict=True)
        ]
        trees = Trees(arrays["asked"].astype(int), arrays["limits"], arrays["votes"])
        return cls(arrays["centre"], arrays["spread"], networks, trees)


@cache
def shipped() -> Ranker:
    return Ranker.load(WEIGHTS)
