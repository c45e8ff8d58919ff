"""Rank a range's commits for each cluster of failures.

changes = Changes(repo, good, bad)
groups = group(failures, judge=by_changes(changes))
rankings = rank_suspects(changes, [each.members for each in groups])
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from failure_analysis.grouping.signatures import Signature
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.index import Vector
from failure_analysis.suspects.reasons import Reasons
from failure_analysis.suspects.weights import Weights, trained
from testyard_base.masking import Masker

_LISTED = 10
_CLEAR = 0.5  # the probability at which a commit stands out
_BROKE_BEFORE = 1.0  # log-odds, by judgement: no benchmark has a history of culprits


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


def rank_suspects(
    changes: Changes,
    clusters: Sequence[Sequence[Signature]],
    broke_before: Sequence[Collection[str]] = (),
    masker: Masker | None = None,
    weights: Weights | None = None,
) -> list[Ranking]:
    """Give all of a night's clusters at once: the tests that are in none are taken to pass.

    `broke_before` has, for each cluster, the files of commits that were proven to have broken its tests.
    """
    clues, rankings = changes.clues(clusters), []
    for place, values in enumerate(changes.signals.measure(clues)):
        files = broke_before[place] if broke_before else ()
        bonus = np.zeros(len(changes.spots), np.float32)
        bonus[[spot.number for path in files for spot in changes.by_path.get(path, ())]] = _BROKE_BEFORE
        chances = (weights or trained()).chances(values, changes.signals.commits, bonus)
        rankings.append(_ranking(changes, chances, Reasons(changes, clues[place], files), masker or Masker()))
    return rankings


def _ranking(changes: Changes, of_spots: Vector, reasons: Reasons, masker: Masker) -> Ranking:
    chances = np.bincount(changes.signals.commits, of_spots, len(changes.commits))
    suspects = []
    for place in np.argsort(chances, kind="stable")[::-1][: min(_LISTED, np.count_nonzero(chances))]:
        commit = changes.commits[place]
        spot = max(changes.by_commit[place], key=lambda spot: float(of_spots[spot.number]))
        why, line = reasons.of(spot)
        mark = spot.marks[line]
        suspects.append(
            Suspect(
                commit=commit.hash,
                author=masker.mask(commit.author),
                email=masker.mask(commit.email),
                subject=masker.mask(commit.message.partition("\n")[0])[:200],
                probability=round(float(chances[place]), 4),
                why=masker.mask(why),
                path=masker.mask(spot.path),
                line=line,
                hunk=mark.edit.hunk(mark.offset, masker.mask) if line else "",
                landed_in=changes.landings[commit].hash,
                dropped=commit.dropped,
            )
        )
    landed = {step.hash: 0.0 for step in changes.line if not step.dropped}
    for commit, chance in zip(changes.commits, chances.tolist(), strict=True):
        if not commit.dropped:
            landed[changes.landings[commit].hash] += chance
    stands_out = bool(suspects) and suspects[0].probability >= _CLEAR
    return Ranking(suspects, stands_out, _summary(changes, stands_out), landed)


def _summary(changes: Changes, stands_out: bool) -> str:
    total, live = len(changes.commits), sum(map(bool, changes.by_commit))
    if not total:
        return "Nothing stands out: the good revision and the bad one are the same commit."
    if not live:
        return "Nothing stands out: the commits changed only documents and comments, or were reverted."
    if total == 1:
        return "There is one commit" + (
            ", and it stands out." if stands_out else ", but little points at it."
        )
    return f"{'One' if stands_out else 'Nothing'} stands out among {total:,} commits."
