"""Measure, for a failure and each changed spot, everything that makes the spot a likelier cause.

Each signal is larger for a likelier cause, so that training need fit no negative weight.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from failure_analysis.suspects.calls import Calls
from failure_analysis.suspects.clues import Clues, bystanders
from failure_analysis.suspects.history import History, Spot
from failure_analysis.suspects.index import Index, Vector
from failure_analysis.suspects.leads import KINDS, OF_TESTS, Leads
from failure_analysis.suspects.tree import Role
from failure_analysis.words import terms

_LOGIC = re.compile(r"\b(if|else|for|while|return|case)\b|[<>=!+-]=|&&|\|\|| [-+*/<>] ")
_INERT = re.compile(r"\W*$|\s*(import|from|export|use|using|package|#\s*include)\b|.*\brequire\(")
_FAINT = 0.3  # of a lead through a test's lines that the commit only moved
_NEAR = 15  # lines

_TRAITS = (
    "not a test", "not a tool", "fresh", "in a function", "in an old function", "has logic", "has statements",
    "share of its commit",
)  # fmt: skip
_OF_SPOT, _OF_COMMIT = ("code", "function", "path", "context"), ("tests", "message", "places")
_WORDS = tuple(f"words of {field}" for field in (*_OF_SPOT, *_OF_COMMIT))
_LINKS = (*KINDS, "is the test", "reachable", "nearness")
_CONTRASTS = ("nearer than other tests", "far from other tests", "far from every other test")
SIGNALS = (*_TRAITS, *_LINKS, *_WORDS, *_CONTRASTS)
DIRECT = len(_TRAITS) + len(_LINKS)  # so many come first


class Signals:
    def __init__(self, history: History) -> None:
        self.history, self.leads, self.calls = history, Leads(history), Calls(history)
        self.commits = np.array([spot.commit for spot in history.spots], np.intp)
        self.indexes = _indexes(history)
        self.traits = _traits(history)
        self._fresh = np.array([1 if spot.fresh else _FAINT for spot in history.spots], np.float32)

    def measure(self, clusters: Sequence[Sequence[Clues]]) -> Iterator[Vector]:
        """For each cluster, a row for each of `SIGNALS` and a column for each spot."""
        sample = bystanders([clues for cluster in clusters for clues in cluster], self.history)
        others = np.array([self._closeness(clues)[2] for clues in sample or [Clues("")]])
        usual = [-others.mean(axis=0), -others.max(axis=0)]
        for cluster in clusters:
            rows = []
            for links, wording, closeness in map(self._closeness, cluster):
                nearer = -(others > closeness).sum(axis=0, dtype=np.uint8).astype(np.float32) / len(others)
                rows.append(np.vstack([*links.values(), wording, nearer]))
            # One failure that has a stack says more than many that only fail a check.
            values = np.array(rows)
            yield np.vstack([self.traits, 0.7 * values.mean(axis=0) + 0.3 * values.max(axis=0), *usual])

    def _closeness(self, clues: Clues) -> tuple[dict[str, Vector], Vector, Vector]:
        """The last part leaves out all that only a failed test can have, so that any two tests compare."""
        links = self._links(clues)
        wording = {name: self._wording(query) for name, query in clues.queries.items()}
        own = links["called"] + links["namesake"] + links["test"] + links["nearness"]
        closeness = (own + (wording["name"] + wording["source"]).sum(axis=0)) / 4
        return links, np.sum([*wording.values()], axis=0), closeness

    def _wording(self, query: dict[str, float]) -> Vector:
        rows = [self.indexes[field].scores(query) for field in _OF_SPOT]
        return np.array(rows + [self.indexes[field].scores(query)[self.commits] for field in _OF_COMMIT])

    def _links(self, clues: Clues) -> dict[str, Vector]:
        rows = {kind: np.zeros(len(self.commits), np.float32) for kind in _LINKS}
        for lead in self.leads.of(clues):
            rows[lead.kind][lead.spots] = np.maximum(rows[lead.kind][lead.spots], lead.strength)
        for kind in OF_TESTS:
            rows["is the test"] = np.maximum(rows["is the test"], rows[kind])
            commits, led = np.zeros(len(self.history.commits), np.float32), np.flatnonzero(rows[kind])
            np.maximum.at(commits, self.commits[led], self._fresh[led])
            rows[kind] = commits[self.commits]
        steps, _ = self.calls.reach(clues.names)
        reachable = np.maximum(steps > 0, rows["stack function"] > 0).astype(np.float32)
        return rows | {
            "reachable": reachable,
            "nearness": (steps > 0) / np.maximum(steps, 1, dtype=np.float32),
        }


def _traits(history: History) -> Vector:
    sizes: Counter[tuple[int, Role, bool]] = Counter()
    for spot in history.spots:
        sizes[spot.commit, spot.role, spot.fresh] += len(spot.text)
    rows = [
        (
            -(spot.role is Role.TEST),
            -(spot.role is Role.SUPPORT),
            -(not spot.fresh),
            bool(spot.blocks),
            -(bool(spot.blocks) and spot.blocks[-1].first in spot.marks),
            any(map(_LOGIC.search, spot.text.values())),
            not all(map(_INERT.match, spot.text.values())),
            math.log(len(spot.text) / max(sizes[spot.commit, spot.role, f] for f in (True, spot.fresh))) / 2,
        )
        for spot in history.spots
    ]
    return np.array(rows, np.float32).reshape(-1, len(_TRAITS)).T


def _indexes(history: History) -> dict[str, Index]:
    def of_spots(text: Callable[[Spot], str]) -> Index:
        bags = [set() if spot.role is Role.TEST else terms(text(spot)) for spot in history.spots]
        return Index(bags, [spot.commit for spot in history.spots])

    def of_commits(role: Role, text: Callable[[Spot], str]) -> Index:
        texts = [
            {text(spot) for spot in some if spot.role is role and spot.fresh} for some in history.by_commit
        ]
        return Index([terms(" ".join(some)) for some in texts], range(len(texts)))

    def context(spot: Spot) -> str:
        if not spot.blocks:
            return ""
        first, last = min(spot.text) - _NEAR, max(spot.text) + _NEAR
        block = spot.blocks[-1]
        return history.tree.outline(spot.path).text(max(block.first, first), min(block.last, last))

    return {
        "code": of_spots(_code),
        "function": of_spots(_function),
        "path": of_spots(_path),
        "context": of_spots(context),
        "tests": of_commits(Role.TEST, lambda spot: f"{_path(spot)} {_function(spot)} {_code(spot)}"),
        "message": of_commits(Role.PRODUCT, lambda spot: history.commits[spot.commit].message[:1000]),
        "places": of_commits(Role.PRODUCT, lambda spot: f"{_path(spot)} {_function(spot)}"),
    }


def _code(spot: Spot) -> str:
    return " ".join(spot.text.values())


def _function(spot: Spot) -> str:
    return " ".join(block.name for block in spot.blocks)


def _path(spot: Spot) -> str:
    return spot.path.rpartition(".")[0] or spot.path
