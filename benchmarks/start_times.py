"""How true expected starts are: python -m benchmarks.start_times TRACES_DIR

A sample of the jobs that must wait is asked, on arrival, when each will start. The baseline lays the
queue out in order.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from machine_pool.admission import Snapshot, Wait, explain
from machine_pool.admission.estimates import laid_out_starts
from machine_pool.admission.policy import Pass
from machine_pool.simulation import Job, read_trace, simulate

SAMPLE = 0.05


def errors(jobs: list[Job], machines: int) -> Iterator[tuple[float, float, bool]]:
    """Ours, the baseline's, and whether the range held the start."""
    asked = {job.name for job in jobs if random.Random(job.name).random() < SAMPLE}
    told: dict[str, tuple[Wait, float]] = {}

    def watch(pool: Snapshot) -> None:
        for id in asked.intersection(request.id for request in pool.waiting):
            asked.remove(id)
            admission = Pass(pool)
            admission.run()
            if id not in admission.starts:
                told[id] = explain(pool)[id], laid_out_starts(admission)[id]

    starts = simulate(jobs, machines, watch).starts
    for id, (wait, baseline) in told.items():
        assert wait.earliest_start and wait.expected_start and wait.latest_start
        start = starts[id]
        yield (
            abs(wait.expected_start - start),
            abs(baseline - start),
            wait.earliest_start <= start <= wait.latest_start,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    sizes = json.loads((folder / "pools.json").read_text())
    found = [each for name, size in sizes.items() for each in errors(read_trace(folder / name, size), size)]
    ours, baseline, held = zip(*found, strict=True)
    print(f"{len(found)} jobs: median error {median(ours):.0f} s against {median(baseline):.0f} s")
    print(f"ratio {median(ours) / median(baseline):.2f}; the range held {fmean(held):.0%} of the starts")


if __name__ == "__main__":
    main()
