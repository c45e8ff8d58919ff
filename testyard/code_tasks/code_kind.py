"""A code task's sessions, as the control plane sees them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from diagnosis_agent.code.contract import Capability, CodeInput
from diagnosis_agent.diagnose.source import Source
from diagnosis_agent.protocol import Ending, Reason
from diagnosis_agent.tools import clip
from testyard.agent_tasks.attempt import Attempt
from testyard.agent_tasks.queries import sessions_of
from testyard.code_tasks.branches import tip
from testyard.code_tasks.briefing import RepositoryKind
from testyard.code_tasks.pull_requests import feedback, refresh
from testyard.code_tasks.stages import (
    UNDER_WAY,
    CodeSpec,
    Stage,
    latest_work,
    load_change,
    read_result,
    reject,
    wake,
)
from testyard.code_tasks.tables import changes, patches
from testyard.code_tasks.trial import trial_of
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.forge import RequestState
from testyard.git.repositories import mirror
from testyard_base.errors import Conflict, YardError
from testyard_base.git import git
from testyard_base.masking import Masker

_REMEMBERED_SESSIONS = 5
_RECENT_COMMITS = 10


class CodeKind(RepositoryKind):
    profile = "code"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        spec, settings = CodeSpec(**attempt.spec), yard.settings
        with yard.store.read() as conn:
            change, work = load_change(conn, attempt.task_id), latest_work(conn, attempt.task_id)
            memory = _memory(conn, attempt)
        # A follow-up builds on what reviewers have pushed since.
        start = (work and tip(mirror(yard, spec.repository), spec.branch)) or change.head or spec.base
        with yard.store.write() as conn:
            conn.execute(changes.update().where(changes.c.task_id == attempt.task_id).values(start=start))
        unpushed = work and not (work.patch.commit and work.patch.commit == change.head)
        return CodeInput(
            **self.brief(yard, attempt, start, inputs).model_dump(exclude={"memory"}),
            **spec.model_dump(include={"branch", "check", "capabilities"}),
            plan="" if attempt.earlier else spec.plan,
            memory=memory,
            history=_history(mirror(yard, spec.repository, having=start), start),
            trial=trial_of(settings, spec),
            unfinished=work.result.patch if work and unpushed else b"",
            check_seconds=settings.code.check_timeout,
            must_fail_before=spec.fix,
            before=change.before,
            protected_paths=settings.code.protected_paths,
            protected_branches=[spec.target, *settings.code.protected_branches],
            toolchain=[str(settings.path(folder)) for folder in settings.code.toolchain],
            hidden=[str(settings.home), str(settings.path("."))],
        ).model_dump(mode="json")

    def answer(self, yard: Yard, attempt: Attempt, name: str, arguments: dict[str, Any]) -> Any:
        spec = CodeSpec(**attempt.spec)
        if name == "feedback" and Capability.FORGE in spec.capabilities:
            with yard.store.read() as conn:
                number = load_change(conn, attempt.task_id).pull_number
            return feedback(yard.settings, spec.repository, number)
        if name == "show_commit":
            with yard.store.read() as conn:
                start = load_change(conn, attempt.task_id).start
            return Source(mirror(yard, spec.repository, having=start), start).answer(name, **arguments)
        return super().answer(yard, attempt, name, arguments)

    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        if not ending.result:
            return
        if before := read_result(ending.result).before:
            first = (changes.c.task_id == attempt.task_id, changes.c.before.is_(None))
            conn.execute(changes.update().where(*first).values(before=before.model_dump()))
        # A stop that crossed with the agent's last word still means that nothing is to be pushed.
        done = ending.reason is Reason.FINISHED and not attempt.stop_requested_at
        row = {"session_id": attempt.session_id, "task_id": attempt.task_id, "attempt_id": attempt.id}
        state = {"stage": Stage.CHECKING if done else Stage.DRAFT, "created_at": clock(conn)}
        conn.execute(patches.insert(), {**row, **state, "start": load_change(conn, attempt.task_id).start})
        if done:
            wake(conn, attempt.task_id, attempt.project, str(attempt.session_id))

    def catch_up(self, yard: Yard, task_id: int) -> None:
        with yard.store.read() as conn:
            work = latest_work(conn, task_id)
        if work and work.change.pull_number:
            with suppress(YardError):  # publishing asks again
                refresh(yard, task_id, work.spec.repository, work.change.pull_number)

    def check_follow_up(self, yard: Yard, conn: Connection, task_id: int) -> None:
        if (work := latest_work(conn, task_id)) is None:
            return
        if work.change.pull_state not in (None, RequestState.OPEN):
            raise Conflict(f"task {task_id}'s pull request is {work.change.pull_state}; start a new task")
        if work.stage in UNDER_WAY and not work.patch.problem:
            raise Conflict(f"task {task_id}'s last patch is still on its way ({work.stage}); wait for it")
        if work.stage in UNDER_WAY:
            reject(conn, work, work.patch.problem)


def _history(folder: Path, commit: str) -> str:
    """The checkout is shallow, so its own log has one commit."""
    shape = (
        f"--max-count={_RECENT_COMMITS}",
        "--format=%h %as %aN: %s",
        "--stat=100,80,5",
        "--stat-graph-width=8",
    )
    listed = git(folder, "log", "--no-color", *shape, commit, "--")
    return clip(Masker().mask(listed.encode(errors="replace").decode()), 4000)


def _memory(conn: Connection, attempt: Attempt) -> str:
    """The first session holds the goal, and the last few hold the state of the work."""
    return "\n\n".join(
        f"Session {row.number} ({row.state})\nAsked: {clip(' '.join([row.request, *row.steering]), 3000)}\n"
        f"Outcome: {clip(row.summary, 3000)}"
        for row in sessions_of(conn, attempt.task_id)[: attempt.session_number - 1]
        if row.number == 1 or row.number >= attempt.session_number - _REMEMBERED_SESSIONS
    )


KIND = CodeKind()
