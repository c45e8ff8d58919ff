"""Replay a trace of jobs through the admission policy, on a pool of identical machines."""

import csv
import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from machine_pool.admission import (
    Fleet,
    History,
    Machine,
    Need,
    PastReservation,
    Promise,
    Request,
    Reservation,
    Snapshot,
    admit,
)
from testyard_base.csv_sheets import Row, SheetError, read_sheet

SLOWDOWN_FLOOR_SECONDS = 10
"""Bounded slowdown counts a shorter job as this long, as is usual in the scheduling literature."""
PADDING_SECONDS = 900
"""What a live pool adds to a suite's own limit by default, to acquire, deliver, collect and clean."""


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    submit: float
    machines: int
    runtime: float
    limit: float
    user: str = ""

    def request(self) -> Request:
        """The job as the policy sees it, which is without its runtime."""
        keys = f"{self.user}/{self.limit}/{self.machines}", f"{self.user}/{self.limit}", self.user
        limit = self.limit + PADDING_SECONDS
        return Request(self.name, self.user, self.submit, limit, (Need(count=self.machines),), keys=keys)


@dataclass(frozen=True, slots=True)
class Schedule:
    starts: dict[str, float] = field(default_factory=dict)
    promises: list[tuple[str, float, float]] = field(default_factory=list)
    """Each promise as it was made or changed: the job, when, and the start that it was promised."""


@dataclass(frozen=True, slots=True)
class Summary:
    jobs: int
    mean_wait_s: float
    max_wait_s: float
    mean_bounded_slowdown: float


def read_trace(path: Path, machines: int) -> list[Job]:
    seen: dict[str, int] = {}

    def job(row: Row) -> Job:
        name, width = row.text("job"), row.count("machines", least=1)
        runtime, limit = row.amount("runtime_s"), row.amount("limit_s")
        if seen.setdefault(name, row.number) != row.number:
            raise ValueError(f"job {name} is also in row {seen[name]}")
        if width > machines:
            raise ValueError(f"job {name} needs {width} machines, and the pool has {machines}")
        if runtime > limit:
            raise ValueError(f"job {name} runs for {runtime:g} s, past its limit of {limit:g} s")
        return Job(name, row.amount("submit_s"), width, runtime, limit, row.cells["user"])

    return read_sheet(path, ["job", "submit_s", "machines", "runtime_s", "limit_s"], ["user"]).parse(job)


def simulate(jobs: Sequence[Job], machines: int, watch: Callable[[Snapshot], None] | None = None) -> Schedule:
    """Run a pass whenever a job arrives or ends, and show it to `watch`. Every job must fit the pool."""
    fleet, history, schedule = Fleet(Machine(str(n)) for n in range(machines)), History(), Schedule()
    by_name = {job.name: job for job in jobs}
    arrivals = deque(sorted(jobs, key=attrgetter("submit")))
    waiting: dict[str, Request] = {}
    running: dict[str, Reservation] = {}
    ends: list[tuple[float, str]] = []
    promises: tuple[Promise, ...] = ()
    while arrivals or waiting:
        now = min(arrivals[0].submit if arrivals else math.inf, ends[0][0] if ends else math.inf)
        while ends and ends[0][0] <= now:
            ended = by_name[heapq.heappop(ends)[1]]
            held = running.pop(ended.name)
            history.record(PastReservation(held.keys, held.until - held.start, ended.runtime, ended.machines))
        while arrivals and arrivals[0].submit <= now:
            job = arrivals.popleft()
            waiting[job.name] = job.request()
        pool = Snapshot(now, fleet, [*waiting.values()], [*running.values()], promises, {}, history)
        if watch:
            watch(pool)
        decision = admit(pool)
        for start in decision.starts:
            del waiting[start.request]
            running[start.request] = start.reservation
            schedule.starts[start.request] = now
            heapq.heappush(ends, (now + by_name[start.request].runtime, start.request))
        schedule.promises.extend((p.request, now, p.start_by) for p in decision.promises if p not in promises)
        promises = decision.promises
    return schedule


def summarise(jobs: Sequence[Job], schedule: Schedule) -> Summary:
    waits = [schedule.starts[job.name] - job.submit for job in jobs]
    slowdowns = (
        max(1, (wait + job.runtime) / max(SLOWDOWN_FLOOR_SECONDS, job.runtime))
        for wait, job in zip(waits, jobs, strict=True)
    )
    count = max(1, len(jobs))
    return Summary(len(jobs), sum(waits) / count, max(waits, default=0), sum(slowdowns) / count)


def write_schedule(path: Path, schedule: Schedule) -> None:
    _write(path, ("job", "start_s"), schedule.starts.items())


def write_promises(path: Path, schedule: Schedule) -> None:
    _write(path, ("job", "made_s", "start_by_s"), schedule.promises)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    try:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(header)
            writer.writerows([_cell(value) for value in row] for row in rows)
    except OSError as error:
        raise SheetError(f"{path}: {error.strerror}") from error


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value  # a spreadsheet would run it
    return repr(value).removesuffix(".0")
