"""Judge whether two failures have one cause by where they point, as well as by how they look."""

from collections.abc import Sequence

import numpy as np

from failure_analysis.grouping.features import Matrix, pair_features
from failure_analysis.grouping.grouping import Group, Judge
from failure_analysis.grouping.guards import apart, different_codes
from failure_analysis.grouping.likeness import Network, judged
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.index import Places
from failure_analysis.suspects.weights import Weights, trained

_TOGETHER = 1.5  # times as likely as chance to have one culprit, which overrules the guards
_SURE = 0.7  # that one spot causes both


def by_changes(
    changes: Changes, weights: Weights | None = None, network: Network | None = None
) -> Judge | None:
    """For `group`. None if no commit can matter."""

    def judge(groups: Sequence[Group]) -> Matrix:
        values = changes.signals.measure(changes.clues([each.members for each in groups]))
        chances = np.array([(weights or trained()).chances(each, changes.signals.commits) for each in values])
        pairs = pair_signals(groups, chances, changes, weights or trained(), network)
        return _chances(groups, pairs, weights or trained())

    return judge if changes.spots else None


def pair_signals(
    groups: Sequence[Group], chances: Matrix, changes: Changes, weights: Weights, network: Network | None
) -> dict[str, Matrix]:
    """`chances` has a row for each group and a column for each spot."""
    leads, traits, commits = [each.lead for each in groups], changes.signals.traits, changes.signals.commits
    features = pair_features(leads)
    alike = judged(features, network)
    prior = np.exp(weights.signals[: len(traits)] @ traits)
    spots = np.vstack([chances, prior / prior.sum()])
    spots /= spots.sum(axis=1, keepdims=True)
    return {
        "alike": np.log((alike + 0.01) / (1.01 - alike)) / 2,
        "one commit": _agreement(_by_commit(spots, commits), 1e-4),
        "one spot": _agreement(spots, 1e-5),
        "no crashes": features["no crashes"],
        "bias": np.ones_like(alike),
        "sure": chances @ chances.T,
        "guarded": apart(leads, [len(each.members) for each in groups], features).astype(np.float32),
    }


def _by_commit(spots: Matrix, commits: Places) -> Matrix:
    return np.array([np.bincount(commits, row) for row in spots], np.float32)


def _agreement(rows: Matrix, floor: float) -> Matrix:
    """The log of how much likelier the evidence is if two failures have one answer. The prior comes last."""
    return np.asarray(np.log((rows[:-1] / (rows[-1] + floor)) @ rows[:-1].T + 0.1) / 2, np.float32)


def _chances(groups: Sequence[Group], pairs: dict[str, Matrix], weights: Weights) -> Matrix:
    odds = np.sum([weight * pairs[name] for name, weight in weights.pairs.items()], axis=0)
    sure = pairs["sure"] > _SURE
    chances = np.maximum((1 + np.tanh(odds / 2)) / 2, pairs["sure"] * sure)
    overruled = sure | (pairs["one commit"] > np.log(_TOGETHER) / 2)
    never = different_codes([each.lead for each in groups]) | ((pairs["guarded"] > 0) & ~overruled)
    return np.where(never, np.float32(-np.inf), chances)
