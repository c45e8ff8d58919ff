"""How long a batch will keep its machines, judged from the runs that have ended."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Run:
    """A reservation that has ended: the request's keys and limit, and how long it lasted."""

    keys: tuple[str, ...]
    limit: float
    duration: float


class History:
    """Recent runs by key. Give them oldest first."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._runs: dict[str, deque[Run]] = defaultdict(lambda: deque(maxlen=2))
        for run in runs:
            self.record(run)

    def record(self, run: Run) -> None:
        for key in run.keys:
            self._runs[key].append(run)

    def expected(self, keys: tuple[str, ...], limit: float) -> float:
        for key in keys:
            if runs := self._runs.get(key):
                return min(limit, math.sqrt(runs[0].duration * runs[-1].duration))
        return limit
