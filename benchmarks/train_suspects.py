"""Fit the weights that rank suspects and group failures by them, and write them.

    python -m benchmarks.train_suspects PYTEST_NIGHTS_DIR HISTORY_NIGHTS_DIR [RANKINGS.json]

First it prints figures for each project under weights, and a likeness network, that never saw it. Those
rankings are saved with their culprits if a file is named. The first folder only trains those networks.
"""

import json
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from sklearn.linear_model import LogisticRegression

from benchmarks import train_likeness
from benchmarks.clusters import load_nights
from benchmarks.suspects import Fault, History, Outcome, load_histories, ranking_of, report, triage
from failure_analysis.grouping.grouping import Group, by_key
from failure_analysis.grouping.likeness import Network
from failure_analysis.suspects.index import Vector
from failure_analysis.suspects.judging import by_changes, pair_signals
from failure_analysis.suspects.ranker import rank_suspects
from failure_analysis.suspects.signals import DIRECT, SIGNALS
from failure_analysis.suspects.weights import FILE, Weights

# The nights have no fault in a test, a build file or a moved line, so these are set by judgement.
JUDGED = {"not a test": 5, "is the test": 4.5, "not a tool": 2, "fresh": 2}
USUAL, PENALTY, WORDS_PENALTY = 0.7, 6, 60  # So few faults can only nudge a weight away from the usual one.
NO_CULPRIT = 0.1  # the share of new failures that no commit is taken to cause
PAIRS = ("alike", "one commit", "one spot", "no crashes", "bias")
CAUTION = 2  # the weight of a pair with two causes: joining them hides one, which is the worse mistake


@dataclass(frozen=True)
class Lesson:
    history: History
    faults: list[Vector]  # the signals of each fault's failures
    units: list[Group]  # one for each signature
    of_units: list[Vector]


def lesson(history: History) -> Lesson:
    changes, failures = history.changes, history.night.failures
    units = by_key((each for each in failures if not each.crash), lambda each: each.key)
    causes = [[each for each in failures if each.case.id in fault.tests] for fault in history.faults]
    faults, of_units = (
        list(changes.signals.measure(changes.clues(clusters)))
        for clusters in (causes, [each.members for each in units])
    )
    return Lesson(history, faults, units, of_units)


def guilty(history: History, fault: Fault) -> tuple[Vector, Vector]:
    """Which spots are the culprit's, and which one of them is nearest to the fault."""
    changes = history.changes
    own = np.array([changes.commits[spot.commit].hash == fault.commit for spot in changes.spots])
    near = [spot for spot in changes.by_path[fault.file] if own[spot.number]]
    spot = min(near, key=lambda spot: (min(abs(line - fault.line) for line in spot.marks), not spot.fresh))
    return own, np.arange(len(own)) == spot.number


def fit_signals(taught: list[Lesson]) -> Weights:
    """A softmax over spots that should name the right commit, and the right spot of it."""
    faults = [(each.history, fault) for each in taught for fault in each.history.faults]
    table = np.hstack([values for each in taught for values in each.faults]).T.astype(np.float64)
    own, spot = map(np.concatenate, zip(*(guilty(*each) for each in faults), strict=True))
    owner = np.repeat(np.arange(len(faults)), [len(history.changes.spots) for history, _ in faults])
    penalty = np.array([WORDS_PENALTY if name.startswith("words") else PENALTY for name in SIGNALS])

    def loss(weights: Vector) -> tuple[float, Vector]:
        odds = np.exp(table @ weights)
        total, of_commit, of_spot = (np.bincount(owner, odds * part) for part in (1, own, spot))
        slope = odds / total[owner] - (odds * own / of_commit[owner] + spot) / 2
        cost = np.log(total).sum() - np.log(of_commit * of_spot).sum() / 2
        return cost + penalty @ (weights - USUAL) ** 2, slope @ table + 2 * penalty * (weights - USUAL)

    bounds = [(JUDGED.get(name, 0), JUDGED.get(name)) for name in SIGNALS]
    weights = minimize(loss, np.full(len(SIGNALS), USUAL), jac=True, bounds=bounds).x
    odds = np.exp(table[:, :DIRECT] @ weights[:DIRECT])
    commits = np.array([sum(map(bool, history.changes.by_commit)) for history, _ in faults])

    def doubt(no_commit: float) -> float:
        """Each night as it was, and with its culprit taken out."""
        rest, total, innocent = (
            commits * np.exp(no_commit),
            *(np.bincount(owner, odds * x) for x in (1, ~own)),
        )
        return (1 - NO_CULPRIT) * np.log1p(rest / total).sum() + NO_CULPRIT * np.log1p(innocent / rest).sum()

    return Weights(weights.astype(np.float32), float(minimize_scalar(doubt, bounds=(-20, 20)).x), {})


