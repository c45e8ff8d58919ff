"""What people see of merge requests, and do to them."""

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from testyard.batches.queries import get_submission
from testyard.core.actor import Actor, Role
from testyard.core.concurrency import check_version
from testyard.core.paging import Page, page
from testyard.core.yard import Yard
from testyard.forges.forge import RequestState
from testyard.forges.tables import merge_requests
from testyard.merge_requests.record import (
    Stage,
    TrackedRequest,
    destination_of,
    keep_result,
    load_request,
    move,
    nudge,
    start_over,
)
from testyard.merge_requests.verdict import Verdict, judge
from testyard.outbox.review import last_error
from testyard_base.errors import Conflict

_VERDICT = TypeAdapter(Verdict)


def list_merge_requests(
    yard: Yard,
    actor: Actor,
    project: str | None = None,
    stage: Stage | None = None,
    cursor: int | None = None,
    limit: int = 50,
) -> Page[TrackedRequest]:
    """Merge requests, newest first."""
    wanted = {name: value for name, value in (("project", project), ("stage", stage)) if value}
    query = select(merge_requests).filter_by(**wanted).where(actor.sees(merge_requests.c.project))
    with yard.store.read() as conn:
        return page(conn, query, merge_requests.c.id, TrackedRequest.of, cursor, limit)


def show_merge_request(yard: Yard, actor: Actor, request_id: int) -> TrackedRequest:
    """A merge request, with the tests that were selected for it."""
    with yard.store.read() as conn:
        return _load(conn, actor, request_id, Role.VIEWER)


def merge_request_verdict(yard: Yard, actor: Actor, submission_id: int) -> Verdict | None:
    """How a merge request's comment sorts a run's failures. None for any run but a request's latest."""
    result = get_submission(yard, actor, submission_id)
    query = select(*merge_requests.c["verdict", "target_branch"]).filter_by(submission_id=submission_id)
    with yard.store.read() as conn:
        if (row := conn.execute(query.where(actor.sees(merge_requests.c.project))).first()) is None:
            return None
        if row.verdict:
            return _VERDICT.validate_python(row.verdict)
        return judge(conn, result, row.target_branch) if result.ended else None


def merge_request_trouble(yard: Yard, actor: Actor, request_id: int) -> str | None:
    """Why the worker last failed to read the request from its forge, or to write its result there."""
    with yard.store.read() as conn:
        request = _load(conn, actor, request_id, Role.VIEWER)
        return last_error(conn, destination_of(request.forge, request.number, request.queued))


def approve_commit(yard: Yard, actor: Actor, request_id: int, commit: str) -> TrackedRequest:
    """Lets one commit of a fork run on the pool. The whole hash stands in for a version."""
    with yard.store.write() as conn:
        request = _load(conn, actor, request_id, Role.MAINTAINER)
        if commit != request.head:
            raise Conflict(
                f"merge request {request.number} is at {request.head}; read and approve that commit"
            )
        if request.stage is not Stage.NEEDS_APPROVAL:
            raise Conflict(f"merge request {request.number} is not waiting for approval")
        approval = {"approved_commit": commit, "approved_by": actor.name, "summary": "Approved"}
        return _followed(conn, move(conn, actor, request, Stage.NEW, **approval))


def retest_merge_request(
    yard: Yard, actor: Actor, request_id: int, version: int | None = None
) -> TrackedRequest:
    """Selects and runs its tests afresh. A fork's commit still needs its approval."""
    with yard.store.write() as conn:
        request = _load(conn, actor, request_id, Role.DEVELOPER)
        check_version(f"merge request {request.number}", version, request.version)
        if request.state is not RequestState.OPEN:
            raise Conflict(f"merge request {request.number} is {request.state}, so it cannot be tested again")
        keep_result(conn, request)
        return _followed(conn, start_over(conn, actor, request, Stage.NEW, "Asked to test again"))


def _load(conn: Connection, actor: Actor, request_id: int, role: Role) -> TrackedRequest:
    actor.require_any(role)
    request = load_request(conn, id=request_id)
    actor.require(role, request.project)
    return request


def _followed(conn: Connection, request: TrackedRequest) -> TrackedRequest:
    nudge(
        conn,
        request.forge,
        request.number,
        request.queued,
        request.project,
        f"asked-{request.id}-{request.version}",
    )
    return request
