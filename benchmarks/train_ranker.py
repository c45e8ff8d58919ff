"""Train the evidence ranker and write its weights: python -m benchmarks.train_ranker DATA_DIR"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.labelled_logs import Case, read_cases
from benchmarks.train_trees import boost, sample
from failure_analysis.logs import features
from failure_analysis.logs.columns import Column
from failure_analysis.logs.ranker import WEIGHTS, WINDOWS, Network, Ranker, Trees, window_mean

NETWORKS = 6
LINE_UNITS, SHARED_UNITS, CONTEXT_UNITS = 48, 12, 32
STEPS, LOGS_PER_STEP = 1000, 6
RATE, DECAY = 0.004, 0.5
HIDDEN_FEATURES = 0.2  # hidden for a whole log at once, so that no one tool's habit decides
HIDDEN_VALUES = 0.1
STRETCH = 24  # lines are sampled in stretches, which keeps their neighbours


@dataclass(frozen=True)
class Example:
    features: Column
    labels: Column
    likely: Column  # the lines that are hardest to tell from evidence
    weight: float


def train(cases: Sequence[Case]) -> Ranker:
    cases = [case for case in cases if case.labels.any()]
    likely = [np.isin(case.rows, features.candidates(case.page, 120)) for case in cases]
    hard = np.concatenate([case.features[rows] for case, rows in zip(cases, likely, strict=True)], dtype="f4")
    # A project with one log counts for more than a tenth of a project with ten.
    sizes = Counter(case.project for case in cases)
    examples = [
        Example(case.features, case.labels, rows, (12 / sizes[case.project]) ** 0.5)
        for case, rows in zip(cases, likely, strict=True)
    ]
    ranker = Ranker(hard.mean(axis=0), np.maximum(hard.std(axis=0), 0.5), [], _grow(examples))
    examples = [replace(example, features=ranker.scale(example.features)) for example in examples]
    ranker.networks.extend(_fit(examples, np.random.default_rng(seed)) for seed in range(NETWORKS))
    return ranker


def _grow(examples: list[Example]) -> Trees:
    random = np.random.default_rng(0)
    logs = []
    for example in examples:
        taken, weights = sample(example.labels, example.likely, random)
        logs.append((example.features[taken], example.labels[taken], example.weight * weights))
    described, labels, weights = map(np.concatenate, zip(*logs, strict=True))
    return boost(described, labels, weights, random)


def _fit(examples: list[Example], random: Generator) -> Network:
    """Adam with weight decay, and a rate that falls to zero."""
    network = _untrained(examples[0].features.shape[1], random)
    moments = [(np.zeros_like(layer), np.zeros_like(layer)) for layer in network]
    for step in range(1, STEPS + 1):
        batch = [examples[index] for index in random.integers(len(examples), size=LOGS_PER_STEP)]
        gradients = _gradients(network, batch, random)
        for layer, (mean, square), gradient in zip(network, moments, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            move = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6) + DECAY * layer * (layer.size > 1)
            layer -= RATE * (1 - step / STEPS) * move
    return network


def _untrained(inputs: int, random: Generator) -> Network:
    def weights(*shape: int) -> Column:
        return random.normal(scale=0.5 / shape[0] ** 0.5, size=shape).astype("f4")

    return Network(
        to_line=weights(inputs, LINE_UNITS),
        line_bias=np.zeros(LINE_UNITS, "f4"),
        to_neighbours=weights(LINE_UNITS, SHARED_UNITS),
        to_context=weights(LINE_UNITS + SHARED_UNITS * len(WINDOWS), CONTEXT_UNITS),
        context_bias=np.zeros(CONTEXT_UNITS, "f4"),
        line_vote=weights(LINE_UNITS),
        context_vote=weights(CONTEXT_UNITS),
        bias=np.full(1, -3, "f4"),
    )


def _sample(example: Example, random: Generator) -> tuple[Column, Column, Column]:
    """Features, labels, and how many lines each sampled one stands for."""
    stretch = (np.arange(len(example.labels)) + random.integers(STRETCH)) // STRETCH
    chance = np.where(np.bincount(stretch, example.likely) > 3, 0.5, 0.06)
    chance[np.bincount(stretch, example.labels) > 0] = 1
    taken = (random.random(len(chance)) < chance)[stretch]
    shown = example.features[taken]
    shown *= random.random(shown.shape[1]) >= HIDDEN_FEATURES
    shown *= random.integers(256, size=shown.shape, dtype=np.uint8) >= 256 * HIDDEN_VALUES
    shown /= (1 - HIDDEN_FEATURES) * (1 - HIDDEN_VALUES)
    return shown, example.labels[taken], 1 / chance[stretch][taken]


def _slope(scores: Column, labels: Column, stands_for: Column) -> Column:
    """The gradient of two losses: a softmax over the log's lines, and a logistic loss on each."""
    gold = labels.sum()
    odds = np.exp(scores - scores.max()) * stands_for
    listwise = odds / odds.sum() - labels / gold
    pointwise = (1 / (1 + np.exp(-scores)) - labels) * np.where(labels, 3 * (8 / gold) ** 0.7, stands_for)
    return np.asarray((0.4 * listwise + 0.03 * pointwise) * min(1, 30 / gold) ** 0.5)


def _gradients(network: Network, batch: list[Example], random: Generator) -> Network:
    samples = [_sample(example, random) for example in batch]
    inputs = np.concatenate([shown for shown, _, _ in samples])
    line, joined, context, scores = network.run(inputs)
    by_log = np.split(scores, np.cumsum([len(labels) for _, labels, _ in samples])[:-1])
    slopes = zip(batch, by_log, samples, strict=True)
    score = np.concatenate([log.weight * _slope(own, *sample[1:]) for log, own, sample in slopes], dtype="f4")
    at_context = np.outer(score, network.context_vote) * (context > 0)
    at_joined = at_context @ network.to_context.T
    at_windows = np.split(at_joined[:, LINE_UNITS:], len(WINDOWS), axis=1)
    at_shared = np.sum([window_mean(at, -size) for at, size in zip(at_windows, WINDOWS, strict=True)], axis=0)
    at_line = (
        np.outer(score, network.line_vote) + at_joined[:, :LINE_UNITS] + at_shared @ network.to_neighbours.T
    )
    at_line *= line > 0
    return Network(
        to_line=inputs.T @ at_line,
        line_bias=at_line.sum(axis=0),
        to_neighbours=line.T @ at_shared,
        to_context=joined.T @ at_context,
        context_bias=at_context.sum(axis=0),
        line_vote=score @ line,
        context_vote=score @ context,
        bias=score.sum(keepdims=True),
    )


if __name__ == "__main__":
    labelled = list(read_cases(Path(sys.argv[1])))
    train(labelled).save(WEIGHTS)
    print(f"Trained on {len(labelled)} logs and wrote {WEIGHTS}")
