"""Fit the network that judges whether two failures have one cause, and write its weights.

    python -m benchmarks.train_likeness NIGHTS_DIR...

First it prints figures for each project as grouped by a network that never saw it. The inputs are whatever
`pair_features` returns, so a new signal needs only an entry there and a new run of this command.
"""

import json
import random
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.clusters import Night, load_nights, report
from failure_analysis.grouping.features import Matrix, pair_features
from failure_analysis.grouping.grouping import by_key, group
from failure_analysis.grouping.likeness import WEIGHTS, Network, pair_table
from failure_analysis.grouping.signatures import Signature

UNITS, PAIRS, EPOCHS, PENALTY = 24, 20_000, 10, 1.0
CAUTION = 1.35  # the weight of a pair with two causes: joining them hides one, which is the worse mistake
PLACES = ("same line", "same function", "same file", "near line", "same class", "same test file", "near test")


@dataclass(frozen=True)
class Lesson:
    projects: set[str]
    pairs: Matrix
    same: Matrix
    weights: Matrix


def lesson(nights: list[Night], weight: float, *, listings: bool = True, table: bool = False) -> Lesson:
    leads, causes = [], []
    for night in nights:
        for unit in by_key(night.failures, lambda each: each.key):
            if cause := night.causes.get(unit.lead.case.id):
                leads.append(unit.lead if listings else without_source(unit.lead))
                causes.append(f"{night.project} {cause}")
    first, second = np.triu_indices(len(leads), 1)
    # The pairs within a large cause would drown those that tell a small one from it.
    sizes = Counter(causes)
    share = np.array([sizes[cause] ** -0.25 for cause in causes])
    weights = share[first] * share[second]
    same = np.array(causes)[first] == np.array(causes)[second]
    weights *= weight / weights.sum() * np.where(same, 1, CAUTION)
    features = pair_features(leads)
    if table:  # as if one test function made every check, so that sharing a place proves nothing
        features |= {name: np.maximum(features[name], features["both checks"]) for name in PLACES}
    return Lesson({night.project for night in nights}, pair_table(features), same, weights)


def without_source(failure: Signature) -> Signature:
    """As most runners print it: with no source lines."""
    frames = [frame._replace(source="") for frame in failure.error.frames]
    return replace(failure, error=replace(failure.error, frames=frames, source="", detail=[]))


def lessons(nights: list[Night]) -> list[Lesson]:
    rng = random.Random(0)
    per_project = Counter(night.project for night in nights)
    found = []
    for night in nights:
        weight = 1 / per_project[night.project]
        # With another project's night mixed in, it learns that a large night may have many causes.
        other = rng.choice([each for each in nights if each.project != night.project])
        found += [
            lesson([night], weight),
            lesson([night], weight / 3, listings=False),
            lesson([night], weight * 2 / 3, listings=False, table=True),
            lesson([night, other], weight / 6),
        ]
    return found


def fit(taught: list[Lesson]) -> Network:
    pairs, same, weights = (
        np.concatenate([getattr(each, part) for each in taught]) for part in ("pairs", "same", "weights")
    )
    drawn = np.random.default_rng(0).choice(len(same), PAIRS, p=weights / weights.sum())
    model = MLPClassifier(
        (UNITS,), alpha=PENALTY, batch_size=256, learning_rate_init=0.005, max_iter=EPOCHS, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(pairs[drawn], same[drawn])
    hidden, output = map(np.vstack, zip(model.coefs_, model.intercepts_, strict=True))
    return Network(hidden, output.ravel())


def save(network: Network, names: list[str]) -> None:
    def row(weights: Matrix) -> str:
        return json.dumps([round(float(weight), 3) for weight in weights])

    rows = [
        f'"{name}": {row(weights)}' for name, weights in zip([*names, "bias"], network.hidden, strict=True)
    ]
    WEIGHTS.write_text('{"hidden": {\n' + ",\n".join(rows) + f'\n}},\n"output": {row(network.output)}}}\n')


def main(folders: list[str]) -> None:
    nights = load_nights(folders)
    taught = lessons(nights)
    projects = dict.fromkeys(night.project for night in nights)
    unseen = {name: fit([each for each in taught if name not in each.projects]) for name in projects}
    report("project left out", nights, lambda night: group(night.failures, network=unseen[night.project]))
    save(fit(taught), list(pair_features(nights[0].failures)))


if __name__ == "__main__":
    main(sys.argv[1:])
