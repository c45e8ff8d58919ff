"""Fills a store with past nights: results through the real intake, and all else that batches leave."""

from sqlalchemy import Connection, select

from failure_analysis.diagnosis import Verdict
from failure_analysis.reports.cases import Case
from machine_pool import tables as pool
from tests.support.nights import add_batch, clusters_of, crashed, passed
from testyard.agent_tasks.creation import NewTask, create_task, show_state
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts
from testyard.batches.batch import Batch, load_batch
from testyard.bisection.actions import begin
from testyard.bisection.tables import bisections
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.tables import merge_requests
from testyard.installation import all_metadata
from testyard.machines.overview import list_machines
from testyard.outbox.events import EventState, Key, publish
from testyard.outbox.tables import outbox_events
from testyard.selection.tables import selection_checks
from testyard.triage.intake import take_in
from testyard.triage.known_issues import save_known_issue
from testyard.triage.tables import clusters, failures

SUITES, TESTS = 10, 1112  # a batch for each suite each night, of so many tests
DAY = 86400


def fill(yard: Yard, batches: int) -> dict[str, object]:
    """Stores so many batches, the last of them today. Returns arguments that name what it left."""
    machines = list_machines(yard, SYSTEM)
    green = [passed(f"test_{number}") for number in range(TESTS)]
    for number in range(batches):
        night, suite = divmod(number, SUITES)
        if not suite:
            _move_back_a_day(yard)
        now = yard.store.now()
        batch_id = add_batch(
            yard,
            submission_id=night + 1 if suite else None,
            log="collected\nerror: no page\n",
            suite=f"suite{suite}",
            commit=f"{night:040}",
            outcome="failed",
            first_wait=now - 4000,
            started_at=now - 3600,
            finished_at=now,
        )
        red = _failures(night, suite)
        take_in(yard, batch_id, red + green[len(red) :], reruns=[green[len(red) - 1]])
        newest = max(clusters_of(yard, batch_id), key=lambda cluster: cluster.id).id
        with yard.store.write() as conn:
            batch = load_batch(conn, batch_id)
            _use_machine(conn, batch, machines[number % len(machines)].name)
            _tell(conn, batch)
            _diagnose(conn, batch, newest)
            _follow_change(conn, batch, newest)
            version = conn.scalar(select(clusters.c.version).filter_by(id=newest))
        save_known_issue(yard, SYSTEM, newest, version, "https://example.com/1", "db", Verdict.PRODUCT_BUG)
    with yard.store.read() as conn:
        oldest_bug = select(failures).filter_by(batch_id=batch_id).order_by(failures.c.cluster_id)
        failure = conn.execute(oldest_bug.limit(1)).one()
    return {
        **dict.fromkeys(("batch_id", "task_id", "bisection_id", "issue_id", "event_id"), batch_id),
        "submission_id": batch.submission_id,
        "cluster_id": failure.cluster_id,
        "test_id": failure.test_id,
        "pool": "local",
    }


def _failures(night: int, suite: int) -> list[Case]:
    """A suite keeps one old bug for ever, and each night has a new one and a test that passes its rerun."""
    word = "".join(chr(97 + int(digit)) for digit in f"{night:02}{suite}")
    old = [crashed(f"test_{n}", "KeyError: 'page'", f"db/old{suite}.py:1: in get") for n in range(10)]
    new = [crashed(f"test_{n}", f"Bad{word}Error: no", f"db/{word}.py:1: in {word}") for n in range(10, 20)]
    return [*old, *new, crashed("test_20", "TimeoutError: no lock", "db/locks.py:1: in wait")]


def _move_back_a_day(yard: Yard) -> None:
    with yard.store.write() as conn:
        for table in (table for metadata in all_metadata() for table in metadata.tables.values()):
            times = [c for c in table.c if c.name.rpartition("_")[2] in ("at", "seen", "wait")]
            if times and table.name != "tests":
                conn.execute(table.update().values({column: column - DAY for column in times}))


def _use_machine(conn: Connection, batch: Batch, machine: str) -> None:
    """The batch had it for an hour, and then it was held for a while."""
    now, mine = clock(conn), {"id": batch.id, "pool": "local", "project": "db"}
    steps = {"reserved": 3700, "busy": 3690, "preserved": 100, "dirty": 50, "cleaning": 40, "free": 0}
    where = {"pool": "local", "machine": machine, "holder": batch.id, "reason": ""}
    conn.execute(pool.events.insert(), [where | {"state": s, "at": now - ago} for s, ago in steps.items()])
    needs = [{"role": "test", "count": 1, "labels": [], "cpus": 1}]
    asked = {"needs": needs, "time_limit": 7200, "priority": 0, "history_keys": [batch.suite], "avoid": []}
    times = {"first_wait": now - 4000, "granted_at": now - 3700, "ran_until": now - 100}
    conn.execute(pool.reservations.insert(), mine | asked | times | {"state": "released"})
    hold = {"state": "ended", "asker": "person", "owner": "dev", "reason": "To look", "expires_at": now - 50}
    conn.execute(pool.holds.insert(), mine | hold)


def _tell(conn: Connection, batch: Batch) -> None:
    for state in ("waiting", "acquiring", "running", "triaging", "done"):
        audit.record(conn, SYSTEM, f"batch.{state}", f"batch:{batch.id}", "db")
    publish(conn, Key("batch", batch.id, 1, "batch.finished"), "db", {}, ["webhook:w"])
    pending = outbox_events.update().filter_by(state=EventState.PENDING)
    conn.execute(pending.values(state=EventState.DELIVERED))


def _diagnose(conn: Connection, batch: Batch, cluster_id: int) -> None:
    task = NewTask("diagnosis", "db", "Why", "Why", cluster_id=cluster_id, batch_id=batch.id)
    started = create_task(conn, SYSTEM, task)
    show_state(conn, started.task_id, started.session_id, State.SUCCEEDED)
    spent = {"requests": 5, "input_tokens": 9000, "output_tokens": 900, "cost_usd": 0.02}
    conn.execute(attempts.update().filter_by(id=started.attempt_id).values(state=State.SUCCEEDED, **spent))


def _follow_change(conn: Connection, batch: Batch, cluster_id: int) -> None:
    """A merge request, a bisection, and a check of what selection would have missed."""
    now, good = clock(conn), "f" * 40
    request = dict.fromkeys(("forge", "url", "title", "author", "target_branch"), "main")
    about = {"number": batch.id, "project": "db", "from_fork": False, "head": good, "updated_at": now}
    conn.execute(merge_requests.insert(), request | about | {"stage": "closed" if batch.id % 2 else "passed"})
    bisection = begin(conn, SYSTEM, cluster_id, batch.id, good)
    conn.execute(bisections.update().filter_by(id=bisection.id).values(state="inconclusive", ended_at=now))
    run = {"submission_id": batch.submission_id, "project": "db", "suite": batch.suite, "branch": "main"}
    check = {"at": now, "commit": batch.commit, "base": good, "last_test_id": SUITES * TESTS}
    conn.execute(selection_checks.insert(), run | check)
