"""What a code task was asked, and the stages of its patch, from the agent's last word to the pull request."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import Connection, Row, select

from diagnosis_agent.code.contract import Capability, CodeResult
from testyard.agent_tasks.attempt import add_trace, lock_task
from testyard.agent_tasks.creation import show_state
from testyard.agent_tasks.queries import load_task, session_result, task_spec
from testyard.agent_tasks.states import State
from testyard.code_tasks.tables import changes, patches
from testyard.core import audit
from testyard.core.actor import SYSTEM
from testyard.outbox.events import Key, publish
from testyard_base.errors import Conflict
from testyard_base.sql import StateColumn


class Source(BaseModel, frozen=True):
    repository: str
    base: str
    knowledge: str | None = None
    """None leaves the choice to each session."""


class CodeSpec(Source, frozen=True):
    target: str
    branch: str
    check: str | None
    suite: str | None
    tests: list[str] | None
    fix: bool
    plan: str
    capabilities: list[Capability]
    cell: dict[str, str] | None = None  # of the suite's matrix, in which the tests failed


class Stage(StrEnum):
    DRAFT = "draft"  # the session was stopped or failed; a follow-up goes on from the patch
    CHECKING = "checking"
    PROVING = "proving"  # its suite is on the pool
    PUSHING = "pushing"
    PROPOSING = "proposing"
    PUBLISHED = "published"
    REJECTED = "rejected"


UNDER_WAY = (Stage.CHECKING, Stage.PROVING, Stage.PUSHING, Stage.PROPOSING)
MOVES = {
    Stage.CHECKING: {Stage.PROVING, Stage.PUSHING, Stage.REJECTED},
    Stage.PROVING: {Stage.PUSHING, Stage.REJECTED, Stage.CHECKING},
    Stage.PUSHING: {Stage.PROPOSING, Stage.REJECTED},
    Stage.PROPOSING: {Stage.PUBLISHED, Stage.REJECTED},
    Stage.REJECTED: {Stage.CHECKING},  # back to CHECKING is a maintainer's approval of secrets
}


@dataclass(frozen=True)
class Work:
    """A task's latest patch, with all that its next step needs."""

    task_id: int
    project: str
    spec: CodeSpec
    change: Row[*tuple[Any, ...]]
    patch: Row[*tuple[Any, ...]]
    result: CodeResult

    @property
    def stage(self) -> Stage:
        return Stage(self.patch.stage)


def read_result(stored: object) -> CodeResult:
    return CodeResult.model_validate_json(to_json(stored))


def load_change(conn: Connection, task_id: int) -> Row[*tuple[Any, ...]]:
    return conn.execute(select(changes).where(changes.c.task_id == task_id)).one()


def latest_work(conn: Connection, task_id: int) -> Work | None:
    latest = select(patches).where(patches.c.task_id == task_id).order_by(patches.c.session_id.desc())
    if (patch := conn.execute(latest.limit(1)).first()) is None:
        return None
    project, spec = load_task(conn, task_id).project, task_spec(conn, task_id)
    result = read_result(session_result(conn, patch.session_id))
    return Work(task_id, project, CodeSpec(**spec), load_change(conn, task_id), patch, result)


def move(conn: Connection, work: Work, stage: Stage, news: str, detail: str = "", **values: object) -> bool:
    """False if someone else has moved the patch since `work` was read."""
    lock_task(conn, work.task_id)
    unchanged = (
        patches.c.session_id == work.patch.session_id,
        patches.c.stage == work.stage,
        patches.c.approved_by.is_not_distinct_from(work.patch.approved_by),
    )
    update = patches.update().where(*unchanged).values({"problem": "", **values})
    try:
        StateColumn(patches.c.stage, MOVES).move(conn, "the patch", stage, update)
    except Conflict:
        return False
    add_trace(conn, work.patch.attempt_id, "state", news, detail)
    audit.record(conn, SYSTEM, f"patch.{stage}", f"task:{work.task_id}", work.project)
    return True


def reject(conn: Connection, work: Work, problem: str) -> None:
    """The session fails after all, with a summary from which a follow-up can go on."""
    if move(conn, work, Stage.REJECTED, "The patch was not published", problem, problem=problem):
        summary = f"{problem}\n\n{work.result.title}\n{work.result.description}"
        show_state(
            conn, work.task_id, work.patch.session_id, State.FAILED, reason="not published", summary=summary
        )


def wake(conn: Connection, task_id: int, project: str, occasion: str) -> None:
    """Has a worker take the next steps. The outbox gives them one worker at a time, and retries."""
    publish(conn, Key("task", task_id, occasion, "patch.due"), project, {}, [f"change:{task_id}"])
