"""How long a batch will keep its machines, judged from the runs that have ended.

A forecast is a distribution and not one figure. A suite that usually runs for hours but sometimes fails
in seconds is both worth starting early and dangerous to squeeze into a gap, and no average says both.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from operator import attrgetter, mul, truediv
from statistics import fmean, geometric_mean

RUNS_PER_KEY = 8
RUNS_PER_POOL = 1000
RECENCY = tuple(age**-1.5 for age in range(1, RUNS_PER_KEY + 1))
"""The weights of a key's runs, from the latest back."""
SPECIFICITY = 3
"""How many times more a key weighs than the next broader one."""
POOL_WEIGHT = 6
"""The weight of the pool's habits, where the latest run under the broadest key weighs 1."""
POOL_QUANTILES = 8
NEIGHBOURS = 15
BRIEFEST = 0.05
"""Runs under this share of the pool's typical run are all equally urgent, or noise would decide."""
INSTANT = 1e-9
"""Stands for a duration of zero, which has no logarithm or inverse."""


@dataclass(frozen=True, slots=True)
class PastReservation:
    """A reservation that has ended: the request's keys, limit and width, and how long it lasted."""

    keys: tuple[str, ...]
    limit: float
    duration: float
    machines: int = 1


@dataclass(frozen=True, slots=True)
class Workload:
    """A pool's habits. Every length of time that the policy uses comes from here."""

    limits: Sequence[float]
    shares_used: Sequence[float]
    """Each run's limit, in rising order, and the share of it that the run used."""
    briefest: float
    urgency: float
    length: float
    """The duration of the run that a busy machine is in, on average."""
    area: float
    """The machine-seconds of that run."""

    @classmethod
    def of(cls, runs: Sequence[PastReservation]) -> Workload:
        durations = [max(run.duration, INSTANT) for run in runs]
        areas = [duration * run.machines for duration, run in zip(durations, runs, strict=True)]
        by_limit = sorted(runs, key=attrgetter("limit"))
        briefest = BRIEFEST * geometric_mean([run.duration for run in runs if run.duration > 0] or [INSTANT])
        return cls(
            limits=[run.limit for run in by_limit],
            shares_used=[min(1, run.duration / max(run.limit, INSTANT)) for run in by_limit],
            briefest=briefest,
            urgency=fmean([1 / max(duration, briefest) for duration in durations]),
            length=fmean(durations, areas),
            area=fmean(areas, areas),
        )

    def durations(self, limit: float) -> list[float]:
        """Quantiles, from the runs with the nearest limits. Much of a short limit is only padding."""
        first = max(0, bisect_left(self.limits, limit) - NEIGHBOURS)
        used = sorted(self.shares_used[first : bisect_right(self.limits, limit) + NEIGHBOURS])
        return [limit * used[int((n + 0.5) / POOL_QUANTILES * len(used))] for n in range(POOL_QUANTILES)]


class Forecast:
    """Possible durations, with chances that add up to 1."""

    __slots__ = ("_chances", "_durations", "_limit", "mean", "urgency")

    def __init__(
        self, durations: list[float], chances: Sequence[float], limit: float, briefest: float
    ) -> None:
        self._durations, self._chances, self._limit = tuple(durations), chances, limit
        self.mean: float = max(sum(map(mul, chances, durations, strict=False)), INSTANT)
        self.urgency: float = sum(
            map(truediv, chances, [d if d > briefest else briefest for d in durations], strict=False)
        )
        """The mean of 1 / duration, which is the slowdown that a second of waiting adds."""

    def overrun(self, gap: float) -> float:
        """The mean time for which the run goes on after `gap` seconds."""
        return sum([p * (d - gap) for d, p in zip(self._durations, self._chances, strict=True) if d > gap])

    def quantile(self, share: float, elapsed: float = 0) -> float:
        """The duration within which that share ends, of the runs that are still going after `elapsed`."""
        left = sorted(pair for pair in zip(self._durations, self._chances, strict=True) if pair[0] > elapsed)
        if not left:
            return elapsed + share * max(0, self._limit - elapsed)
        passed = list(accumulate(chance for _, chance in left))
        return left[bisect_left(passed, share * passed[-1])][0]

    def having_lasted(self, elapsed: float) -> float:
        """The mean duration of a run that is still going after `elapsed` seconds."""
        total = seconds = 0.0
        for duration, chance in zip(self._durations, self._chances, strict=True):
            if duration > elapsed:
                total += chance
                seconds += chance * duration
        return seconds / total if total else self._limit


class History:
    """A pool's recent runs. Give them oldest first."""

    def __init__(self, runs: Iterable[PastReservation] = ()) -> None:
        self._runs: deque[PastReservation] = deque(maxlen=RUNS_PER_POOL)
        self._durations: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=RUNS_PER_KEY))
        self._workload: Workload | None = None
        self._runs_since_workload = 0
        self._forecasts: dict[tuple[tuple[str, ...], float], Forecast] = {}
        self._forecasts_by_key: dict[str, list[tuple[tuple[str, ...], float]]] = defaultdict(list)
        for run in runs:
            self.record(run)

    def record(self, run: PastReservation) -> None:
        self._runs.append(run)
        for key in run.keys:
            self._durations[key].appendleft(run.duration)
            for outdated in self._forecasts_by_key.pop(key, ()):
                self._forecasts.pop(outdated, None)
        self._runs_since_workload += 1
        if self._runs_since_workload > len(self._runs) // 16:  # habits change slowly and cost a full scan
            self._workload = None
            self._forecasts.clear()
            self._forecasts_by_key.clear()

    def remember(self, key: str, durations: Sequence[float]) -> None:
        """A key's runs, latest first, which may be older than all of the pool's recent ones."""
        if len(durations) > len(self._durations.get(key, ())):
            self._durations[key] = deque(durations, maxlen=RUNS_PER_KEY)

    def workload(self) -> Workload | None:
        """None until a run has ended."""
        if self._workload is None and self._runs:
            self._workload, self._runs_since_workload = Workload.of(self._runs), 0
        return self._workload

    def forecast(self, keys: tuple[str, ...], limit: float) -> Forecast:
        question = keys, limit
        forecast = self._forecasts.get(question)
        if forecast is None:
            forecast = self._forecasts[question] = self._forecast(keys, limit)
            for key in keys:
                self._forecasts_by_key[key].append(question)
        return forecast

    def _forecast(self, keys: tuple[str, ...], limit: float) -> Forecast:
        if (workload := self.workload()) is None:
            return Forecast([limit], [1], limit, INSTANT)
        durations, counts = workload.durations(limit), []
        for key in reversed(keys):
            recent = self._durations.get(key, ())
            durations += [duration if duration < limit else limit for duration in recent]
            counts.append(len(recent))
        return Forecast(durations, _chances(*counts), limit, workload.briefest)


@cache
def _chances(*counts: int) -> tuple[float, ...]:
    """For the pool's quantiles, then for `counts` runs under each key from the broadest on."""
    weights = [POOL_WEIGHT / POOL_QUANTILES] * POOL_QUANTILES
    for level, count in enumerate(counts):
        weights += [SPECIFICITY**level * weight for weight in RECENCY[:count]]
    total = sum(weights)
    return tuple(weight / total for weight in weights)
