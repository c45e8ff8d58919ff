"""Times each page of the workbench with 90 nights and a million results stored, against one night.

    python -m benchmarks.pages [--stores URL URL --server-pid PID]

The URLs name two empty databases of a MySQL server on this host. By default both are SQLite. Pages are drawn
by Streamlit's test runner, whose own work is left out, as is the browser's.
"""

import argparse
import logging
import tempfile
from pathlib import Path
from unittest.mock import patch

import streamlit as st

from benchmarks.history import NIGHTS, SUITES, cpu_seconds, fill
from machine_pool.tables import events
from tests.support.pages import drawn, markup, signed_in, visit
from testyard.access.actor import SYSTEM
from testyard.batches.tables import batches
from testyard.machines.overview import list_machines
from testyard.settings import Settings
from testyard.yard import Yard, open_yard

REPEATS = 5
PAGES = [
    "",
    "?view=all",
    "cluster?cluster={cluster_id}",
    "cluster?cluster={cluster_id}&tab=History",
    "known_issues",
    "tests",
    "tests?test={test_id}",
    "batches",
    "batches?batch={batch_id}",
    "batches?submission={submission_id}",
    "machines",
    "merge_requests",
    "tasks",
    "tasks?task={task_id}",
    "insights",
    "insights?period=90",
    "insights?tab=Triage",
    "insights?tab=Agents",
    "notifications?view=delivered",
    "audit",
]


def add_machine_history(yard: Yard, nights: int) -> None:
    """Each batch waited, and then had a machine for an hour."""
    machines = [machine.name for machine in list_machines(yard, SYSTEM)]
    now, changes = yard.store.now(), []
    for batch in range(nights * SUITES):
        night, suite = divmod(batch, SUITES)
        start = now - (nights - 1 - night) * 86400 - (SUITES - suite) * 4000
        where = {
            "pool": "local",
            "machine": machines[suite % len(machines)],
            "holder": batch + 1,
            "reason": "",
        }
        steps = {"reserved": 0, "busy": 10, "dirty": 3600, "cleaning": 3610, "free": 3700}
        changes += [{**where, "state": state, "at": start + after} for state, after in steps.items()]
    with yard.store.write() as conn:
        conn.execute(events.delete())
        conn.execute(events.insert(), changes)
        conn.execute(
            batches.update().values(
                first_wait=batches.c.finished_at - 4000, started_at=batches.c.finished_at - 3600
            )
        )


def milliseconds(yard: Yard, address: str, server_pid: int | None) -> float:
    """The least CPU time that the page's own script took."""
    took, run = [], st.Page.run

    def timed(page: st.Page) -> None:
        began = cpu_seconds(server_pid)
        run(page)
        took.append(cpu_seconds(server_pid) - began)

    with signed_in(yard), patch.object(st.Page, "run", timed):
        page = visit(address)
        assert "callout red" not in markup(page), address
        for _ in range(REPEATS - 1):
            drawn(page)
    return min(took) * 1000


def compare(filled: list[tuple[Yard, dict[str, object]]], server_pid: int | None) -> None:
    logging.disable(logging.WARNING)
    print(f"{'ms of CPU':45}{'1 night':>10}{'90 nights':>10}")
    for page in PAGES:
        one, ninety = (milliseconds(yard, page.format(**things), server_pid) for yard, things in filled)
        print(f"/{page:44}{one:10.1f}{ninety:10.1f}{ninety / one:7.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", nargs=2, default=[None, None])
    parser.add_argument("--server-pid", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        filled = []
        for nights, url in zip((1, NIGHTS), options.stores, strict=True):
            yard = open_yard(Settings(home=Path(folder, str(nights)), store=url))
            filled.append((yard, fill(yard, nights)))
            add_machine_history(yard, nights)
        compare(filled, options.server_pid)


if __name__ == "__main__":
    main()
