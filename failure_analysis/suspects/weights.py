"""Turn signals into chances, with the weights that `benchmarks.train_suspects` fits."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from failure_analysis.suspects.index import Places, Vector
from failure_analysis.suspects.signals import DIRECT, SIGNALS

FILE = Path(__file__).with_name("weights.json")


@dataclass(frozen=True)
class Weights:
    signals: Vector  # in the order of `SIGNALS`
    no_commit: float  # the log of the odds that no commit is the cause, for each that could be
    pairs: dict[str, float]  # for judging whether two failures have one cause

    def chances(self, values: Vector, commits: Places, bonus: Vector | float = 0) -> Vector:
        """That each spot is the cause. What they lack of 1 is the chance that none is."""
        odds = np.exp((self.signals @ values + bonus).astype(np.float64))
        # Words and other tests only tell spots apart: their scale changes with the size of the range.
        evidence = np.exp(self.signals[:DIRECT] @ values[:DIRECT] + bonus).sum()
        doubt = np.count_nonzero(np.bincount(commits)) * np.exp(self.no_commit)
        return np.asarray(odds / odds.sum() * evidence / (evidence + doubt), np.float32)


@cache
def trained() -> Weights:
    saved = json.loads(FILE.read_text())
    signals = np.array([saved["signals"][name] for name in SIGNALS], np.float32)
    return Weights(signals, saved["no commit"], saved["pairs"])
