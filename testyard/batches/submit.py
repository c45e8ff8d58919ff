"""Submission: pins the commit, checks the pool, and writes a suite's batches in one transaction."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from machine_pool.errors import PoolError
from testyard.batches.cancel import supersede
from testyard.batches.creation import add_batches, add_test_list, digest
from testyard.batches.patching import changed_parameters, patched
from testyard.batches.progress import BatchProgress
from testyard.batches.requirements import check_machines
from testyard.batches.secrets import maskable
from testyard.batches.states import AdvancedBy, Origin
from testyard.batches.tables import batches, submissions
from testyard.core import audit
from testyard.core.actor import AIRFLOW, EVERY_PROJECT, SERVICE_PREFIX, Actor, Role
from testyard.core.settings import Settings
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.connect import is_approved
from testyard.git import repositories
from testyard.git.hosts import FetchFailed
from testyard.suites.files import configured_plans, configured_suites, suite_for
from testyard.suites.plan import Plan
from testyard.suites.suite import MAX_BATCHES, Suite
from testyard_base.errors import BadInput, Conflict, Forbidden
from testyard_base.yaml_files import explained

REPEAT_PRIORITY = -100
UNTIL_FAILURE_RUNS = 100

Pins = dict[tuple[str, str | None], str]  # commits by repository and branch


@dataclass(frozen=True)
class Submission:
    """A request to run a configured suite. What is left out comes from the suite's file."""

    suite: str
    branch: str | None = None
    commit: str | None = None
    tests: list[str] | None = None  # the runner's ids of tests, classes or files
    cell: dict[str, str] = field(default_factory=dict)  # only the matrix cells with these values
    priority: int | None = None
    origin: Origin = Origin.MANUAL
    trusted: bool = True  # false sandboxes it on the local pool
    secrets: bool | None = None  # by default, only trusted code gets the suite's secrets
    repository: str | None = None  # where else the commit is to be found
    key: str | None = None  # a repeat with the same key returns the first submission
    patch: str | None = None  # a unified diff to apply to the commit
    parameters: dict[str, str] = field(default_factory=dict)  # of those that the suite declares
    repeat: int | None = None  # run it so many times, each as a batch
    until_failure: bool = False  # and stop at the first failure


@dataclass(frozen=True)
class Submitted:
    id: int
    batch_ids: list[int]


@dataclass(frozen=True)
class Order:
    """A suite, pinned to a commit and checked, ready to be written."""

    suite: Suite
    request: Submission
    cells: list[dict[str, str]]
    base: str | None  # the commit before any patch


def submit(yard: Yard, actor: Actor, request: Submission) -> Submitted:
    """Runs a configured suite."""
    return place(yard, [order_for(actor, yard, request)], actor, request.key)


def order_for(actor: Actor, yard: Yard, request: Submission) -> Order:
    actor.require_any(Role.DEVELOPER)
    shelf = configured_suites(yard.settings)
    suite = suite_for(actor, shelf, request.suite)
    actor.require(Role.DEVELOPER, suite.project)
    if request.repository:  # Testyard fetches with its own rights, which reach other projects' code
        actor.require(Role.MAINTAINER, EVERY_PROJECT)
    if request.origin is Origin.LOAN:
        raise BadInput("origin: a loan is asked for with `testyard pool borrow`")
    if request.secrets or request.origin is Origin.PLAN:
        actor.require(Role.MAINTAINER, suite.project)
    own_code = not request.commit and request.branch in (None, suite.branch)
    if not own_code and not actor.can(Role.MAINTAINER, suite.project):
        request = replace(request, trusted=False)
    order = prepare(yard, suite, request, shelf.paths[suite.name])
    return order if own_code else _vetted(yard, actor, request, order)


def _vetted(yard: Yard, actor: Actor, request: Submission, order: Order) -> Order:
    """A commit on no branch or tag may be a fork's. It needs a maintainer's word, and is never trusted."""
    repository, commit, project = order.suite.repository, order.base, order.suite.project
    vouched = actor.can(Role.MAINTAINER, project) and request.commit == commit
    if not (repository and commit) or (vouched and not request.trusted):
        return order
    if repositories.is_published(yard, repository, commit):
        return order
    with yard.store.read() as conn:
        if not (vouched or is_approved(conn, project, commit)):
            raise Forbidden(
                f"commit {commit} is on no branch or tag of {repository}, so it may be a fork's; "
                "a maintainer must approve it, or submit it by its whole hash"
            )
    return replace(order, request=replace(order.request, trusted=False, secrets=bool(request.secrets)))


