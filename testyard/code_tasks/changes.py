"""A code task's branch, patches and pull request, as people see them."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from diagnosis_agent.code.contract import Capability, Ran
from diagnosis_agent.protocol import Reason
from testyard.agent_tasks.access import directed_task, seen_task
from testyard.agent_tasks.creation import show_state
from testyard.agent_tasks.queries import sessions_of, task_spec
from testyard.agent_tasks.states import State
from testyard.code_tasks.stages import (
    UNDER_WAY,
    CodeSpec,
    Stage,
    latest_work,
    load_change,
    move,
    read_result,
    wake,
)
from testyard.code_tasks.tables import patches
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard_base.errors import Conflict, NotFound


@dataclass(frozen=True)
class SessionPatch:
    session_id: int
    stage: Stage
    problem: str  # why it was rejected, or why its current step keeps failing
    title: str
    diff: str
    start: str  # the commit that it applies to
    commit: str | None
    flags: list[str]  # deleted, skipped or weakened tests
    after: Ran | None
    suite_before: int | None  # submissions
    suite_after: int | None
    approved_by: str | None


@dataclass(frozen=True)
class Change:
    task_id: int
    repository: str
    target: str
    branch: str
    base: str
    head: str | None  # None until something is pushed
    check: str | None
    suite: str | None
    capabilities: list[Capability]
    before: Ran | None
    pull_url: str | None
    pull_state: str | None
    patches: list[SessionPatch]  # oldest first


def get_change(yard: Yard, actor: Actor, task_id: int) -> Change:
    """What a code task has produced, with its proof."""
    with yard.store.read() as conn:
        _require_code_task(conn, actor, task_id)
        spec = CodeSpec(**task_spec(conn, task_id))
        change = load_change(conn, task_id)
        results = {session.id: session.result for session in sessions_of(conn, task_id)}
        rows = conn.execute(select(patches).filter_by(task_id=task_id).order_by(patches.c.session_id))
        made = [_session_patch(row, results[row.session_id]) for row in rows]
    shown = spec.model_dump(
        include={"repository", "target", "branch", "base", "check", "suite", "capabilities"}
    )
    state = {"head": change.head, "pull_url": change.pull_url, "pull_state": change.pull_state}
    return Change(task_id, **shown, **state, before=change.before and Ran(**change.before), patches=made)


def export_patch(yard: Yard, actor: Actor, task_id: int) -> str:
    """The latest session's patch for `git apply`, in base64, since a patch need not be UTF-8."""
    with yard.store.read() as conn:
        _require_code_task(conn, actor, task_id)
        work = latest_work(conn, task_id)
    if work is None or not work.result.patch:
        raise NotFound(f"task {task_id} has no patch")
    return b64encode(work.result.patch).decode()


def export_change(yard: Yard, actor: Actor, task_id: int) -> str:
    """All that the pushed branch changes, over all its sessions, in base64. Empty before a push."""
    with yard.store.read() as conn:
        _require_code_task(conn, actor, task_id)
        spec, head = CodeSpec(**task_spec(conn, task_id)), load_change(conn, task_id).head
    if head is None:
        return ""
    from testyard.code_tasks.pull_requests import whole_change

    return b64encode(whole_change(yard, spec, head).data).decode()


def retry_publishing(yard: Yard, actor: Actor, task_id: int) -> None:
    """Has a worker try again the step at which a patch is stuck."""
    with yard.store.write() as conn:
        directed_task(conn, actor, task_id, None)
        work = latest_work(conn, task_id)
        if work is None or work.stage not in UNDER_WAY or not work.patch.problem:
            raise Conflict(f"task {task_id} has no patch that is stuck")
        conn.execute(patches.update().filter_by(session_id=work.patch.session_id).values(problem=""))
        audit.record(conn, actor, "patch.retried", f"task:{task_id}", work.project)
        wake(conn, task_id, work.project, f"retry at {clock(conn)}")


def approve_secrets(yard: Yard, actor: Actor, task_id: int, commit: str) -> None:
    """Proves the patch again, with the suite's secrets. It holds only for the commit that was read."""
    with yard.store.write() as conn:
        actor.require(Role.MAINTAINER, directed_task(conn, actor, task_id, None).project)
        work = latest_work(conn, task_id)
        last = sessions_of(conn, task_id)[-1].id
        if work is None or work.patch.session_id != last or not work.patch.suite_after:
            raise Conflict(f"task {task_id} has no patch that waits on a suite")
        if len(commit) < 7 or not work.patch.commit.startswith(commit):
            raise Conflict(
                f"task {task_id}'s patch is commit {work.patch.commit}; read that one, and name it"
            )
        news = f"{actor.name} let the suite have its secrets"
        if work.patch.approved_by or not move(conn, work, Stage.CHECKING, news, approved_by=actor.name):
            raise Conflict(f"task {task_id}'s patch is past approval: it is {work.stage}")
        summary = f"{work.result.title}\n\n{work.result.description}"
        show_state(conn, task_id, last, State.SUCCEEDED, reason=Reason.FINISHED, summary=summary)
        audit.record(
            conn, actor, "task.secrets_approved", f"task:{task_id}", work.project, commit=work.patch.commit
        )
        wake(conn, task_id, work.project, f"approval of {last}")


def _require_code_task(conn: Connection, actor: Actor, task_id: int) -> None:
    if (kind := seen_task(conn, actor, task_id).kind) != "code":
        raise NotFound(f"task {task_id} is a {kind}, and changes no code")


def _session_patch(row: Row[*tuple[Any, ...]], stored: Any) -> SessionPatch:
    result = read_result(stored)
    copied = (
        "session_id",
        "problem",
        "start",
        "commit",
        "flags",
        "suite_before",
        "suite_after",
        "approved_by",
    )
    return SessionPatch(
        **{name: getattr(row, name) for name in copied},
        stage=Stage(row.stage),
        title=result.title,
        diff=result.patch.decode(errors="replace"),
        after=result.after,
    )
