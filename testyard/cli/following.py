"""Stay with a task until it has ended. With no server or Airflow to run it, it runs here."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from testyard.agent_tasks.actions import stop_task
from testyard.agent_tasks.local import run_here
from testyard.agent_tasks.queries import TaskDetail, Trace, get_task, list_traces
from testyard.agent_tasks.states import UNFINISHED, State
from testyard.cli import session
from testyard.cli.output import note
from testyard.code_tasks.changes import get_change
from testyard.code_tasks.stages import UNDER_WAY, Stage
from testyard.deliveries import drain
from testyard_base.errors import Conflict

POLL_SECONDS = 0.2


def follow(task_id: int, show: Callable[[Trace], None], cursor: int | None = None) -> int | None:
    """Shows the traces after `cursor` that there are now, and returns the new cursor."""
    while True:
        page = session.call(list_traces, task_id, cursor=cursor)
        for trace in page.items:
            show(trace)
            cursor = trace.id
        if page.next is None:
            return cursor


def see_through(task_id: int, session_id: int) -> TaskDetail:
    """Reports a session's steps on standard error. Ctrl-C stops it and saves its work; a second leaves."""
    interrupted, cursor = threading.Event(), None
    started: set[int] = set()

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted.set()

    def show(trace: Trace) -> None:
        if trace.session_id == session_id and trace.kind not in ("prompt", "reply"):
            note(f"{trace.title} {str(trace.data.get('arguments') or '')[:100]}".rstrip())

    signal.signal(signal.SIGINT, interrupt)
    while True:
        detail = session.call(get_task, task_id)
        live = detail.task.state in UNFINISHED or _is_being_published(detail)
        cursor = follow(task_id, show, cursor)
        if not live:
            return session.call(get_task, task_id)
        if interrupted.is_set():
            interrupted.clear()
            with suppress(Conflict):
                session.call(stop_task, task_id)
        attempt = detail.sessions[-1].attempts[-1]
        if attempt.state is State.PENDING and attempt.id not in started and _runs_here():
            started.add(attempt.id)
            threading.Thread(target=run_here, args=(session.local_yard(), attempt.id), daemon=True).start()
        time.sleep(POLL_SECONDS)


def _runs_here() -> bool:
    return not session.is_remote() and not session.local_yard().settings.airflow.url


def _is_being_published(detail: TaskDetail) -> bool:
    """A suite may wait hours for machines, and a failing step is retried by a worker: neither is awaited."""
    if detail.task.kind != "code":
        return False
    if _runs_here():
        drain(session.local_yard())
    patches = session.call(get_change, detail.task.id).patches[-1:]
    return any(p.stage in UNDER_WAY and p.stage is not Stage.PROVING and not p.problem for p in patches)
