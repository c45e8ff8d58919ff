"""The evidence ranker's trees, by gradient boosting on the log loss. `benchmarks.train_ranker` calls this."""

import numpy as np
from numpy.random import Generator

from failure_analysis.logs.columns import Column, above, below
from failure_analysis.logs.ranker import Trees

TREES, DEPTH, QUESTIONS = 500, 6, 64  # each tree picks from so many questions, drawn at random
RATE, SHRINKAGE = 0.1, 60
GUIDES = 0.375  # about this share of the lines, the worst fitted, guides the choice of questions


def sample(labels: Column, likely: Column, random: Generator) -> tuple[Column, Column]:
    """The lines of a log to learn from, and their weights, by which long and short labels count alike."""
    gold = max(labels.sum(), 1)
    near = above(labels, 7) + below(labels, 7) > 0
    chance = np.select([labels, near, likely], [min(1, 40 / gold), 1, 0.5], 0.04)
    taken = random.random(len(chance)) < chance
    return taken, (np.where(labels, 3 * min(1, 8 / gold) ** 0.8, 1) / chance)[taken]


def boost(features: Column, labels: Column, weights: Column, random: Generator) -> Trees:
    columns = np.ascontiguousarray(features.T, "f4")
    highest = np.nextafter(features.max(axis=0), np.float16(-np.inf))  # so that some line answers yes
    scores = np.full(len(labels), -4.0)
    trees = []
    for _ in range(TREES):
        chance = 1 / (1 + np.exp(-scores))
        slope, curve = weights * (labels - chance), weights * chance * (1 - chance)
        asked = random.integers(len(columns), size=QUESTIONS)
        limits = np.minimum(columns[asked, random.integers(len(labels), size=QUESTIONS)], highest[asked])
        answers = columns[asked] > limits[:, None]
        share = np.minimum(1, GUIDES * np.abs(slope) / np.abs(slope).mean())
        guides = np.flatnonzero(random.random(len(share)) < share)
        best = _best_questions(
            answers[:, guides], slope[guides] / share[guides], curve[guides] / share[guides]
        )
        leaf = 2 ** np.arange(DEPTH) @ answers[best]
        votes = RATE * np.bincount(leaf, slope, 2**DEPTH) / (np.bincount(leaf, curve, 2**DEPTH) + SHRINKAGE)
        scores += votes[leaf]
        trees.append((asked[best], limits[best], votes))
    return Trees(*map(np.array, zip(*trees, strict=True)))


def _best_questions(answers: Column, slope: Column, curve: Column) -> list[int]:
    """Level by level, the one question that best divides all the leaves so far."""
    yes, lines = answers.astype("f4"), np.arange(len(slope))
    leaf = np.zeros(len(slope), int)
    best = []
    for level in range(DEPTH):
        by_leaf = np.zeros((len(slope), 2 << level), "f4")
        by_leaf[lines, 2 * leaf], by_leaf[lines, 2 * leaf + 1] = slope, curve
        with_yes = yes @ by_leaf
        sides = np.hstack([with_yes, np.ones(len(slope), "f4") @ by_leaf - with_yes])
        best.append(int((sides[:, ::2] ** 2 / (sides[:, 1::2] + SHRINKAGE)).sum(axis=1).argmax()))
        leaf += answers[best[-1]] * 2**level
    return best
