"""Tasks, sessions, attempts and traces as people and programs see them."""

import re
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, Table, select

from diagnosis_agent.protocol import Usage
from testyard.agent_tasks.access import may_direct, seen_task, visible_to
from testyard.agent_tasks.states import State, Visibility
from testyard.agent_tasks.tables import attempts, collaborators, sessions, tasks, traces
from testyard.core.actor import Actor
from testyard.core.paging import Page, page
from testyard.core.store.search import containing
from testyard.core.yard import Yard

EVALUATION_KINDS = ("eval-codemap", "eval-diagnosis")


@dataclass(frozen=True)
class Task:
    id: int
    kind: str
    project: str
    title: str
    owner: str
    visibility: Visibility
    cluster_id: int | None
    batch_id: int | None
    state: State
    version: int
    created_at: float
    updated_at: float


@dataclass(frozen=True)
class AttemptStatus:
    id: int
    number: int
    state: State
    reason: str | None
    status: str  # what the agent is doing, such as "thinking"
    step: int
    tool: str | None
    heartbeat: float | None
    model: str
    usage: Usage
    stop_requested_at: float | None
    started_at: float | None
    ended_at: float | None


@dataclass(frozen=True)
class Session:
    id: int
    number: int
    request: str
    steering: list[str]
    started_by: str
    state: State
    reason: str | None
    summary: str
    result: dict[str, Any] | None
    created_at: float
    ended_at: float | None
    attempts: list[AttemptStatus]


@dataclass(frozen=True)
class TaskDetail:
    task: Task
    sessions: list[Session]  # oldest first
    collaborators: list[str]
    usage: Usage
    may_direct: bool  # whether the actor may steer, stop or continue it


@dataclass(frozen=True)
class Trace:
    id: int
    session_id: int
    attempt_id: int
    at: float
    kind: str
    agent: str  # empty on the control plane's own traces
    title: str
    body: str
    data: dict[str, Any]


def list_tasks(
    yard: Yard,
    actor: Actor,
    kind: str | None = None,
    project: str | None = None,
    state: State | None = None,
    cluster_id: int | None = None,
    batch_id: int | None = None,
    cursor: int | None = None,
    limit: int = 50,
    text: str | None = None,
    evaluations: bool | None = None,
) -> Page[Task]:
    """The tasks that the actor may see, newest first.

    `text` is a task's number, or part of its title or owner. `evaluations` takes only the tasks that
    evaluation runs started or, if false, only the others.
    """
    wanted = {
        "kind": kind,
        "project": project,
        "state": state,
        "cluster_id": cluster_id,
        "batch_id": batch_id,
    }
    filters = [tasks.c[name] == value for name, value in wanted.items() if value is not None]
    if evaluations is not None:
        evaluates = tasks.c.kind.in_(EVALUATION_KINDS)
        filters.append(evaluates if evaluations else ~evaluates)
    with yard.store.read() as conn:
        if text:
            filters.append(_matching(conn, text))
        query = _select(tasks, Task).where(visible_to(actor), *filters)
        return page(conn, query, tasks.c.id, _task, cursor, limit)


def get_task(yard: Yard, actor: Actor, task_id: int) -> TaskDetail:
    """A task with its sessions, their attempts, and what they cost."""
    with yard.store.read() as conn:
        seen = seen_task(conn, actor, task_id)
        task = load_task(conn, task_id)
        names = list(conn.scalars(select(collaborators.c.name).where(collaborators.c.task_id == task_id)))
        held = sessions_of(conn, task_id)
    usage = sum((attempt.usage for session in held for attempt in session.attempts), Usage())
    return TaskDetail(task, held, names, usage, may_direct(actor, seen))


def list_traces(
    yard: Yard, actor: Actor, task_id: int, cursor: int | None = None, limit: int = 200
) -> Page[Trace]:
    """A task's traces, oldest first. To follow it, pass the last id that you have as `cursor`."""
    with yard.store.read() as conn:
        seen_task(conn, actor, task_id)
        query = _select(traces, Trace).where(traces.c.task_id == task_id)
        return page(conn, query, traces.c.id, lambda row: Trace(**row), cursor, limit, newest_first=False)


def load_task(conn: Connection, task_id: int) -> Task:
    return _task(conn.execute(_select(tasks, Task).where(tasks.c.id == task_id)).mappings().one())


def task_spec(conn: Connection, task_id: int) -> Any:
    return conn.execute(select(tasks.c.spec).where(tasks.c.id == task_id)).scalar_one()


def session_result(conn: Connection, session_id: int) -> Any:
    return conn.scalar(select(sessions.c.result).where(sessions.c.id == session_id))


def _matching(conn: Connection, text: str) -> ColumnElement[bool]:
    in_words = containing(conn, tasks.c.title, text) | containing(conn, tasks.c.owner, text)
    number = re.fullmatch(r"#?([0-9]{1,15})", text.strip())
    return in_words | (tasks.c.id == int(number[1])) if number else in_words


def _select(table: Table, shape: type[Any]) -> Select[*tuple[Any, ...]]:
    return select(*(table.c[field.name] for field in fields(shape)))


def _pick(row: RowMapping, shape: type[Any], **given: object) -> dict[str, Any]:
    return {field.name: row[field.name] for field in fields(shape) if field.name not in given} | given


def _task(row: RowMapping) -> Task:
    return Task(**_pick(row, Task, state=State(row["state"]), visibility=Visibility(row["visibility"])))


def _attempt(row: RowMapping) -> AttemptStatus:
    usage = Usage(**_pick(row, Usage))
    return AttemptStatus(**_pick(row, AttemptStatus, state=State(row["state"]), usage=usage))


def sessions_of(conn: Connection, task_id: int) -> list[Session]:
    tried = conn.execute(select(attempts).where(attempts.c.task_id == task_id).order_by(attempts.c.id))
    by_session: dict[int, list[AttemptStatus]] = {}
    for row in tried.mappings():
        by_session.setdefault(row["session_id"], []).append(_attempt(row))
    rows = conn.execute(select(sessions).where(sessions.c.task_id == task_id).order_by(sessions.c.number))
    return [
        Session(**_pick(row, Session, state=State(row["state"]), attempts=by_session.get(row["id"], [])))
        for row in rows.mappings()
    ]
