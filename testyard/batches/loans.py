"""Lending machines to a person. A loan is a batch that runs no tests, and then that batch's hold."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from sqlalchemy import Connection

from machine_pool import holds
from machine_pool.admission.model import NAMED
from machine_pool.pools import LOCAL
from machine_pool.states import HoldState
from testyard.batches.batch import load_setup
from testyard.batches.progress import BatchProgress, LoanTerms
from testyard.batches.queries import get_batch
from testyard.batches.states import AdvancedBy, Origin, State
from testyard.batches.submit import Order, Submission, Submitted, order_for, place, prepare
from testyard.batches.tables import batches
from testyard.core import audit
from testyard.core.actor import EVERY_PROJECT, Actor, Role
from testyard.core.yard import Yard
from testyard.machines.overview import get_machine
from testyard.machines.pools import all_pools, pool_named
from testyard.machines.preserving import check_reason, get_hold
from testyard.suites.suite import Suite
from testyard_base.errors import BadInput, NotFound
from testyard_base.yaml_files import explained

LOAN = "loan"
"""Stands for a loan's suite, so that nothing takes it for a run of the suite that it delivers."""


@dataclass(frozen=True)
class LoanRequest:
    """Bare machines, or with `suite` or `like` those of a suite, with its checkout, build and setup."""

    reason: str
    seconds: float = 3600
    count: int | None = None
    labels: list[str] = field(default_factory=list)
    machines: list[str] = field(default_factory=list)  # by name
    resources: dict[str, int] = field(default_factory=dict)
    pool: str | None = None
    project: str | None = None
    suite: str | None = None
    branch: str | None = None
    commit: str | None = None
    cell: dict[str, str] = field(default_factory=dict)
    like: int | None = None  # a batch, whose suite, commit and matrix cell are taken as they were
    key: str | None = None  # a repeat with the same key returns the first loan


class LoanState(StrEnum):
    WAITING = "waiting"
    PREPARING = "preparing"
    LENT = "lent"
    ENDED = "ended"


@dataclass(frozen=True)
class Loan:
    batch_id: int
    submission_id: int
    borrower: str
    state: LoanState
    machines: list[str]
    logins: dict[str, str]
    expires_at: float | None
    note: str
    """Why it ended, or what went wrong while its machines were prepared."""


def borrow(yard: Yard, actor: Actor, request: LoanRequest) -> Loan:
    """Queues for machines that are then held for the caller."""
    return place_loan(actor, yard, request, AdvancedBy.WORKER)


def place_loan(actor: Actor, yard: Yard, request: LoanRequest, advanced_by: AdvancedBy) -> Loan:
    actor.require_any(Role.DEVELOPER)
    if request.project:
        actor.require(Role.DEVELOPER, request.project)
    terms = LoanTerms(reason=check_reason(request.reason), seconds=request.seconds)
    order = _order(yard, actor, request)
    holds.check_loan(pool_named(yard, order.suite.pool), request.seconds)

    def describe(conn: Connection, submitted: Submitted) -> None:
        (number,) = submitted.batch_ids
        title = f"loan to {actor.name}" + f" for {order.suite.name}" * (order.suite.name != LOAN)
        row = {"suite": LOAN, "title": title, "owner": actor.name, "branch": None}
        progress = BatchProgress(loan=terms).stored()
        conn.execute(batches.update().where(batches.c.id == number).values(**row, progress=progress))
        audit.record(conn, actor, "loan.asked", f"batch:{number}", order.suite.project, **dict(terms))

    key = request.key and f"{LOAN} {request.key}"
    submitted = place(yard, [order], actor, key, advanced_by=advanced_by, then=describe)
    return get_loan(yard, actor, submitted.batch_ids[0])


def get_loan(yard: Yard, actor: Actor, batch_id: int) -> Loan:
    """How far a loan has come, and once it has begun, its machines and how to log in."""
    batch = get_batch(yard, actor, batch_id)
    if not batch.is_loan:
        raise NotFound(f"batch {batch_id} is not a loan")
    loan = Loan(
        batch.id, batch.submission_id, batch.submitted_by, LoanState.ENDED, [], {}, None, batch.reason
    )
    if not batch.ended:
        return replace(loan, state=LoanState.WAITING if batch.state is State.WAITING else LoanState.PREPARING)
    if (hold := get_hold(yard, actor, batch_id)) is None:
        return loan
    if hold.state is not HoldState.ACTIVE:
        return replace(loan, note=hold.note if hold.expires_at else batch.reason or hold.note)
    loan = replace(loan, machines=list(hold.logins), logins=hold.logins, expires_at=hold.expires_at)
    return replace(loan, state=LoanState.LENT, note="; ".join(filter(None, [batch.reason, hold.note])))


