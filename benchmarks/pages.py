"""Times each page of the workbench with 90 nights and a million results stored, against one night.

    python -m benchmarks.pages [--stores URL URL]

The URLs name two empty MySQL databases; by default both stores are SQLite. A page is drawn whole, by
Streamlit's own test runner, without a browser.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

from benchmarks.history import NIGHTS, SUITES, fill
from machine_pool.tables import events
from tests.support.pages import drawn, markup, signed_in, visit
from testyard.access.actor import SYSTEM
from testyard.batches.tables import batches
from testyard.machines.overview import list_machines
from testyard.settings import Settings
from testyard.yard import Yard, open_yard

REPEATS = 9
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


def milliseconds(yard: Yard, address: str) -> float:
    """A second drawing, as after any click, since the first also starts the test runner."""
    with signed_in(yard):
        page = visit(address)
        assert "callout red" not in markup(page), address
        began = time.perf_counter()
        drawn(page)
        return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", nargs=2, default=[None, None])
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        filled = []
        for nights, url in zip((1, NIGHTS), parser.parse_args().stores, strict=True):
            yard = open_yard(Settings(home=Path(folder, str(nights)), store=url))
            filled.append((yard, fill(yard, nights)))
            add_machine_history(yard, nights)
        print(f"{'ms':45}{'1 night':>10}{'90 nights':>10}")
        for page in PAGES:
            # The two take turns, so that a busy moment hurts each alike.
            turns = [
                [milliseconds(yard, page.format(**things)) for yard, things in filled] for _ in range(REPEATS)
            ]
            one, ninety = map(min, zip(*turns, strict=True))
            print(f"/{page:44}{one:10.1f}{ninety:10.1f}{ninety / one:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