def submit_plan(yard: Yard, actor: Actor, plan: str, key: str | None = None) -> Submitted:
    """Runs a plan now. Its batches supersede those of its earlier runs that have not started."""
    actor.require_any(Role.DEVELOPER)
    found = configured_plans(yard.settings).get(plan)
    shelf = configured_suites(yard.settings)
    suites = [suite_for(actor, shelf, name) for name in dict.fromkeys(found.suites)]
    for suite in suites:
        actor.require(Role.DEVELOPER, suite.project)
    pins: Pins = {}
    orders = [
        prepare(
            yard,
            suite,
            Submission(suite.name, branch, priority=found.priority, origin=Origin.PLAN),
            shelf.paths[suite.name],
            pins,
        )
        for suite in suites
        for branch in ([*dict.fromkeys(found.branches)] if found.branches and suite.repository else [None])
    ]
    return place(yard, orders, actor, key, plan=found)


def prepare(
    yard: Yard,
    suite: Suite,
    request: Submission,
    source: object,
    pins: Pins | None = None,
) -> Order:
    """Everything that can refuse a suite happens here, before anything is written.

    `pins` remembers what each branch resolved to, so that all the suites of a plan test one commit.
    """
    overrides: dict[str, Any] = {key: getattr(request, key) for key in ("priority", "repository", "commit")}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if request.branch:
        overrides.update(branch=request.branch, commit=request.commit)
    if overrides:
        with explained(source):
            suite = Suite.model_validate({**suite.model_dump(), **overrides})
    with _blamed(source):
        parameters = changed_parameters(suite, request.parameters)
        if is_patched := request.patch is not None or bool(parameters):
            request = replace(request, origin=Origin.PATCH, trusted=False)
        if request.secrets is None:
            request = replace(request, secrets=request.trusted)
        if request.repeat is not None or request.until_failure:
            suite, request = _repeated(suite, request)
        if request.tests is not None and not (request.tests and all(_is_id(test) for test in request.tests)):
            raise BadInput("tests: give one id or more, each on one line, in UTF-8 and with no leading dash")
        cells = [cell for cell in suite.cells() if request.cell.items() <= cell.items()]
        if not cells:
            raise BadInput(f"matrix: no cell has {request.cell}; the values are {suite.matrix}")
        check_machines(yard, suite, cells)
    with _blamed(f"{source}: repository"):
        suite = _pinned(yard, suite, {} if pins is None else pins)
        if request.commit and request.origin is Origin.MANUAL:
            suite = _off_branch_if_unmerged(yard, suite)
    base = suite.commit
    if is_patched:
        with _blamed(source):
            suite = patched(yard, suite, request.patch, parameters)
    return Order(suite, request, cells, base)


def _repeated(suite: Suite, request: Submission) -> tuple[Suite, Submission]:
    """Each repetition is one plain run. They take idle machines, unless they are given a priority."""
    most = MAX_BATCHES // len(suite.cells())
    repeat = min(most, UNTIL_FAILURE_RUNS) if request.repeat is None else request.repeat
    if not 1 <= repeat <= most:
        raise BadInput(f"repeat: choose from 1 to {most:,}")
    priority = REPEAT_PRIORITY if request.priority is None else request.priority
    suite = suite.model_copy(update={"shards": 1, "reruns": 0, "priority": priority})
    return suite, replace(request, origin=Origin.REPEAT, repeat=repeat)


def check_secrets(yard: Yard, suite: Suite, source: object) -> None:
    """For a caller that will launch the tests itself, and so must be able to read their secrets."""
    for name, reference in suite.secrets.items():
        with _blamed(f"{source}: secrets.{name}"):
            maskable(yard.settings, reference)


