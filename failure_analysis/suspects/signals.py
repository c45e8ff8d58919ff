"""Measure, for a failure and each commit, everything that makes the commit a likelier cause."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from failure_analysis.grouping.signatures import Signature
from failure_analysis.suspects.changes import Changes, Spot, Vector
from failure_analysis.suspects.clues import Clues, gather
from failure_analysis.suspects.leads import SENTENCES, Lead, Leads
from failure_analysis.suspects.tree import Role

_LOGIC = re.compile(r"\b(if|else|for|while|return|case)\b|[<>=!+-]=|&&|\|\|| [-+*/<>] ")
_TRAITS = ("changes anything", "changes code", "lines of code", "lines of logic", "files", "changes tests")
_WORDS = [
    (query, field)
    for query in ("name", "error", "source")
    for field in ("code", "places", "tests", "message")
]
SIGNALS = (*_TRAITS, *SENTENCES, *(f"{query} ~ {field}" for query, field in _WORDS))


@dataclass(frozen=True)
class Evidence:
    clues: Clues
    values: Vector  # a row for each of `SIGNALS`, a column for each commit
    leads: dict[tuple[str, int], Lead]  # the strongest of each kind for each commit


def weigh_up(failures: Sequence[Signature], changes: Changes) -> list[Evidence]:
    leads = Leads(changes)
    traits = np.array([_traits(spots) for spots in changes.by_commit], np.float32).reshape(-1, len(_TRAITS)).T
    return [_evidence(clues, changes, leads.of(clues), traits) for clues in gather(failures, changes)]


def _evidence(clues: Clues, changes: Changes, leads: Iterable[Lead], traits: Vector) -> Evidence:
    best: dict[tuple[str, int], Lead] = {}
    for lead in leads:
        key = lead.kind, lead.spot.commit
        if key not in best or lead.strength > best[key].strength:
            best[key] = lead
    rows = {kind: np.zeros(len(changes.commits), np.float32) for kind in SENTENCES}
    for (kind, commit), lead in best.items():
        rows[kind][commit] = lead.strength
    scores = [changes.indexes[field].scores(clues.queries[query]) for query, field in _WORDS]
    shares = [score / (score.max(initial=0) + 2) for score in scores]
    return Evidence(clues, np.vstack([traits, *rows.values(), *shares]), best)


def _traits(spots: list[Spot]) -> list[float]:
    code = [spot for spot in spots if spot.role is Role.PRODUCT and spot.fresh]
    lines = [line for spot in code for line in spot.text]
    return [
        any(spot.role is not Role.PROSE for spot in spots),
        bool(code),
        math.log1p(len(lines)) / 4,
        math.log1p(sum(bool(_LOGIC.search(line)) for line in lines)) / 3,
        math.log1p(len({spot.path for spot in code})) / 3,
        bool(code) and any(spot.role is Role.TEST for spot in spots),
    ]


def pooled(evidence: Sequence[Evidence]) -> Vector:
    """Of a cluster's failures. One that has a stack says more than many that only fail a check."""
    values = np.array([each.values for each in evidence])
    return np.asarray((values.mean(axis=0) + values.max(axis=0)) / 2, np.float32)