def _order(yard: Yard, actor: Actor, request: LoanRequest) -> Order:
    _check_choices(request)
    if request.like is not None:
        suite, asked = _as_it_ran(yard, actor, request.like)
    elif request.suite:
        wanted = Submission(request.suite, request.branch, request.commit, cell=request.cell)
        vetted = order_for(actor, yard, wanted)
        suite, asked = vetted.suite, replace(vetted.request, cell=vetted.cells[0])
    else:
        suite, asked = _bare(yard, actor, request), Submission(LOAN)
    actor.require(Role.DEVELOPER, suite.project)
    # A retry would be another batch, and the borrower is waiting for this one.
    suite = _on_machines(yard, actor, suite, request.machines).model_copy(update={"shards": 1, "retries": 0})
    return prepare(yard, suite, replace(asked, branch=None, commit=None, origin=Origin.LOAN), "the loan")


def _check_choices(request: LoanRequest) -> None:
    given = {name for name, value in vars(request).items() if value}
    of_a_suite = {"branch", "commit", "cell"}
    bare = {"count", "labels", "resources", "pool", "project"}
    clashes = {"like": {"suite", *of_a_suite, *bare}, "suite": bare, "machines": {"count", "labels", "pool"}}
    for name, others in clashes.items():
        if name in given and (clash := given & others):
            raise BadInput(f"{min(clash)}: cannot go with `{name}`, which settles it; leave one out")
    if "suite" not in given and (stray := given & of_a_suite):
        raise BadInput(f"{min(stray)}: needs a `suite` to deliver")


def _as_it_ran(yard: Yard, actor: Actor, batch_id: int) -> tuple[Suite, Submission]:
    batch = get_batch(yard, actor, batch_id)
    with yard.store.read() as conn:
        setup = load_setup(conn, batch_id)
    if setup.spec is None:
        raise BadInput(f"like: batch {batch_id} holds results uploaded from elsewhere, so it had no machines")
    suite = Suite.model_validate(setup.spec)
    if batch.is_build:  # The borrower gets the checkout, and runs the build by hand.
        suite = suite.model_copy(update={"build": None, "matrix": {k: [v] for k, v in batch.cell.items()}})
    return suite, Submission(suite.name, cell=batch.cell, trusted=batch.trusted, secrets=setup.gets_secrets)


def _bare(yard: Yard, actor: Actor, request: LoanRequest) -> Suite:
    own = [project for project in actor.roles if actor.can(Role.DEVELOPER, project)]
    if not request.project and len(own) > 1 and not actor.can(Role.DEVELOPER, "default"):
        raise BadInput(f"project: say whose quota the loan counts against: {', '.join(sorted(own))}")
    project = request.project or (own[0] if len(own) == 1 and own != [EVERY_PROJECT] else "default")
    if request.count is not None and request.count < 1:
        raise BadInput(f"count: should be 1 or more, not {request.count}")
    named = request.machines and get_machine(yard, actor, request.machines[0]).pool
    with explained("the loan"):
        return Suite(
            name=LOAN,
            project=project,
            pool=named or request.pool or _usual_pool(yard),
            command="true",
            machines=len(set(request.machines)) or request.count or 1,
            labels=request.labels,
            resources=request.resources,
        )


def _usual_pool(yard: Yard) -> str:
    """The `local` pool is always there, so it counts only if it is configured or alone."""
    names = [pool.name for pool in all_pools(yard) if pool.name != LOCAL or LOCAL in yard.settings.pools]
    if len(names) > 1:
        raise BadInput(f"pool: say which to borrow from: {', '.join(names)}")
    return names[0] if names else LOCAL


def _on_machines(yard: Yard, actor: Actor, suite: Suite, names: list[str]) -> Suite:
    """The suite with a role for each named machine."""
    if not (names := list(dict.fromkeys(names))):
        return suite
    if suite.roles or suite.machines != len(names) or (suite.name != LOAN and names[1:]):
        raise BadInput("machines: name one machine, and only for a suite that has one and no roles")
    for name in names:
        machine = get_machine(yard, actor, name)
        if machine.pool != suite.pool:
            raise BadInput(f"machines: {name} is in pool {machine.pool}, and the loan is from {suite.pool}")
    if not names[1:]:
        return suite.model_copy(update={"labels": [*suite.labels, NAMED + names[0]]})
    roles = {f"machine-{number}": {"labels": [NAMED + name]} for number, name in enumerate(names, 1)}
    return Suite.model_validate({**suite.model_dump(), "machines": 1, "roles": roles})
