"""How far code tasks have got after their agent's last word, which their own state does not tell."""

from dataclasses import dataclass

from sqlalchemy import select

from testyard.agent_tasks.access import seen_among
from testyard.agent_tasks.queries import Task
from testyard.agent_tasks.states import State
from testyard.code_tasks.stages import UNDER_WAY, Stage
from testyard.code_tasks.tables import changes, patches
from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.forge import RequestState

FRESH_SECONDS = 20  # for each task that is looked at, so that a list asks the forge no more than one task


@dataclass(frozen=True)
class Progress:
    stage: Stage  # of the latest patch
    problem: str
    pull_number: int | None
    pull_url: str | None
    pull_state: str | None

    @property
    def stuck(self) -> bool:
        return self.stage in UNDER_WAY and bool(self.problem)

    @property
    def takes_follow_up(self) -> bool:
        return self.pull_state in (None, RequestState.OPEN) and (self.stuck or self.stage not in UNDER_WAY)


def status_of(task: Task, progress: Progress | None) -> str:
    """A code task has succeeded only when its patch is out."""
    if progress and task.state is State.SUCCEEDED and progress.stage in UNDER_WAY:
        return "stuck" if progress.stuck else progress.stage
    return task.state


def progress_of(yard: Yard, actor: Actor, task_ids: list[int]) -> dict[int, Progress]:
    """For those that have a patch. Asking has a worker read their open pull requests again soon."""
    pull = changes.c["pull_number", "pull_url", "pull_state"]
    query = (
        select(changes.c.task_id, changes.c.looked_at, patches.c.stage, patches.c.problem, *pull)
        .join_from(patches, changes, changes.c.task_id == patches.c.task_id)
        .order_by(patches.c.session_id)
    )
    with yard.store.read() as conn:
        seen = patches.c.task_id.in_(seen_among(conn, actor, set(task_ids)))
        latest = {row.task_id: row for row in conn.execute(query.where(seen))}
        looked_at = {id: row.looked_at for id, row in latest.items() if row.pull_state == RequestState.OPEN}
        fresh = clock(conn) - FRESH_SECONDS * len(looked_at)
    if due := [id for id, at in looked_at.items() if at and at < fresh]:
        with yard.store.write() as conn:
            conn.execute(changes.update().where(changes.c.task_id.in_(due)).values(looked_at=None))
    return {
        id: Progress(Stage(row.stage), row.problem, row.pull_number, row.pull_url, row.pull_state)
        for id, row in latest.items()
    }
