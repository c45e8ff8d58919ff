"""Looking at batches, submissions and what can be submitted."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Exists, RowMapping, exists, func, select

from machine_pool import reservations
from testyard.batches.batch import Batch, load_batch, select_batches
from testyard.batches.states import ENDED, UNFINISHED, Origin, Outcome, State, Step
from testyard.batches.tables import batches, submissions, test_lists
from testyard.core import audit
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.paging import Page, page
from testyard.core.store.bulk import where_in
from testyard.core.yard import Yard
from testyard.suites.files import configured_plans, configured_suites
from testyard_base.errors import NotFound

# Of several batches' outcomes, the first of these speaks for all.
WORST_FIRST = (
    Outcome.BUILD_FAILED, Outcome.FAILED, Outcome.TIMED_OUT, Outcome.INFRASTRUCTURE_ERROR, Outcome.NO_RESULTS,
)  # fmt: skip


@dataclass(frozen=True)
class ListedBatch(Batch):
    machines: list[str]  # those that it has, or had


@dataclass(frozen=True)
class SubmissionResult:
    id: int
    project: str
    plan: str | None
    origin: Origin
    submitted_by: str
    submitted_at: float
    batches: list[Batch]  # those that count: no builds, and of a chain of retries only the last
    ended: bool
    outcome: Outcome | None  # None until it has ended, or if a cancelled batch leaves the answer open
    counts: dict[str, int]


@dataclass(frozen=True)
class SuiteEntry:
    name: str
    project: str
    owner: str | None
    pool: str
    machines: int
    batches: int
    repository: str | None
    branch: str | None
    has_secrets: bool


@dataclass(frozen=True)
class PlanEntry:
    name: str
    schedule: str | None
    timezone: str
    suites: list[str]


@dataclass(frozen=True)
class Configured:
    suites: list[SuiteEntry]
    plans: list[PlanEntry]
    problems: list[str]  # of files that could not be read; shown to maintainers


def get_batch(yard: Yard, actor: Actor, batch_id: int) -> Batch:
    actor.require_any()
    with yard.store.read() as conn:
        batch = load_batch(conn, batch_id)
    actor.require(Role.VIEWER, batch.project)
    return batch


def batch_history(yard: Yard, actor: Actor, batch_id: int) -> list[audit.Entry]:
    """What happened to a batch, and who did it."""
    get_batch(yard, actor, batch_id)
    with yard.store.read() as conn:
        return audit.history(conn, f"batch:{batch_id}")


def list_batches(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    suite: str | None = None,
    state: State | None = None,
    submission_id: int | None = None,
    cursor: int | None = None,
    limit: int = 50,
    branch: str | None = None,
    failed: bool = False,
) -> Page[ListedBatch]:
    """Batches, newest first. `failed` keeps those that ended in any other way than a pass or a cancel."""
    wanted = {
        "project": project,
        "suite": suite,
        "state": state,
        "submission_id": submission_id,
        "branch": branch,
    }
    filters = [batches.c[name] == value for name, value in wanted.items() if value is not None]
    query = select_batches.where(actor.sees(batches.c.project), *filters)
    if failed:
        query = query.where(batches.c.state == State.DONE, batches.c.outcome.in_(WORST_FIRST))
    with yard.store.read() as conn:
        found = page(conn, query, batches.c.id, dict, cursor, limit)
        machines = reservations.machine_names(conn, [row["id"] for row in found.items])
    return Page(
        [ListedBatch.of(row | {"machines": machines.get(row["id"], [])}) for row in found.items], found.next
    )


def get_submission(yard: Yard, actor: Actor, submission_id: int) -> SubmissionResult:
    """A submission's batches and their joint outcome."""
    actor.require_any()
    with yard.store.read() as conn:
        result = submission_result(conn, submission_id)
    for project in {result.project, *(batch.project for batch in result.batches)}:
        actor.require(Role.VIEWER, project)
    return result


