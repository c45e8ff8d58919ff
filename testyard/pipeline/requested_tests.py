"""The tests that a batch is asked to run, and how its command learns of them."""

from pathlib import Path

from sqlalchemy import select

from machine_pool.control import JobState
from testyard.batches.queries import requested_in
from testyard.batches.tables import test_lists
from testyard.pipeline.lease import Lease
from testyard.pipeline.machines import BatchMachines
from testyard.suites import pytest_plugin
from testyard.triage.history import past_durations

# Pytest finds a plugin by its entry point. A command that replaces PYTHONPATH loses it and still runs.
_PLUGIN: dict[str, bytes | Path] = {
    "pytest/testyard_pytest.py": Path(pytest_plugin.__file__),
    "pytest/testyard_pytest-1.dist-info/METADATA": b"Name: testyard-pytest\nVersion: 1\n",
    "pytest/testyard_pytest-1.dist-info/entry_points.txt": b"[pytest11]\ntestyard_pytest = testyard_pytest\n",
}


def load(lease: Lease, list_id: int) -> tuple[list[str] | None, dict[str, float]]:
    """The first shard to ask fixes the durations, so that all of them split alike."""
    this = test_lists.c.id == list_id
    with lease.yard.store.write() as conn:
        query = select(test_lists.c.requested, test_lists.c.durations).where(this)
        requested, durations = conn.execute(query.with_for_update()).one()
        if durations is None:
            durations = past_durations(conn, lease.batch.project, lease.batch.suite)
            conn.execute(test_lists.update().where(this).values(durations=durations))
    return requested, durations


def keep(lease: Lease, tests: list[str]) -> None:
    """Records this shard's share."""
    with lease.yard.store.write() as conn:
        added = conn.execute(test_lists.insert(), {"requested": tests, "durations": {}})
        lease.progress.tests = added.lastrowid
        lease.change(conn)


def tests_of(lease: Lease) -> list[str] | None:
    """None for the whole suite."""
    list_id = lease.progress.tests or lease.row["test_list_id"]
    with lease.yard.store.read() as conn:
        return requested_in(conn, list_id)


def hand_over(
    machines: BatchMachines, tests: list[str] | None, job: str, *, listing: bool = False
) -> dict[str, str]:
    """Writes the job's list (empty for the whole suite) and returns the variables to add."""
    control, name = machines.primary.control, f"{job}.tests"
    files: dict[str, bytes | Path] = {name: "".join(f"{test}\n" for test in tests or ()).encode()}
    env = {"TESTYARD_TESTS": f"{control.private}/{name}"}
    if (tests or listing) and machines.lease.suite.id_pattern == "pytest":
        files |= _PLUGIN
        folders = machines.primary.role.env.get("PYTHONPATH"), f"{control.private}/pytest"
        env |= {"PYTHONPATH": ":".join(filter(None, folders)), "TESTYARD_SELECT": "1" if tests else ""}
    # Never twice: a repeat after a crash would rewrite the files under a job that is reading them.
    if control.status(job).state is JobState.ABSENT:
        control.put(files, private=True)
    return env
