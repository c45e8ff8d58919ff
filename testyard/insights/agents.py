"""What agents cost, and what comes of code tasks. A task counts on its first day, if it may be seen."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from diagnosis_agent.code.contract import Ran
from testyard.agent_tasks.access import visible_to
from testyard.agent_tasks.states import State
from testyard.agent_tasks.tables import attempts, sessions, tasks
from testyard.batches.states import Outcome
from testyard.batches.tables import batches
from testyard.code_tasks.stages import UNDER_WAY, Stage
from testyard.code_tasks.tables import changes, patches
from testyard.core.actor import Actor
from testyard.core.yard import Yard
from testyard.insights.period import Calendar, Daily, Period, Rows, middle
from testyard.triage.arguments import visible

KINDS = ("diagnosis", "code", "codemap")  # and not the runs of an evaluation


@dataclass(frozen=True)
class Spend:
    tasks: int  # that asked a model
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None  # of the attempts whose model has a known price
    unpriced_attempts: int


@dataclass(frozen=True)
class CodeTaskFigures:
    tasks: int
    ended: int  # tasks whose first session has come to its end
    first_pass: int  # of those, published by that session and never followed up
    follow_ups: int
    patches_tested: int
    patches_passed: int
    pulls_opened: int
    pulls_merged: int
    pulls_changed_by_reviewers: int
    median_seconds_to_pull: float | None
    failed: dict[str, int]  # sessions, by reason
    stopped: dict[str, int]


def model_spend(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> Daily[Spend]:
    """The tokens and cost of diagnoses, code tasks and codemaps."""
    used = attempts.c["task_id", "input_tokens", "cached_tokens", "output_tokens", "cost_usd"]
    query = (
        select(tasks.c.created_at.label("at"), *used)
        .join_from(tasks, attempts)
        .where(attempts.c.requests > 0)
    )
    with yard.store.read() as conn:
        calendar = Calendar(conn, period)
        return calendar.daily(conn.execute(query.where(_counted(actor, project, calendar))).all(), _spend)


def code_task_figures(
    yard: Yard, actor: Actor, project: str | None = None, period: Period | None = None
) -> CodeTaskFigures:
    """How code tasks fare in real use."""
    with yard.store.read() as conn:
        counted = _counted(actor, project, Calendar(conn, period)) & (tasks.c.kind == "code")
        goals = conn.execute(
            select(tasks.c.created_at, changes).join_from(tasks, changes).where(counted)
        ).all()
        told = (
            *sessions.c["task_id", "number", "state", "reason"],
            sessions.c.result["after"].label("after"),
        )
        query = select(*told, patches.c.stage, patches.c.suite_after).join_from(tasks, sessions)
        runs = conn.execute(
            query.outerjoin(patches, patches.c.session_id == sessions.c.id).where(counted)
        ).all()
        ended = [
            run
            for run in runs
            if run.state not in (State.PENDING, State.RUNNING) and run.stage not in UNDER_WAY
        ]
        tested = _tests_passed(conn, ended)
    followed_up = {run.task_id for run in runs if run.number > 1}
    pulls = [goal for goal in goals if goal.pull_number is not None]
    return CodeTaskFigures(
        tasks=len(goals),
        ended=sum(run.number == 1 for run in ended),
        first_pass=sum(run.stage == Stage.PUBLISHED and run.task_id not in followed_up for run in ended),
        follow_ups=len(runs) - len(goals),
        patches_tested=len(tested),
        patches_passed=sum(tested),
        pulls_opened=len(pulls),
        pulls_merged=sum(pull.pull_state == "merged" for pull in pulls),
        pulls_changed_by_reviewers=sum(pull.changed_by_others for pull in pulls),
        median_seconds_to_pull=middle([pull.opened_at - pull.created_at for pull in pulls]),
        failed=_reasons(ended, State.FAILED),
        stopped=_reasons(ended, State.STOPPED),
    )


def _counted(actor: Actor, project: str | None, calendar: Calendar) -> ColumnElement[bool]:
    return (
        visible(actor, tasks.c.project, project)
        & visible_to(actor)
        & tasks.c.kind.in_(KINDS)
        & (tasks.c.created_at >= calendar.start)
    )


def _spend(rows: Rows) -> Spend:
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return Spend(
        tasks=len({row.task_id for row in rows}),
        input_tokens=sum(row.input_tokens for row in rows),
        cached_tokens=sum(row.cached_tokens for row in rows),
        output_tokens=sum(row.output_tokens for row in rows),
        cost_usd=sum(costs) if costs else None,
        unpriced_attempts=len(rows) - len(costs),
    )


def _tests_passed(conn: Connection, runs: Rows) -> list[bool]:
    """For each patch that a check or a suite tried, whether all that tried it passed."""
    proofs = batches.c.submission_id.in_([run.suite_after for run in runs if run.suite_after])
    query = select(batches.c.submission_id).where(
        proofs, batches.c.retried_by.is_(None), batches.c.outcome.is_distinct_from(Outcome.PASSED)
    )
    red = set(conn.scalars(query))
    return [
        (not run.after or Ran(**run.after).passed) and run.suite_after not in red
        for run in runs
        if run.after or run.suite_after
    ]


def _reasons(runs: Rows, state: State) -> dict[str, int]:
    return dict(Counter(run.reason or "unknown" for run in runs if run.state == state).most_common())
