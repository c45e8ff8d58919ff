"""What people do to a task. Its `version` changes with each new session and each change of sharing."""

from sqlalchemy import Connection, select

from diagnosis_agent.protocol import Ending, Reason
from testyard.agent_tasks.access import directed_task, seen_task
from testyard.agent_tasks.attempt import Attempt, add_trace, load_attempt
from testyard.agent_tasks.creation import Started, create_session
from testyard.agent_tasks.kinds import kind_named
from testyard.agent_tasks.leases import end
from testyard.agent_tasks.queries import get_task
from testyard.agent_tasks.states import UNFINISHED, State, Visibility
from testyard.agent_tasks.tables import attempts, collaborators, sessions, tasks
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.store import clock
from testyard.core.store.schema import NAME_LENGTH
from testyard.core.yard import Yard
from testyard_base.errors import BadInput, Conflict

STEERING_CHARACTERS = 20_000  # for a whole session, since steering is never compacted


def steer_task(yard: Yard, actor: Actor, task_id: int, message: str, version: int | None = None) -> None:
    """Tells a running agent something, which it reads before its next turn."""
    if not message.strip():
        raise BadInput("the message is empty")
    with yard.store.write() as conn:
        task = directed_task(conn, actor, task_id, version)
        attempt = _unfinished_attempt(conn, task_id)
        session = sessions.c.id == attempt.session_id
        steering = [*conn.execute(select(sessions.c.steering).where(session)).scalar_one(), message.strip()]
        if sum(map(len, steering)) > STEERING_CHARACTERS:
            raise BadInput(f"a session takes {STEERING_CHARACTERS:,} characters of steering; use a follow-up")
        conn.execute(sessions.update().where(session).values(steering=steering))
        add_trace(conn, attempt.id, "steering", f"{actor.name} steered", message)
        audit.record(conn, actor, "task.steered", f"task:{task_id}", task.project)


def stop_task(yard: Yard, actor: Actor, task_id: int, version: int | None = None) -> None:
    """Ends the session. A running agent drops what it is doing, and saves its context and its work."""
    with yard.store.write() as conn:
        task = directed_task(conn, actor, task_id, version)
        attempt = _unfinished_attempt(conn, task_id)
        if attempt.stop_requested_at:
            return
        conn.execute(
            attempts.update().where(attempts.c.id == attempt.id).values(stop_requested_at=clock(conn))
        )
        add_trace(conn, attempt.id, "state", f"{actor.name} asked it to stop")
        audit.record(conn, actor, "task.stopped", f"task:{task_id}", task.project)
        if attempt.state is State.PENDING:
            end(yard, conn, attempt, Ending(reason=Reason.STOPPED, summary="Stopped before it started."))


def follow_up(yard: Yard, actor: Actor, task_id: int, request: str, version: int | None = None) -> Started:
    """Continues an ended task in a new session, which remembers the earlier ones."""
    if not request.strip():
        raise BadInput("the request is empty")
    return _continue(yard, actor, task_id, request, version)


def retry_task(yard: Yard, actor: Actor, task_id: int, version: int | None = None) -> Started:
    """Asks a failed task's last request again, in a new session."""
    with yard.store.write() as conn:
        directed_task(conn, actor, task_id, version)
    last = get_task(yard, actor, task_id).sessions[-1]
    if last.state is not State.FAILED:
        raise Conflict(f"task {task_id} has not failed; a follow-up continues it")
    return _continue(yard, actor, task_id, "\n\n".join([last.request, *last.steering]), version)


def _continue(yard: Yard, actor: Actor, task_id: int, request: str, version: int | None) -> Started:
    with yard.store.read() as conn:
        kind = kind_named(yard, seen_task(conn, actor, task_id).kind)
    kind.catch_up(yard, task_id)
    with yard.store.write() as conn:
        task = directed_task(conn, actor, task_id, version)
        if task.state in UNFINISHED:
            raise Conflict(f"task {task_id} is still {task.state}; steer it, or stop it first")
        kind.check_follow_up(yard, conn, task_id)
        conn.execute(tasks.update().where(tasks.c.id == task_id).values(version=task.version + 1))
        audit.record(conn, actor, "task.followed_up", f"task:{task_id}", task.project)
        return create_session(conn, actor, task_id, request.strip())


def share_task(
    yard: Yard,
    actor: Actor,
    task_id: int,
    visibility: Visibility | None = None,
    people: list[str] | None = None,
    version: int | None = None,
) -> None:
    """Sets who sees a task, and replaces its collaborators. For its owner and maintainers."""
    names = sorted({name.strip() for name in people or ()} - {""})
    if len(names) > 100 or any(len(name) > NAME_LENGTH for name in names):
        raise BadInput(f"a task takes 100 collaborators, with names of up to {NAME_LENGTH} characters")
    with yard.store.write() as conn:
        task = directed_task(conn, actor, task_id, version)
        if actor.name != task.owner:
            actor.require(Role.MAINTAINER, task.project)
        changes = {"version": task.version + 1} | ({"visibility": visibility} if visibility else {})
        conn.execute(tasks.update().where(tasks.c.id == task_id).values(changes))
        if people is not None:
            conn.execute(collaborators.delete().where(collaborators.c.task_id == task_id))
        if names:
            conn.execute(collaborators.insert(), [{"task_id": task_id, "name": name} for name in names])
        shared = {"visibility": visibility, "people": None if people is None else names}
        audit.record(conn, actor, "task.shared", f"task:{task_id}", task.project, **shared)


def _unfinished_attempt(conn: Connection, task_id: int) -> Attempt:
    query = select(attempts.c.id).where(attempts.c.task_id == task_id, attempts.c.state.in_(UNFINISHED))
    if (attempt_id := conn.scalar(query)) is None:
        raise Conflict(f"task {task_id} has ended; a follow-up continues it")
    return load_attempt(conn, attempt_id)
