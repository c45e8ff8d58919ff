"""Times the API's reads with 90 nights and a million results stored, against the same calls with one night.

    python -m benchmarks.history [--stores URL URL --server-pid PID]

The URLs name two empty databases of a MySQL server on this host. By default both are SQLite.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import select

from diagnosis_agent.report import Verdict
from tests.support.api import http_client, new_token, serving
from tests.support.nights import add_batch, crashed, passed
from testyard import audit
from testyard.access.actor import SYSTEM
from testyard.api.binding import Binding
from testyard.api.table import BINDINGS
from testyard.attempts.tasks import NewTask, create_task
from testyard.outbox.events import EventState, Key, publish
from testyard.outbox.tables import outbox_events
from testyard.settings import Settings
from testyard.store.schema import metadata
from testyard.triage.clusters import load_cluster
from testyard.triage.history import batch_clusters
from testyard.triage.intake import take_in
from testyard.triage.tables import failures
from testyard.triage.verdicts import give_verdict
from testyard.yard import Yard, open_yard

NIGHTS, SUITES, TESTS = 90, 10, 1112
PAGE = 10  # so that one night fills a page of batches or clusters too
ROUNDS, CALLS = 5, 8


def fill(yard: Yard, nights: int) -> dict[str, object]:
    """Each night, each suite keeps one old bug and gets a new one. Returns arguments from the last night."""
    green = [passed(f"test_{number}") for number in range(TESTS)]
    for night in range(nights):
        _move_back_a_day(yard)
        submission_id = None
        for suite in range(SUITES):
            old = [crashed(f"test_{n}", "KeyError: 'page'", f"db/old{suite}.py:1: in get") for n in range(10)]
            word = "".join(chr(97 + int(digit)) for digit in f"{night:02}{suite}")
            new = [
                crashed(f"test_{n}", f"Bad{word}Error: no", f"db/{word}.py:1: in {word}")
                for n in range(10, 20)
            ]
            about = {"suite": f"suite{suite}", "commit": f"{night:040}", "finished_at": yard.store.now()}
            batch_id = add_batch(yard, submission_id=submission_id, outcome="failed", **about)
            submission_id = submission_id or night + 1
            take_in(yard, batch_id, old + new + green[20:])
            _follow_up(yard, batch_id)
    with yard.store.read() as conn:
        oldest_bug = select(failures).where(failures.c.batch_id == batch_id).order_by(failures.c.cluster_id)
        failure = conn.execute(oldest_bug.limit(1)).one()
    things = {"cluster_id": failure.cluster_id, "test_id": failure.test_id, "task_id": batch_id}
    return {"batch_id": batch_id, "submission_id": nights, "query": "KeyError page", "limit": PAGE, **things}


def _move_back_a_day(yard: Yard) -> None:
    with yard.store.write() as conn:
        for name in ("submissions", "batches", "intakes", "clusters", "diagnoses", "tasks"):
            times = [
                c for c in metadata.tables[name].c if c.name == "at" or c.name.endswith(("_at", "_seen"))
            ]
            conn.execute(metadata.tables[name].update().values({column: column - 86400 for column in times}))


def _follow_up(yard: Yard, batch_id: int) -> None:
    """What a batch leaves besides results: its trail, a notification, an agent's task and a verdict."""
    with yard.store.write() as conn:
        newest = load_cluster(conn, max(cluster.id for cluster in batch_clusters(conn, batch_id)))
        for state in ("waiting", "acquiring", "running", "triaging", "done"):
            audit.record(conn, SYSTEM, f"batch.{state}", f"batch:{batch_id}", "db")
        publish(conn, Key("batch", batch_id, 1, "batch.finished"), "db", {}, ["webhook:w"])
        conn.execute(
            outbox_events.update().filter_by(state=EventState.PENDING).values(state=EventState.DELIVERED)
        )
        create_task(
            conn, SYSTEM, NewTask("diagnose", "db", "Why", "Why", cluster_id=newest.id, batch_id=batch_id)
        )
    give_verdict(yard, SYSTEM, newest.id, newest.version, Verdict.PRODUCT_BUG)


def cpu_seconds(server_pid: int | None) -> float:
    """Of this process and of MySQL's: a clock that other programs on the machine hardly disturb."""
    server = time.clock_gettime(~server_pid << 3 | 2) if server_pid else 0  # Linux's clock_getcpuclockid
    return time.process_time() + server


def best_times(calls: list[Callable[[], object]], server_pid: int | None) -> list[float]:
    """Milliseconds of CPU for each call. They take turns, so that a busy moment hurts each alike."""
    best = [float("inf")] * len(calls)
    for _ in range(ROUNDS):
        for index in random.sample(range(len(calls)), len(calls)):
            began = cpu_seconds(server_pid)
            for _ in range(CALLS):
                calls[index]()
            best[index] = min(best[index], (cpu_seconds(server_pid) - began) * 1000 / CALLS)
    return best


def query_for(binding: Binding, things: dict[str, object]) -> dict[str, object] | None:
    fields = binding.model.model_fields
    needed = [name for name, field in fields.items() if field.is_required() or name == "limit"]
    if binding.method != "GET" or not things.keys() >= {*needed, *binding.in_path}:
        return None
    return {name: things[name] for name in needed}


def compare(yards: list[Yard], things: list[dict[str, object]], server_pid: int | None) -> None:
    with serving(yards[0]) as small, serving(yards[1]) as large:
        clients = [http_client(url, new_token(yard)) for url, yard in zip((small, large), yards, strict=True)]
        print(f"{'ms, for 1 and 90 nights':40}{'through the API':>24}{'the use case alone':>24}")
        for binding in BINDINGS:
            query = query_for(binding, things[0])
            if query is None or not clients[0].get(binding.path_for(things[0]), params=query).is_success:
                continue
            calls = [
                partial(c.get, binding.path_for(t), params=query)
                for c, t in zip(clients, things, strict=True)
            ]
            for yard, each in zip(yards, things, strict=True):
                arguments = binding.gather(dict(binding.model(**query))) | {
                    n: each[n] for n in binding.in_path
                }
                calls.append(partial(binding.use_case, yard, SYSTEM, **arguments))
            times = best_times(calls, server_pid)
            cells = (f"{one:9.1f}{ninety:8.1f}{ninety / one:6.1f}x" for one, ninety in (times[:2], times[2:]))
            print(f"{binding.path:40}{''.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", nargs=2, default=[None, None])
    parser.add_argument("--server-pid", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        yards = [
            open_yard(Settings(home=Path(folder, str(n)), store=url, access={"requests_per_minute": 10**6}))
            for n, url in enumerate(options.stores)
        ]
        compare(
            yards,
            [fill(yard, nights) for yard, nights in zip(yards, (1, NIGHTS), strict=True)],
            options.server_pid,
        )


if __name__ == "__main__":
    main()