def place(
    yard: Yard,
    orders: Sequence[Order],
    actor: Actor,
    key: str | None = None,
    plan: Plan | None = None,
    advanced_by: AdvancedBy = AdvancedBy.WORKER,
    then: Callable[[Connection, Submitted], None] | None = None,
) -> Submitted:
    """Writes the orders as one submission. `then` joins its transaction."""
    project, origin = orders[0].suite.project, orders[0].request.origin
    key = key and digest(actor.name, plan.name if plan else orders[0].suite.name, key)
    # A twin submission, or another that needs the same build, can win a unique key. The next try sees it.
    for _ in range(len(orders) + 2):
        try:
            with yard.store.write() as conn:
                if key and (earlier := conn.scalar(select(submissions.c.id).where(submissions.c.key == key))):
                    return _submitted(conn, earlier)
                now = clock(conn)
                row = {"key": key, "project": project, "origin": origin, "submitted_by": actor.name}
                if plan:
                    row.update(plan=plan.name)
                times = {
                    "submitted_at": now,
                    "deadline": now + plan.deadline if plan and plan.deadline else None,
                }
                number = conn.execute(submissions.insert(), {**row, **times}).lastrowid
                for order in orders:
                    _write(conn, order, number, actor, advanced_by)
                if plan:
                    supersede(conn, plan.name, number)
                audit.record(conn, actor, "submission.created", f"submission:{number}", project)
                submitted = _submitted(conn, number)
                if then:
                    then(conn, submitted)
                return submitted
        except IntegrityError:
            continue
    raise Conflict("other submissions kept getting in the way; try again")


def _write(conn: Connection, order: Order, submission_id: int, actor: Actor, advanced_by: AdvancedBy) -> None:
    suite, request, now = order.suite, order.request, clock(conn)
    shards = min(suite.shards, len(set(request.tests))) if request.tests else suite.shards
    common = {
        "submission_id": submission_id,
        "origin": request.origin,
        "trusted": request.trusted,
        "gets_secrets": request.secrets,
        "submitted_by": actor.name,
        "submitted_at": now,
        "first_wait": now,
        "driver": advanced_by,
        "driven_at": now,
    }
    test_list = add_test_list(conn, request.tests, shards)
    if request.until_failure:
        common["progress"] = BatchProgress(until_failure=True).stored()
    note = ", patched" if request.patch else ", with parameters" if request.origin is Origin.PATCH else ""
    for number in range(1, (request.repeat or 1) + 1):
        for cell in order.cells:
            add_batches(
                conn,
                suite,
                cell,
                shards,
                test_list,
                common,
                f"{note}, run {number}" if request.repeat else note,
            )


def _pinned(yard: Yard, suite: Suite, pins: Pins) -> Suite:
    if not suite.repository:
        return suite
    if suite.commit:
        return suite.model_copy(update={"commit": repositories.resolve(yard, suite.repository, suite.commit)})
    branch = suite.branch or repositories.default_branch(yard, suite.repository)
    if (suite.repository, branch) not in pins:
        pins[suite.repository, branch] = repositories.resolve(yard, suite.repository, branch)
    return suite.model_copy(update={"branch": branch, "commit": pins[suite.repository, branch]})


def _off_branch_if_unmerged(yard: Yard, suite: Suite) -> Suite:
    """Or its failures would count as the branch's own, and be excused in the commit's merge request."""
    if not (suite.repository and suite.commit and suite.branch):
        return suite
    merged = repositories.is_on_branch(yard, suite.repository, suite.commit, suite.branch)
    return suite if merged else suite.model_copy(update={"branch": None})


def _submitted(conn: Connection, submission_id: int) -> Submitted:
    mine = select(batches.c.id).where(batches.c.submission_id == submission_id, ~batches.c.is_build)
    return Submitted(
        submission_id, list(conn.scalars(mine.where(batches.c.retry_of.is_(None)).order_by("id")))
    )


def _is_id(test: str) -> bool:
    """A leading dash would be an option to a command that passes the ids on as arguments."""
    return test.strip()[:1] not in ("", "-") and not re.search(r"[\n\r\0\ud800-\udfff]", test)


@contextmanager
def _blamed(source: object) -> Iterator[None]:
    try:
        yield
    except FetchFailed as error:
        raise type(error)(f"{source}: {error}") from None
    except (BadInput, PoolError) as error:
        raise BadInput(f"{source}: {error}") from None


def airflow_actor(settings: Settings) -> Actor:
    """Whoever can trigger a DAG acts as this, so it reaches no further than its projects."""
    projects = settings.access.airflow_projects
    if projects is None:
        projects = [suite.project for suite in configured_suites(settings).items.values()]
    return Actor(SERVICE_PREFIX + AIRFLOW, dict.fromkeys(projects, Role.MAINTAINER))
