"""Which commits to try next, and when the culprit is certain, for a test that may be flaky.

Commits are numbered from 0, the last good one, to the first bad one. Each account of the runs so far names a
culprit and how often the test fails before and after it. Bayes's rule weighs them against each other, and
against the accounts in which no commit makes a difference. A steady test costs a plain bisection and a few
confirming runs; one that contradicts itself is repeated until the doubt is gone. The suspects' ranking and
the tests' record only set what is believed at the start.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from testyard.bisection.record import Result

CERTAIN = 0.998
CERTAIN_IF_RANKED = 0.9985  # a ranking can be surer than it should be
SUSPECTED = 0.9  # from here on, runs go to the suspect and its parent
CONFIRMATIONS = 2  # failures of the culprit, and passes of its parent
UNCLEAR_TRIES = 3
MAX_RUNS = 120
_DISTRUST = 0.1  # the belief that the ranking is useless
_CARRIES_OVER = 0.02  # no record makes a pair of rates less likely than this: tests may act otherwise alone

# How often the test fails before the culprit and after it, and how far that is believed at the start.
_RATES = (
    (0.01, 0.99, 0.55), (0.15, 0.99, 0.1), (0.35, 0.99, 0.07),
    (0.01, 0.7, 0.1), (0.01, 0.35, 0.06), (0.2, 0.7, 0.02),
    (0.01, 0.01, 0.03), (0.2, 0.2, 0.02), (0.5, 0.5, 0.02), (0.99, 0.99, 0.03),
)  # fmt: skip
_BEFORE, _AFTER, _BELIEF = np.array(_RATES).T[:, :, None]


@dataclass(frozen=True)
class Finding:
    """One suspect is the culprit. Several cannot be told apart. With none, `reason` says why."""

    suspects: range
    reason: str


@dataclass(frozen=True)
class Hints:
    """What is known before the first run."""

    chances: Sequence[float] = ()  # that each commit after the good one is the culprit
    passes: int = 0  # of the tests, in the latest runs before they broke
    fails: int = 0
    flaked: bool = False  # they also passed on the bad commit

    def beliefs(self) -> NDArray[np.float64]:
        """In each pair of rates. That the tests always or never fail now is not for the past to say."""
        if not self.passes:
            return np.asarray(_BELIEF)
        fit = _BEFORE**self.fails * (1 - _BEFORE) ** self.passes * _AFTER * (1 - _AFTER) ** self.flaked
        constant = (_BEFORE == _AFTER) & (np.abs(_AFTER - 0.5) > 0.4)
        return np.asarray(
            _BELIEF * np.where(constant, 1, np.maximum(fit / fit[~constant].max(), _CARRIES_OVER))
        )

    def shares(self, commits: int) -> NDArray[np.float64]:
        """Of the blame, for each commit after the good one."""
        ranked = np.array(self.chances or np.zeros(commits - 1))
        # That no commit is to blame has accounts of its own, but a ranking that says little stays small.
        ranked = ranked / max(ranked.sum(), 0.5) * (1 - _DISTRUST)
        return np.asarray(ranked + (1 - ranked.sum()) / len(ranked))


def decide(
    commits: int, runs: Sequence[tuple[int, Result]], width: int = 1, hints: Hints | None = None
) -> Finding | list[int]:
    """The end of the search, or up to `width` commits to try at once."""
    tally = Counter(runs)
    usable = [at for at in range(commits) if not _untestable(tally, at)]
    if len(usable) < 2 or usable[-1] != commits - 1:
        return Finding(range(0), "The tests cannot be run at the ends of the range.")
    passes, fails = ([tally[at, result] for at in usable] for result in (Result.PASSED, Result.FAILED))
    accounts = _Accounts(usable, passes, fails, hints or Hints())
    chances, nobody = accounts.by_gap, accounts.nobody
    best = max(range(len(chances)), key=chances.__getitem__)
    parent, culprit = usable[best], usable[best + 1]
    enough = CERTAIN_IF_RANKED if hints and any(hints.chances) else CERTAIN
    if chances[best] > enough and min(passes[best], fails[best + 1]) >= CONFIRMATIONS:
        tried = [f"{fails[at]} of {fails[at] + passes[at]}" for at in (best + 1, best)]
        if culprit == parent + 1:
            return Finding(
                range(culprit, culprit + 1), "{} runs failed on it, and {} on its parent.".format(*tried)
            )
        return Finding(
            range(parent + 1, culprit + 1),
            "All but the last of these could not be built, gave no result or failed in another way.",
        )
    if nobody > CERTAIN or (len(runs) >= MAX_RUNS and nobody > 0.5):
        seen = f"{sum(fails)} of {sum(fails) + sum(passes)} runs failed"
        return Finding(range(0), f"No commit makes a difference: {seen}, on old and new commits alike.")
    if len(runs) >= MAX_RUNS:
        return Finding(range(0), f"The tests are too erratic: {len(runs)} runs did not single out a commit.")
    if chances[best] > SUSPECTED * (1 - nobody):
        pair = sorted((best, best + 1), key=lambda at: passes[at] + fails[at])
        return [usable[at] for at in pair[:width]]
    return [usable[at] for at in accounts.spread(width)]


def _untestable(tally: Counter[tuple[int, Result]], at: int) -> bool:
    if tally[at, Result.PASSED] or tally[at, Result.FAILED]:
        return False
    return bool(tally[at, Result.UNBUILDABLE]) or tally[at, Result.UNCLEAR] >= UNCLEAR_TRIES


class _Accounts:
    """The chance of each account, given the runs on the usable commits."""

    def __init__(self, usable: list[int], passes: list[int], fails: list[int], hints: Hints) -> None:
        passed, failed = np.cumsum(passes), np.cumsum(fails)
        before = _BEFORE**failed * (1 - _BEFORE) ** passed
        after = _AFTER ** (failed[-1] - failed) * (1 - _AFTER) ** (passed[-1] - passed)
        # A row for each pair of rates, and a column for the gap after each usable commit.
        shares = np.add.reduceat(hints.shares(usable[-1] + 1), usable[:-1])
        self._chances = hints.beliefs() * (before * after)[:, :-1] * shares
        self._chances /= self._chances.sum()
        blames = (_BEFORE != _AFTER).ravel()
        self.by_gap: list[float] = self._chances[blames].sum(axis=0).tolist()
        self.nobody = float(self._chances[~blames].sum())

    def most_telling(self) -> int:
        """The commit whose next run says most about which account is true."""
        bad = np.pad(self._chances.cumsum(axis=1), ((0, 0), (1, 0)))
        good = bad[:, -1:] - bad
        noise = (bad * _entropy(_AFTER) + good * _entropy(_BEFORE)).sum(axis=0)
        return int(np.argmax(_entropy((bad * _AFTER + good * _BEFORE).sum(axis=0)) - noise))

    def spread(self, count: int) -> list[int]:
        """Commits that cut the doubt into even parts, the most telling one among them."""
        bad_by, telling = np.cumsum([0, *self.by_gap]), self.most_telling()
        cuts = {int(np.abs(bad_by - bad_by[-1] * (part + 1) / (count + 1)).argmin()) for part in range(count)}
        if len(cuts) == count:
            cuts.remove(min(cuts, key=lambda cut: abs(cut - telling)))
        return sorted({*cuts, telling})


def _entropy(chance: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))
