"""Creating work for the agent, and counting what batches have started. A worker does the rest."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Table, distinct, func, select

from diagnosis_agent.protocol import Limits
from testyard.agent_tasks.states import UNFINISHED, State, Visibility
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


_AUTOMATIC = tasks.c.automatic_key.is_not(None)


def diagnosing(conn: Connection, batch_id: int) -> bool:
    """Whether a task that this batch started is unfinished."""
    started = (tasks.c.batch_id == batch_id, _AUTOMATIC)
    return conn.execute(select(tasks.c.id).where(*started, tasks.c.state.in_(UNFINISHED))).first() is not None


def latest_for(conn: Connection, cluster_id: int) -> tuple[int | None, bool]:
    """The cluster's latest, and whether it is unfinished."""
    query = select(tasks.c.id, tasks.c.state).where(tasks.c.cluster_id == cluster_id, _AUTOMATIC)
    task_id, state = conn.execute(query.order_by(tasks.c.id.desc()).limit(1)).first() or (None, None)
    return task_id, state in UNFINISHED


def spent_since(conn: Connection, time: float) -> tuple[int, int]:
    """How many have been created, and the tokens that they used."""
    tokens = func.coalesce(func.sum(attempts.c.input_tokens + attempts.c.output_tokens), 0)
    spent = select(func.count(distinct(tasks.c.id)), tokens).join_from(tasks, attempts)
    count, used = conn.execute(spent.where(_AUTOMATIC, tasks.c.created_at > time)).one()
    return count, int(used)
