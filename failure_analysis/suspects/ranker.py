"""Rank a range's commits for each cluster of failures.

changes = Changes(repo, good, bad)
rankings = rank_suspects(changes, [group.members for group in groups])
"""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from failure_analysis.grouping.signatures import Signature
from failure_analysis.suspects.changes import Changes, Vector
from failure_analysis.suspects.reasons import reason
from failure_analysis.suspects.signals import SIGNALS, Evidence, pooled, weigh_up
from testyard_base.masking import Masker

WEIGHTS = Path(__file__).with_name("weights.json")
_SAMPLES = 12  # failures of a cluster
_LISTED = 10
_CLEAR = 0.4  # the probability at which a commit stands out


@dataclass(frozen=True)
class Suspect:
    commit: str
    author: str
    email: str
    subject: str
    probability: float
    why: str
    path: str
    line: int  # in the bad revision; 0 for a file as a whole
    hunk: str
    landed_in: str
    """The merge that brought it into the main line, or else the commit itself."""
    dropped: bool
    """It is not in the bad revision's history, and its absence is what is suspected."""


@dataclass(frozen=True)
class Ranking:
    suspects: list[Suspect]
    """The likeliest few, best first. Commits that cannot matter are left out."""
    stands_out: bool
    summary: str
    chances: dict[str, float]
    """Of every main-line commit, oldest first. What they lack of 1 is the chance that none is the cause."""


@cache
def trained() -> Vector:
    saved = json.loads(WEIGHTS.read_text())
    return np.array([saved[name] for name in SIGNALS], np.float32)


def rank_suspects(
    changes: Changes,
    clusters: Sequence[Sequence[Signature]],
    broke_before: Sequence[Collection[str]] = (),
    masker: Masker | None = None,
    weights: Vector | None = None,
) -> list[Ranking]:
    """Give all of a night's clusters at once, since each tells something about the others.

    `broke_before` has, for each cluster, the files of commits that were proven to have broken its tests.
    """
    weights = trained() if weights is None else weights
    samples = [members[:: math.ceil(len(members) / _SAMPLES)] for members in clusters]
    found = iter(weigh_up([failure for sample in samples for failure in sample], changes))
    return [
        _ranking(changes, [next(found) for _ in sample], weights, masker or Masker()) for sample in samples
    ]


def _ranking(changes: Changes, evidence: list[Evidence], weights: Vector, masker: Masker) -> Ranking:
    values = pooled(evidence)
    odds = np.exp(weights @ values) * (values[0] + 1e-3)
    chances = odds / (odds.sum() + 2)
    suspects = []
    for place in sorted(range(len(chances)), key=lambda place: (-chances[place], -place))[:_LISTED]:
        if values[0, place]:
            commit = changes.commits[place]
            why, spot, line = reason(changes, place, evidence, weights)
            suspects.append(
                Suspect(
                    commit.hash,
                    *map(masker.mask, (commit.author, commit.email, commit.message.partition("\n")[0])),
                    probability=round(float(chances[place]), 4),
                    why=masker.mask(why),
                    path=masker.mask(spot.path),
                    line=line,
                    hunk=masker.mask(spot.mark.edit.hunk(spot.lines[line])) if line else "",
                    landed_in=changes.landings[commit].hash,
                    dropped=commit.dropped,
                )
            )
    landed = {step.hash: 0.0 for step in changes.line if not step.dropped}
    for commit, chance in zip(changes.commits, chances.tolist(), strict=True):
        if not commit.dropped:
            landed[changes.landings[commit].hash] += chance
    stands_out = bool(suspects) and suspects[0].probability >= _CLEAR
    summary = "One commit stands out." if stands_out else "Nothing stands out."
    return Ranking(suspects, stands_out, summary, landed)
