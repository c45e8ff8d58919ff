"""Schedule quality against EASY backfill: python -m benchmarks.schedule TRACES_DIR

The folder holds the traces and `pools.json`, which gives each trace's pool size.
"""

import argparse
import heapq
import json
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from machine_pool.simulation import PADDING_SECONDS, Job, Schedule, read_trace, simulate, summarise

Trace = tuple[list[Job], int]


def easy(jobs: Sequence[Job], free: int) -> Schedule:
    """First come, first served; a job may jump the queue if by its limit it cannot delay the first."""
    arrivals, schedule = deque(sorted(jobs, key=lambda job: job.submit)), Schedule()
    queue: list[Job] = []
    running: list[tuple[float, float, int]] = []
    while arrivals or queue:
        now = min(arrivals[0].submit if arrivals else math.inf, running[0][0] if running else math.inf)
        while running and running[0][0] <= now:
            free += heapq.heappop(running)[2]
        while arrivals and arrivals[0].submit <= now:
            queue.append(arrivals.popleft())
        shadow, spare = math.inf, 0
        for job in queue:
            late = now + job.limit > shadow
            if job.machines <= free and (not late or job.machines <= spare):
                free, spare = free - job.machines, spare - late * job.machines
                schedule.starts[job.name] = now
                heapq.heappush(running, (now + job.runtime, now + job.limit, job.machines))
            elif shadow == math.inf:
                shadow, spare = now, free - job.machines
                for _, limit, machines in sorted(running, key=lambda run: run[1]):
                    if spare < 0 or limit == shadow:
                        shadow, spare = limit, spare + machines
        queue = [job for job in queue if job.name not in schedule.starts]
    return schedule


def broken_promises(jobs: Sequence[Job], schedule: Schedule) -> Iterator[str]:
    """Jobs that started after their promise, or were the longest waiter for over 3 of the longest limits."""
    starts = schedule.starts
    yield from (name for name, _, start_by in schedule.promises if starts[name] > start_by)
    older_started = -math.inf
    for job in sorted(jobs, key=lambda job: job.submit):
        since = max(job.submit, older_started)
        if (waited := starts[job.name] - since) > 3 * (job.limit + PADDING_SECONDS):
            in_play = [j.limit for j in jobs if starts[j.name] <= since < starts[j.name] + j.runtime]
            if waited > 3 * (max(in_play, default=0) + PADDING_SECONDS):
                yield job.name
        older_started = max(older_started, starts[job.name])


def compare(jobs: list[Job], machines: int) -> tuple[float, float, float]:
    """EASY's slowdown over ours, then our longest and mean waits over EASY's."""
    schedule = simulate(jobs, machines)
    if broken := list(broken_promises(jobs, schedule)):
        raise SystemExit(f"promises broken: {broken}")
    ours, theirs = summarise(jobs, schedule), summarise(jobs, easy(jobs, machines))
    return (
        theirs.mean_bounded_slowdown / ours.mean_bounded_slowdown,
        ours.max_wait_s / theirs.max_wait_s,
        ours.mean_wait_s / theirs.mean_wait_s,
    )


def stretched(jobs: list[Job], arrivals: float, lengths: float) -> list[Job]:
    return [
        replace(j, submit=j.submit * arrivals, runtime=j.runtime * lengths, limit=j.limit * lengths)
        for j in jobs
    ]


def overlaid(first: Trace, second: Trace) -> Trace:
    """Two workloads sharing one pool of their joint size."""
    others = [replace(job, name=f"+{job.name}", user=f"+{job.user}") for job in second[0]]
    end = min(first[0][-1].submit, others[-1].submit)
    return [job for job in first[0] + others if job.submit <= end], first[1] + second[1]


def variations(traces: list[Trace]) -> Iterator[tuple[str, list[Trace]]]:
    rng = random.Random(0)
    yield "times / 10", [(stretched(jobs, 0.1, 0.1), size) for jobs, size in traces]
    yield "times x 10", [(stretched(jobs, 10, 10), size) for jobs, size in traces]
    yield "arrivals 20% slower", [(stretched(jobs, 1.2, 1), size) for jobs, size in traces]
    yield "arrivals 5% faster", [(stretched(jobs, 0.95, 1), size) for jobs, size in traces]
    yield "3% of jobs dropped", [([j for j in jobs if rng.random() > 0.03], size) for jobs, size in traces]
    yield "pairs sharing a pool", list(map(overlaid, traces, [*traces[1:], traces[0]], strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--variations", action="store_true", help="also rescale, thin and overlay the traces")
    arguments = parser.parse_args()
    sizes = json.loads((arguments.folder / "pools.json").read_text())
    traces = [(read_trace(arguments.folder / name, size), size) for name, size in sizes.items()]

    def show(name: str, results: Sequence[Sequence[float]]) -> None:
        print(f"{name:24}", *(f"{geometric_mean(column):14.2f}" for column in zip(*results, strict=True)))

    print(f"{'':24}", *(f"{title:>14}" for title in ("slowdown gain", "longest wait", "mean wait")))
    results = [compare(*trace) for trace in traces]
    for name, result in zip(sizes, results, strict=True):
        show(name, [result])
    show("geometric mean", results)
    for name, varied in variations(traces) if arguments.variations else ():
        show(name, [compare(*trace) for trace in varied])


if __name__ == "__main__":
    main()