def list_configured(yard: Yard, actor: Actor) -> Configured:
    """The suites and plans that can be submitted."""
    actor.require_any()
    suites, plans = configured_suites(yard.settings), configured_plans(yard.settings)
    visible = {name: suite for name, suite in suites.items.items() if actor.can(Role.VIEWER, suite.project)}
    entries = [
        SuiteEntry(
            **suite.model_dump(include={"name", "project", "owner", "pool", "repository", "branch"}),
            machines=sum(role.count for role in suite.cast().values()),
            batches=len(suite.cells()) * suite.shards,
            has_secrets=bool(suite.secrets),
        )
        for suite in visible.values()
    ]
    planned = [
        PlanEntry(plan.name, plan.schedule, plan.timezone, plan.suites)
        for plan in plans.items.values()
        if not visible.keys().isdisjoint(plan.suites)
    ]
    problems = suites.problems | plans.problems if actor.can(Role.MAINTAINER, EVERY_PROJECT) else {}
    return Configured(entries, planned, list(problems.values()))


def submission_result(conn: Connection, submission_id: int) -> SubmissionResult:
    row = conn.execute(select(submissions).where(submissions.c.id == submission_id)).mappings().first()
    if row is None:
        raise NotFound(f"there is no submission {submission_id}")
    return _sum_up(row, counting_batches(conn, submission_id))


def counting_batches(conn: Connection, submission_id: int, **fields: object) -> list[Batch]:
    """Those with these fields, less builds and batches that a retry has replaced."""
    query = select_batches.filter_by(submission_id=submission_id, retried_by=None, **fields)
    return [Batch.of(row) for row in conn.execute(query.where(~batches.c.is_build).order_by("id")).mappings()]


def is_under_way(submission_id: ColumnElement[int]) -> Exists:
    mine = batches.c.submission_id == submission_id
    return exists().where(mine, ~batches.c.is_build, batches.c.state.not_in(ENDED))


def steps_due(conn: Connection, submission_id: int) -> dict[int, Step]:
    """For each unfinished batch of a submission, and each build that they need."""
    mine = batches.c.submission_id == submission_id
    builds = select(batches.c.build_id).where(mine).scalar_subquery()
    due = select(batches.c.id, batches.c.step).where(mine | batches.c.id.in_(builds))
    return {row.id: Step(row.step) for row in conn.execute(due.where(batches.c.step.in_(UNFINISHED)))}


def pools_of(conn: Connection, batch_ids: list[int]) -> set[str]:
    return {row.pool for row in where_in(conn, select(batches.c.pool).distinct(), batches.c.id, batch_ids)}


def first_submission_of(conn: Connection, plan: str) -> int | None:
    return conn.execute(select(func.min(submissions.c.id)).where(submissions.c.plan == plan)).scalar()


def _sum_up(row: RowMapping, members: list[Batch]) -> SubmissionResult:
    ended = all(batch.ended for batch in members)
    outcomes = {batch.outcome if batch.state is State.DONE else None for batch in members}
    all_passed = Outcome.PASSED if outcomes == {Outcome.PASSED} else None
    outcome = next((each for each in WORST_FIRST if each in outcomes), all_passed) if ended else None
    counts = {
        status: sum((batch.counts or {}).get(status, 0) for batch in members)
        for status in ("passed", "failed", "errored", "skipped")
    }
    copied: dict[str, Any] = {
        name: row[name] for name in ("id", "project", "plan", "submitted_by", "submitted_at")
    }
    return SubmissionResult(
        **copied, origin=Origin(row["origin"]), batches=members, ended=ended, outcome=outcome, counts=counts
    )


def requested_in(conn: Connection, list_id: int | None) -> list[str] | None:
    """The runner's ids in a test list. None for the whole suite."""
    return conn.execute(select(test_lists.c.requested).where(test_lists.c.id == list_id)).scalar()


def specs_of(conn: Connection, batch_ids: set[int]) -> dict[int, dict[str, Any] | None]:
    """Each batch's suite as it was at submission. None for uploaded results."""
    rows = where_in(conn, select(batches.c.id, batches.c.spec), batches.c.id, batch_ids)
    return {row.id: row.spec for row in rows}
