"""Who may see a task, and who may direct it."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, or_, select, true

from testyard.agent_tasks.attempt import lock_task
from testyard.agent_tasks.states import Visibility
from testyard.agent_tasks.tables import collaborators, tasks
from testyard.core.actor import EVERY_PROJECT, SYSTEM, Actor, Role
from testyard.core.concurrency import check_version
from testyard_base.errors import Forbidden, NotFound


def visible_to(actor: Actor) -> ColumnElement[bool]:
    return actor.sees(tasks.c.project) & or_(tasks.c.visibility == Visibility.PROJECT, _insider(actor))


def _insider(actor: Actor) -> ColumnElement[bool]:
    maintained = [project for project, role in actor.roles.items() if role is Role.MAINTAINER]
    if EVERY_PROJECT in maintained:
        return true()
    invited = exists().where(collaborators.c.task_id == tasks.c.id, collaborators.c.name == actor.name)
    return or_(tasks.c.owner == actor.name, tasks.c.project.in_(maintained), invited)


def seen_task(conn: Connection, actor: Actor, task_id: int) -> Row[*tuple[Any, ...]]:
    """A task that the actor may not see does not exist for them."""
    columns = tasks.c["id", "kind", "project", "owner", "state", "version"]
    query = select(*columns, _insider(actor).label("insider")).where(tasks.c.id == task_id, visible_to(actor))
    if (task := conn.execute(query).first()) is None:
        raise NotFound(f"there is no task {task_id}")
    return task


def seen_among(conn: Connection, actor: Actor, task_ids: set[int]) -> set[int]:
    return set(conn.scalars(select(tasks.c.id).where(tasks.c.id.in_(task_ids), visible_to(actor))))


def may_direct(actor: Actor, task: Row[*tuple[Any, ...]]) -> bool:
    """An automatic run has no person for an owner, so it is open to the project's developers."""
    return actor.can(Role.DEVELOPER, task.project) and bool(task.insider or task.owner == SYSTEM.name)


def directed_task(conn: Connection, actor: Actor, task_id: int, version: int | None) -> Row[*tuple[Any, ...]]:
    """Locks a task for an actor who may steer, stop or continue it."""
    lock_task(conn, task_id)
    task = seen_task(conn, actor, task_id)
    actor.require(Role.DEVELOPER, task.project)
    if not may_direct(actor, task):
        raise Forbidden(f"task {task_id} is {task.owner}'s; ask them to add {actor.name} as a collaborator")
    check_version(f"task {task_id}", version, task.version)
    return task
