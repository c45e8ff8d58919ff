"""`testyard pool simulate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from testyard.cli.output import AsJson, print_json, say

MAX_MACHINES = 100_000


def simulate(
    trace: Annotated[
        Path, typer.Argument(help="CSV with job, submit_s, machines, runtime_s, limit_s and user.")
    ],
    machines: Annotated[int, typer.Option(min=1, max=MAX_MACHINES, help="The size of the pool.")],
    schedule: Annotated[Path | None, typer.Option(help="Write each job's start to this CSV file.")] = None,
    promises: Annotated[Path | None, typer.Option(help="Write each promise to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a trace of jobs through the scheduler, to see how long they would wait."""
    from machine_pool import simulation

    files = [os.path.realpath(path) for path in (trace, schedule, promises) if path]
    if len(set(files)) < len(files):
        raise typer.BadParameter("the trace, --schedule and --promises must be different files")
    jobs = simulation.read_trace(trace, machines)
    result = simulation.simulate(jobs, machines)
    if schedule:
        simulation.write_schedule(schedule, result)
    if promises:
        simulation.write_promises(promises, result)
    summary = simulation.summarise(jobs, result)
    if as_json:
        print_json(summary)
    else:
        say(
            f"{summary.jobs} jobs: mean wait {summary.mean_wait_s:.0f} s, "
            f"longest wait {summary.max_wait_s:.0f} s, "
            f"mean bounded slowdown {summary.mean_bounded_slowdown:.2f}"
        )
