"""Fit the network that judges whether two failures have one cause, and write its weights.

    python -m benchmarks.train_likeness NIGHTS_DIR...

First it prints figures cross-validated by package: each package is grouped by a network that never saw it.
"""

import json
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.clusters import Night, load_nights, report
from failure_analysis.grouping.features import Matrix, pair_features
from failure_analysis.grouping.grouping import by_key, group
from failure_analysis.grouping.likeness import WEIGHTS, Network, pair_table
from failure_analysis.grouping.signatures import Signature

UNITS, STEPS, BATCH, RATE, DECAY = 24, 2000, 256, 0.02, 1e-3


@dataclass(frozen=True)
class Lesson:
    packages: set[str]
    pairs: Matrix
    same: Matrix
    weights: Matrix


def lesson(nights: list[Night], weight: float, *, listings: bool = True) -> Lesson:
    leads, causes = [], []
    for night in nights:
        for unit in by_key(night.failures, lambda each: each.key):
            leads.append(unit.lead if listings else without_source(unit.lead))
            causes.append(f"{night.package} {night.causes[unit.lead.case.id]}")
    first, second = np.triu_indices(len(leads), 1)
    # The pairs within a large cause would drown those that tell a small one from it.
    sizes = Counter(causes)
    share = np.array([sizes[cause] ** -0.25 for cause in causes])
    weights = share[first] * share[second]
    same = np.array(causes)[first] == np.array(causes)[second]
    return Lesson(
        {n.package for n in nights}, pair_table(pair_features(leads)), same, weight * weights / weights.sum()
    )


def without_source(failure: Signature) -> Signature:
    """As most runners print it: with no source lines."""
    frames = [frame._replace(source="") for frame in failure.error.frames]
    return replace(failure, error=replace(failure.error, frames=frames, source="", detail=[]))


def lessons(nights: list[Night]) -> list[Lesson]:
    rng = random.Random(0)
    per_package = Counter(night.package for night in nights)
    found = []
    for night in nights:
        weight = 1 / per_package[night.package]
        # With another package's night mixed in, it learns that a large night may have many causes.
        other = rng.choice([each for each in nights if each.package != night.package])
        found += [
            lesson([night], weight),
            lesson([night], weight / 3, listings=False),
            lesson([night, other], weight / 6),
        ]
    return found


def fit(taught: list[Lesson]) -> Network:
    """Adam on the log loss."""
    pairs, same, weights = (
        np.concatenate([getattr(each, part) for each in taught]) for part in ("pairs", "same", "weights")
    )
    rng = np.random.default_rng(0)
    shapes = ((pairs.shape[1] + 1, UNITS), (UNITS + 1,))
    layers = [rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes]
    network = Network(*layers)
    means, squares = ([np.zeros(shape) for shape in shapes] for _ in range(2))
    for step, batch in enumerate(rng.choice(len(same), (STEPS, BATCH), p=weights / weights.sum())):
        active = network.activations(pairs[batch])
        error = (network.chances(pairs[batch]) - same[batch]) / BATCH
        back = np.outer(error, network.output[:-1]) * (active > 0)
        slopes = (
            np.vstack([pairs[batch].T @ back, back.sum(axis=0)]),
            np.append(error @ active, error.sum()),
        )
        for layer, slope, mean, square in zip(layers, slopes, means, squares, strict=True):
            slope += DECAY * layer
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            layer -= RATE * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-8)
    return network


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
    packages = dict.fromkeys(night.package for night in nights)
    unseen = {name: fit([each for each in taught if name not in each.packages]) for name in packages}
    report("cross-validated", nights, lambda night: group(night.failures, network=unseen[night.package]))
    bare = [replace(night, failures=[*map(without_source, night.failures)]) for night in nights]
    report("with no source", bare, lambda night: group(night.failures, network=unseen[night.package]))
    save(fit(taught), list(pair_features(nights[0].failures)))


if __name__ == "__main__":
    main(sys.argv[1:])
