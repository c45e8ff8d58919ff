"""An attempt, with all that its kind needs to know."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from diagnosis_agent.protocol import Limits, Trace, TraceKind
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts, sessions, tasks, traces
from testyard.core.store import clock
from testyard_base.errors import NotFound
from testyard_base.sql import insert_if_new


@dataclass(frozen=True)
class EarlierSession:
    request: str
    state: str
    summary: str


@dataclass(frozen=True)
class Attempt:
    id: int
    number: int
    state: State
    stop_requested_at: float | None
    session_id: int
    session_number: int
    request: str
    started_by: str
    earlier: list[EarlierSession]  # oldest first
    task_id: int
    kind: str
    project: str
    title: str
    owner: str
    spec: dict[str, Any]
    limits: Limits
    pod_profile: str | None
    cluster_id: int | None
    batch_id: int | None


def load_attempt(conn: Connection, attempt_id: int) -> Attempt:
    query = (
        select(
            *attempts.c["id", "number", "state", "stop_requested_at", "session_id", "task_id"],
            *sessions.c["request", "started_by"],
            sessions.c.number.label("session_number"),
            *tasks.c["kind", "project", "title", "owner", "spec", "limits"],
            *tasks.c["pod_profile", "cluster_id", "batch_id"],
        )
        .join_from(attempts, sessions, sessions.c.id == attempts.c.session_id)
        .join(tasks, tasks.c.id == attempts.c.task_id)
        .where(attempts.c.id == attempt_id)
    )
    if (row := conn.execute(query).mappings().first()) is None:
        raise NotFound(f"there is no attempt {attempt_id}")
    earlier = conn.execute(
        select(sessions.c.request, sessions.c.state, sessions.c.summary)
        .where(sessions.c.task_id == row["task_id"], sessions.c.number < row["session_number"])
        .order_by(sessions.c.number)
    )
    typed = {"state": State(row["state"]), "limits": Limits(**row["limits"])}
    return Attempt(**{**row, **typed}, earlier=[EarlierSession(*session) for session in earlier])


def answering_model(conn: Connection, attempt_id: int) -> str | None:
    """None if no model has answered."""
    query = select(attempts.c.model).where(attempts.c.id == attempt_id, attempts.c.output_tokens > 0)
    return conn.execute(query).scalar()


def postpone(conn: Connection, attempt_id: int, seconds: float) -> None:
    conn.execute(attempts.update().filter_by(id=attempt_id).values(due_at=clock(conn) + seconds))


def is_undispatched(conn: Connection, attempt_id: int, seconds: float) -> bool:
    """Whether it has been due for this long, and no worker has handed it on."""
    query = select(attempts.c.id).filter_by(id=attempt_id, dispatched_at=None)
    return bool(conn.scalar(query.where(attempts.c.due_at < clock(conn) - seconds)))


def lock_task(conn: Connection, task_id: int) -> None:
    """One lock order rules out deadlocks, and makes a task's trace ids commit in order."""
    conn.execute(select(tasks.c.id).where(tasks.c.id == task_id).with_for_update())


def lock_attempt(conn: Connection, attempt_id: int) -> None:
    task_id = conn.scalar(select(attempts.c.task_id).where(attempts.c.id == attempt_id))
    if task_id is not None:
        lock_task(conn, task_id)


def store_traces(conn: Connection, attempt_id: int, new: list[Trace]) -> None:
    """Under the task's lock. A trace that is sent again is known by its nonce."""
    if new:
        parents = select(attempts.c.task_id, attempts.c.session_id).where(attempts.c.id == attempt_id)
        place = {**conn.execute(parents).mappings().one(), "attempt_id": attempt_id}
        conn.execute(insert_if_new(traces), [trace.model_dump(mode="json") | place for trace in new])


def add_trace(
    conn: Connection, attempt_id: int, kind: TraceKind, title: str, body: str = "", **data: Any
) -> None:
    """A trace of the control plane's own, such as a change of state or a check that it ran."""
    lock_attempt(conn, attempt_id)
    store_traces(
        conn, attempt_id, [Trace(at=clock(conn), kind=kind, title=title[:200], body=body, data=data)]
    )
