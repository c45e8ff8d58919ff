"""All that the checks look at, read with SQL of its own and from outside the product."""

import json
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

QUERIES = {
    "batches": "SELECT id, submission_id, project, is_build, origin, state, step, outcome, reason, retry_of,"
    " retried_by, cancelled_by, dag_run_id, started_at, finished_at FROM batches ORDER BY id",
    "audit": "SELECT action, subject FROM audit_trail ORDER BY id",
    "events": "SELECT machine, at, state, holder FROM machine_events ORDER BY id",
    "machines": "SELECT name, state, holder, reason FROM machines",
    "reservations": "SELECT id, state FROM reservations",
    "units": "SELECT resource, number, holder FROM resource_units",
    "attempts": "SELECT id, task_id, state, reason FROM attempts",
    "tasks": "SELECT id, state FROM tasks",
    "results": "SELECT batch_id, status, duration FROM results JOIN intakes USING (batch_id)",
    "files": "SELECT batch_id, name, `key`, size FROM artifacts WHERE `key` IS NOT NULL",
    "outbox": "SELECT event_key, state FROM outbox_events",
}


@dataclass
class Evidence:
    batches: list
    audit: list
    events: list
    machines: list
    reservations: list
    units: list
    attempts: list
    tasks: list
    results: list
    files: list
    outbox: list
    runs: dict  # the state of each of Airflow's, by its id
    quota: int
    orders: dict  # by submission
    cancels: dict  # by batch: whether the API confirmed it
    blows: list
    marks: list  # what the commands themselves wrote
    archived: dict  # each file's size, by key
    received: list  # the webhooks' bodies
    processes: list  # the jobs and agents that are still alive
    pods: list
    folders: list  # working and scratch folders that are still there


def query(lab, statement):
    import MySQLdb.cursors

    where = {"host": lab.mysql.address, "port": lab.mysql.port, "database": lab.store.rpartition("/")[2]}
    with MySQLdb.connect(user="root", cursorclass=MySQLdb.cursors.DictCursor, **where) as connection:
        cursor = connection.cursor()
        cursor.execute(statement)
        return list(cursor.fetchall())


def airflow_runs(lab):
    if not lab.options.airflow:
        return {}
    with closing(sqlite3.connect(lab.home / "airflow/airflow.db", timeout=120)) as connection:
        return dict(connection.execute("SELECT run_id, state FROM dag_run"))


def gather(lab, people, blows):
    (lab.marks / "marks").touch()
    marks = map(str.split, (lab.marks / "marks").read_text().splitlines())
    files = [path for path in lab.archive.rglob("[!.]*") if path.is_file()]  # a dot starts a copy under way
    folders = [
        *lab.ssh.folder.glob("root/*/[0-9]*"),
        *lab.home.glob("attempts/*"),
        *lab.home.glob("collecting*/*"),
    ]
    return Evidence(
        **{name: query(lab, statement) for name, statement in QUERIES.items()},
        runs=airflow_runs(lab),
        quota=lab.quota,
        orders=people.placed,
        cancels=people.cancels,
        blows=blows,
        marks=[
            {"what": what, "batch": int(batch), "machine": machine, "job": job, "at": float(at)}
            for what, batch, machine, job, at in marks
        ],
        archived={str(path.relative_to(lab.archive)): path.stat().st_size for path in files},
        received=[json.loads(request.body) for request in lab.receiver.accepted],
        processes=list(map(str, _lasting([*lab.jobs(), *lab.agents.processes()]))),
        pods=lab.agents.pods(),
        folders=list(map(str, folders)),
    )


def _lasting(processes):
    """Leaves out the health checks of free machines, which come and go."""
    time.sleep(2 if processes else 0)
    return [each for each in processes if each.is_running()]
