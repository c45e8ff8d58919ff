"""The worker's part in attempts. With none to see to, each duty is one indexed query and imports nothing."""

import shutil
import threading
from weakref import WeakKeyDictionary

from sqlalchemy import select

from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts
from testyard.core.airflow_api import airflow
from testyard.core.store import clock
from testyard.core.yard import Duty, Yard

_supervisors: WeakKeyDictionary[Yard, dict[int, threading.Thread]] = WeakKeyDictionary()


def start_attempts(yard: Yard) -> None:
    with yard.store.read() as conn:
        due = select(attempts.c.id).where(attempts.c.state == State.PENDING, attempts.c.due_at <= clock(conn))
        attempt_ids = list(conn.scalars(due.order_by(attempts.c.due_at).limit(200)))
    if attempt_ids and (client := airflow(yard)):
        from testyard.agent_tasks.dispatch import dispatch

        dispatch(yard, client)
    elif attempt_ids:
        _start_children(yard, attempt_ids)


def _start_children(yard: Yard, attempt_ids: list[int]) -> None:
    from testyard.agent_tasks.local import run_here

    live = {key: thread for key, thread in _supervisors.get(yard, {}).items() if thread.is_alive()}
    _supervisors[yard] = live
    for attempt_id in attempt_ids:
        if attempt_id not in live and len(live) < yard.settings.agent.concurrency:
            live[attempt_id] = threading.Thread(target=run_here, args=(yard, attempt_id), daemon=True)
            live[attempt_id].start()


def reconcile_attempts(yard: Yard) -> None:
    folders = list(yard.settings.home.glob("attempts/*-*"))  # first: a folder is made after its claim
    with yard.store.read() as conn:
        running = set(map(str, conn.scalars(select(attempts.c.id).where(attempts.c.state == State.RUNNING))))
    if running:
        from testyard.agent_tasks.leases import reconcile

        reconcile(yard)
    for folder in folders:
        if folder.name.partition("-")[0] not in running:
            shutil.rmtree(folder, ignore_errors=True)


def delete_orphan_pods(yard: Yard) -> None:
    if cluster := yard.settings.agent.cluster:
        from testyard.agent_tasks.pods import Pods

        Pods(yard, cluster).delete_orphans()


DUTIES = [
    Duty("start attempts", 0.5, start_attempts),
    Duty("reconcile attempts", 2, reconcile_attempts),
    Duty("delete orphan pods", 30, delete_orphan_pods),
]
