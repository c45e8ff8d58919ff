"""Times the API's reads and the workbench's pages with a million results and 90 nights stored, against the
same with a hundredth of that: 9 of the 900 batches.

    python -m benchmarks.history [--mysql]
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.stored_nights import SUITES, fill
from benchmarks.timing import Clock, Timer, call_timer, cpu_clock, least, page_timer
from tests.support.api import http_client, new_token, serving
from tests.support.mysql import MySQL
from testyard.api.table import all_bindings
from testyard.core.settings import Settings
from testyard.core.yard import Yard
from testyard.installation import open_yard

BATCHES = (90 * SUITES // 100, 90 * SUITES)
# Beside every read of the API that needs no more than the ids of what is stored.
QUERIES = [
    "/batches?suite=suite3",
    "/batches?state=running",
    "/batches/{batch_id}/results?status=passed",
    "/batches/{batch_id}/log?name=m1/test.log",
    "/machines/local-1",
    "/holds?include_ended=true",
    "/clusters?view=all",
    "/clusters?view=all&suite=suite3&branch=main&text=key",
    "/verdicts?query=product+bug",
    "/known-issues?closed=true",
    "/known-issues/preview?cluster_id={cluster_id}",
    "/known-issues/preview?cluster_id={cluster_id}&error=KeyError",
    "/tests?text=test_77",
    "/tests?flaky=true",
    "/bisections?cluster_id={cluster_id}",
    "/insights/pass-rates?days=90",
    "/insights/utilisation?days=90",
    "/outbox?state=delivered",
    "/audit?subject=batch:{batch_id}",
]
PAGES = [
    "",
    "?view=all",
    "cluster?cluster={cluster_id}",
    "cluster?cluster={cluster_id}&tab=History",
    "known_issues",
    "known_issues?known_issue={issue_id}",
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

Filled = list[tuple[Yard, dict[str, object]]]


def reads(filled: Filled, clock: Clock) -> Iterator[tuple[str, list[Timer]]]:
    plain = [
        binding.path
        for binding in all_bindings()
        if binding.method == "GET"
        and filled[0][1].keys() >= set(binding.in_path)
        and not any(field.is_required() for field in binding.model.model_fields.values())
        and not binding.use_case.__module__.startswith("testyard.code_tasks.c")  # changes and codemaps
    ]
    with ExitStack() as stack:
        clients = [http_client(stack.enter_context(serving(yard)), new_token(yard)) for yard, _ in filled]
        for path in (*plain, *QUERIES):
            yield (
                path,
                [
                    call_timer(partial(client.get, path.format(**things)), clock)
                    for client, (_, things) in zip(clients, filled, strict=True)
                ],
            )


def pages(filled: Filled, clock: Clock) -> Iterator[tuple[str, list[Timer]]]:
    for page in PAGES:
        yield f"/{page}", [page_timer(yard, page.format(**things), clock) for yard, things in filled]


def compare(title: str, timers: Iterator[tuple[str, list[Timer]]], rounds: int) -> None:
    print(f"{title + ', ms of CPU':62}{'1/100':>8}{'whole':>8}")
    ratios = []
    for name, pair in timers:
        few, many = least(pair, rounds)
        ratios.append(many / few)
        print(f"{name:62}{few * 1000:8.1f}{many * 1000:8.1f}{ratios[-1]:7.2f}x", flush=True)
    print(f"{len(ratios)} ratios: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mysql", action="store_true", help="on a server of its own, instead of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if mysql := options.mysql and MySQL(folder).start():
            stack.callback(mysql.stop)
        filled = []
        for batches in BATCHES:
            place = {"home": folder / str(batches), "store": mysql.new_database() if mysql else None}
            yard = open_yard(Settings(**place, access={"requests_per_minute": 10**6}))
            filled.append((yard, fill(yard, batches)))
        clock = cpu_clock(mysql.process.pid) if mysql else cpu_clock()
        compare("API", reads(filled, clock), rounds=20)
        compare("Pages", pages(filled, clock), rounds=7)


if __name__ == "__main__":
    main()