def fit(taught: list[Lesson], network: Network | None) -> Weights:
    weights, tables, answers, shares = fit_signals(taught), [], [], []
    for each in taught:
        changes, night = each.history.changes, each.history.night
        chances = np.array([weights.chances(values, changes.signals.commits) for values in each.of_units])
        pairs = pair_signals(each.units, chances, changes, weights, network)
        causes = np.array([night.causes.get(unit.lead.case.id, "") for unit in each.units])
        first, second = np.nonzero(np.triu(np.outer(causes != "", causes != ""), 1))
        sizes = Counter(causes)
        share = np.array([sizes[cause] ** -0.5 for cause in causes])
        tables.append(np.array([pairs[name][first, second] for name in PAIRS]).T)
        answers.append(same := causes[first] == causes[second])
        share = share[first] * share[second]
        shares.append(10 * share / share.sum() * np.where(same, 1, CAUTION))
    model = LogisticRegression(fit_intercept=False)
    model.fit(np.vstack(tables), np.concatenate(answers), np.concatenate(shares))
    return replace(weights, pairs=dict(zip(PAIRS, model.coef_[0].tolist(), strict=True)))


def left_out(taught: list[Lesson], networks: dict[str, Network]) -> dict[History, Outcome]:
    outcomes = {}
    for project, network in networks.items():
        weights = fit([each for each in taught if each.history.night.project != project], network)
        judge = partial(by_changes, weights=weights, network=network)
        for history in (each.history for each in taught if each.history.night.project == project):
            outcomes[history] = triage(history, judge, partial(rank_suspects, weights=weights))
    return outcomes


def save(weights: Weights) -> None:
    signals = {name: round(float(weight), 3) for name, weight in zip(SIGNALS, weights.signals, strict=True)}
    pairs = {name: round(weight, 3) for name, weight in weights.pairs.items()}
    saved = {"signals": signals, "no commit": round(weights.no_commit, 3), "pairs": pairs}
    FILE.write_text(json.dumps(saved, indent=1) + "\n")


def save_rankings(outcomes: dict[History, Outcome], file: Path) -> None:
    rows = [
        {"night": history.id, "culprit": fault.commit, "chances": ranking_of(fault, outcome).chances}
        for history, outcome in outcomes.items()
        for fault in history.faults
    ]
    file.write_text(json.dumps(rows))


def main(pytest_folder: str, history_folder: str, rankings: str | None = None) -> None:
    of_likeness = train_likeness.lessons(load_nights([pytest_folder, history_folder]))
    with TemporaryDirectory() as scratch:
        taught = [lesson(history) for history in load_histories(Path(history_folder), Path(scratch))]
        networks = {
            project: train_likeness.fit([each for each in of_likeness if project not in each.projects])
            for project in dict.fromkeys(each.history.night.project for each in taught)
        }
        outcomes = left_out(taught, networks)
        report("project left out", outcomes)
        if rankings:
            save_rankings(outcomes, Path(rankings))
        save(fit(taught, None))


if __name__ == "__main__":
    main(*sys.argv[1:])
