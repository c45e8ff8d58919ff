"""Train the evidence ranker and write its weights: python -m benchmarks.train_ranker LOGS_DIR"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.random import Generator
from sklearn.neural_network import MLPClassifier

from benchmarks.labelled_logs import Case, read_cases
from failure_analysis.logs.columns import Column, above, below
from failure_analysis.logs.features import candidates
from failure_analysis.logs.ranker import DEPTH, WEIGHTS, Network, Ranker, Trees

NETWORKS, UNITS, ROUNDS, LINES_PER_ROUND = 2, 48, 24, 12_000
HIDDEN_FEATURES = 0.2  # hidden for a whole log at once, so that no one tool's habit decides
HIDDEN_VALUES = 0.1
TREES = 300
BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.1,
    "max_depth": DEPTH,
    "extra_trees": True,
    "feature_fraction": 0.08,
    "lambda_l2": 60,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Lines(NamedTuple):
    features: Column
    labels: Column
    weights: Column
    logs: Column  # which log each is from


def train(cases: Sequence[Case]) -> Ranker:
    cases = [case for case in cases if case.labels.any()]
    random = np.random.default_rng(0)
    lines = sample(cases, random)
    # Projects count alike for the trees. The networks would learn a lone log by heart at that weight.
    sizes = Counter(case.project for case in cases)
    even = np.array([12 / sizes[case.project] for case in cases])[lines.logs]
    dataset = lightgbm.Dataset(lines.features, lines.labels, weight=lines.weights * even)
    trees = export(lightgbm.train(BOOSTING, dataset, TREES))
    lines = lines._replace(weights=lines.weights * np.sqrt(even))
    hidden, biases, output = zip(*(fit_network(lines, random) for _ in range(NETWORKS)), strict=True)
    # The mean of several networks is one wider network.
    return Ranker(Network(np.hstack(hidden), np.hstack(biases), np.hstack(output) / NETWORKS), trees)


def sample(cases: Sequence[Case], random: Generator) -> Lines:
    """The labelled lines, those hardest to tell from them, and a few of the rest that stand for all."""
    logs = []
    for number, case in enumerate(cases):
        labels = case.labels
        near = above(labels, 7) + below(labels, 7) > 0
        likely = np.isin(case.rows, candidates(case.page, 120))
        chance = np.select([labels, near, likely], [min(1, 40 / labels.sum()), 1, 0.5], 0.04)
        # Long and short labels count about alike.
        weights = np.where(labels, 3 * min(1, 8 / labels.sum()) ** 0.8, 1) / chance
        taken = np.flatnonzero(random.random(len(chance)) < chance)
        logs.append((case.features[taken].astype("f4"), labels[taken], weights[taken], [number] * len(taken)))
    return Lines(*map(np.concatenate, zip(*logs, strict=True)))


def fit_network(lines: Lines, random: Generator) -> Network:
    centre, spread = lines.features.mean(axis=0), np.maximum(lines.features.std(axis=0), 0.5)
    scaled = (lines.features - centre) / spread / ((1 - HIDDEN_FEATURES) * (1 - HIDDEN_VALUES))
    roots = np.sqrt(lines.weights)  # applied once in drawing a line and once in its loss
    model = MLPClassifier(
        (UNITS,), alpha=0.05, batch_size=256, learning_rate_init=0.003, random_state=random.integers(2**31)
    )
    rounds = []
    for _ in range(ROUNDS):
        drawn = random.choice(len(roots), LINES_PER_ROUND, p=roots / roots.sum())
        shown = scaled[drawn]
        shown *= (random.random((lines.logs.max() + 1, len(centre))) > HIDDEN_FEATURES)[lines.logs[drawn]]
        shown *= random.random(shown.shape, "f4") > HIDDEN_VALUES
        model.partial_fit(shown, lines.labels[drawn], sample_weight=roots[drawn], classes=[False, True])
        hidden = model.coefs_[0] / spread[:, None]  # so that the product need not scale its features
        rounds.append((hidden, model.intercepts_[0] - centre @ hidden, model.coefs_[1].flatten()))
    # The mean of the later rounds is steadier than the last.
    return Network(*(np.mean(layer, axis=0) for layer in zip(*rounds[ROUNDS // 2 :], strict=True)))


def export(booster: lightgbm.Booster) -> Trees:
    """Makes every tree full, by repeating a leaf that ends early on both sides of a dummy question."""
    rows = []
    for tree in booster.dump_model()["tree_info"]:
        level: list[dict[str, Any]] = [tree["tree_structure"]]
        questions = []
        for _ in range(DEPTH):
            questions += [(node.get("split_feature", 0), node.get("threshold", 0)) for node in level]
            level = [node.get(side, node) for node in level for side in ("left_child", "right_child")]
        rows.append((*zip(*questions, strict=True), [leaf["leaf_value"] for leaf in level]))
    asked, limits, votes = zip(*rows, strict=True)
    return Trees(np.array(asked), np.array(limits, "f4"), np.array(votes, "f4"))


if __name__ == "__main__":
    labelled = list(read_cases(Path(sys.argv[1])))
    train(labelled).save(WEIGHTS)
    print(f"Trained on {len(labelled)} logs and wrote {WEIGHTS}")
