"""Creating work for the agent. It only writes rows: a worker does the rest."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Table, func, select

from diagnosis_agent.protocol import Limits
from testyard.agent_tasks.states import State, Visibility
from testyard.agent_tasks.tables import attempts, sessions, tasks
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.store import clock
from testyard_base.errors import BadInput

MOST_CHARACTERS = 100_000


@dataclass(frozen=True)
class NewTask:
    kind: str
    project: str
    title: str
    request: str
    spec: dict[str, Any] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    visibility: Visibility = Visibility.PROJECT
    pod_profile: str | None = None
    cluster_id: int | None = None
    batch_id: int | None = None
    automatic_key: str | None = None


@dataclass(frozen=True)
class Started:
    task_id: int
    session_id: int
    attempt_id: int


def create_task(conn: Connection, actor: Actor, new: NewTask) -> Started:
    """The task with its snapshot, its first session and a pending attempt, in the caller's transaction."""
    actor.require(Role.DEVELOPER, new.project)
    now = clock(conn)
    row = {**vars(new), "title": new.title[:300], "limits": new.limits.model_dump()}
    del row["request"]
    task_id = _insert(
        conn, tasks, **row, owner=actor.name, state=State.PENDING, created_at=now, updated_at=now
    )
    audit.record(conn, actor, "task.created", f"task:{task_id}", new.project, kind=new.kind)
    return create_session(conn, actor, task_id, new.request)


def create_session(conn: Connection, actor: Actor, task_id: int, request: str) -> Started:
    if len(request) > MOST_CHARACTERS:
        raise BadInput(f"the request has {len(request):,} characters; the limit is {MOST_CHARACTERS:,}")
    now = clock(conn)
    earlier = conn.execute(select(func.count()).where(sessions.c.task_id == task_id)).scalar_one()
    session = {"task_id": task_id, "number": earlier + 1, "request": request, "started_by": actor.name}
    session_id = _insert(conn, sessions, **session, state=State.PENDING, created_at=now)
    return Started(task_id, session_id, create_attempt(conn, task_id, session_id, 1, now))


def create_attempt(conn: Connection, task_id: int, session_id: int, number: int, due_at: float) -> int:
    place = {"task_id": task_id, "session_id": session_id, "number": number}
    show_state(conn, task_id, session_id, State.PENDING)
    return _insert(conn, attempts, **place, state=State.PENDING, due_at=due_at)


def show_state(conn: Connection, task_id: int, session_id: int, state: State, **session: object) -> None:
    """Copies the latest attempt's state up to its session and task, for lists to filter by."""
    conn.execute(sessions.update().where(sessions.c.id == session_id).values(state=state, **session))
    conn.execute(tasks.update().where(tasks.c.id == task_id).values(state=state, updated_at=clock(conn)))


def _insert(conn: Connection, table: Table, **values: object) -> int:
    return conn.execute(table.insert(), values).lastrowid
