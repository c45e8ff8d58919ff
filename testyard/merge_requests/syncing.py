"""Brings a merge request up to date: reads it from the forge, does what is due, and reports.

The outbox calls this for one request at a time, and again after a failure, so every step can be repeated.
"""

import re
from contextlib import suppress
from dataclasses import asdict, replace

from sqlalchemy import Connection, select

from testyard.batches.queries import submission_result
from testyard.batches.states import Origin
from testyard.batches.submit import Submission, order_for, place
from testyard.core.actor import SYSTEM, Actor
from testyard.core.links import link
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.forges.connect import connect
from testyard.forges.forge import CheckState, Forge, ForgeError, MergeRequest, RequestState
from testyard.forges.tables import merge_requests
from testyard.git import repositories
from testyard.merge_requests.comment import APPROVE, render
from testyard.merge_requests.receiving import suites_of
from testyard.merge_requests.record import (
    Stage,
    SuiteChoice,
    TrackedRequest,
    load_request,
    move,
    restore_result,
    start_over,
)
from testyard.merge_requests.verdict import Blame, Verdict, judge
from testyard.selection.diffs import diff_between
from testyard.selection.funnel import Funnel
from testyard.selection.rules import parse_rules
from testyard.selection.selecting import choose
from testyard.selection.suite_history import learn, load_known
from testyard.suites.suite import Suite
from testyard.triage.history import tests_run
from testyard_base.errors import BadInput
from testyard_base.sql import insert_if_new

REASONS_KEPT = 100
_CHECK_STATES = {
    Stage.PASSED: CheckState.PASSED,
    Stage.FAILED: CheckState.FAILED,
    Stage.CANCELLED: CheckState.CANCELLED,
    Stage.CLOSED: CheckState.CANCELLED,
}


def follow(yard: Yard, name: str, number: int, queued: bool) -> None:
    forge, suites = connect(yard.settings, name), suites_of(yard.settings, name)
    live = forge.merge_request(number)
    if queued:
        live = _queue_entry(yard, name, forge, live)
    request, abandoned = _catch_up(yard, name, suites[0].project, live, queued)
    if abandoned:
        with suppress(ForgeError):  # only tidiness, and a forced push may have taken the commit away
            forge.set_status(replace(live, head=abandoned), CheckState.CANCELLED, request.summary, live.url)
    if request.stage in (Stage.NEW, Stage.NEEDS_APPROVAL) and request.from_fork:
        request = _seek_approval(yard, forge, request)
    if request.stage is Stage.NEW:
        request = _start(yard, suites, request)
    request, verdict = _conclude(yard, suites, request)
    if request.stage is Stage.CLOSED and not request.summary:
        return
    url = link(yard.settings, "submission", request.submission_id) if request.submission_id else live.url
    if not queued:  # the comment stays about the request's own commit
        forge.keep_comment(number, render(yard.settings, request, verdict))
    forge.set_status(live, _CHECK_STATES.get(request.stage, CheckState.PENDING), request.summary, url)


def _queue_entry(yard: Yard, name: str, forge: Forge, request: MergeRequest) -> MergeRequest:
    """The entry as a request of its own. It is on a branch of this repository, even for a fork."""
    request = replace(request, title=f"Merge queue: {request.title}", from_fork=False)
    if entry := forge.queue().get(request.number):
        return replace(request, state=RequestState.OPEN, source_branch=entry.branch, head=entry.head)
    with yard.store.read() as conn:
        last = select(merge_requests.c.head).filter_by(forge=name, number=request.number, queued=True)
        head = conn.scalar(last) or request.head
    state = RequestState.MERGED if request.state is RequestState.MERGED else RequestState.CLOSED
    return replace(request, state=state, head=head)


def _catch_up(
    yard: Yard, name: str, project: str, live: MergeRequest, queued: bool
) -> tuple[TrackedRequest, str | None]:
    """A push, a new target or a closing ends the run under way. Also returns a commit left pending."""
    seen = {
        key: getattr(live, key) for key in ("url", "title", "author", "target_branch", "from_fork", "head")
    }
    is_open = live.state is RequestState.OPEN
    with yard.store.write() as conn:
        key = {"forge": name, "number": live.number, "queued": queued}
        first = {
            "project": project,
            "stage": Stage.NEW if is_open else Stage.CLOSED,
            "updated_at": clock(conn),
        }
        conn.execute(insert_if_new(merge_requests), {**key, **seen, **first})
        conn.execute(merge_requests.update().filter_by(**key).values(state=live.state))
        request = load_request(conn, **key)
        moved = (request.head, request.target_branch) != (live.head, live.target_branch)
        unfinished = request.stage in (Stage.NEW, Stage.NEEDS_APPROVAL, Stage.TESTING)
        abandoned = request.head if unfinished and request.head != live.head else None
        if is_open and (moved or request.stage is Stage.CLOSED):
            request = start_over(conn, SYSTEM, request, Stage.NEW, f"Replaced by {live.head:.12}", **seen)
        elif not is_open and (moved or unfinished):
            restored = None if moved else restore_result(conn, SYSTEM, request)
            request = restored or start_over(
                conn, SYSTEM, request, Stage.CLOSED, f"Not tested: {live.state} first", **seen
            )
        return request, abandoned


def _seek_approval(yard: Yard, forge: Forge, request: TrackedRequest) -> TrackedRequest:
    if request.approved_commit == request.head:
        return request
    # The whole hash: a fork's author could make another commit that starts with the same few digits.
    command = re.compile(rf"\s*{APPROVE}\s+{re.escape(request.head)}\s*", re.IGNORECASE)
    asking = (comment for comment in forge.comments(request.number) if command.fullmatch(comment.body))
    approval = next(filter(forge.is_maintainer, {each.author_id: each for each in asking}.values()), None)
    with yard.store.write() as conn:
        if approval:
            by = Actor(f"{approval.author} on {request.forge}"[:190], {})
            return move(conn, by, request, Stage.NEW, approved_commit=request.head, approved_by=by.name)
        if request.stage is Stage.NEW:
            return move(
                conn, SYSTEM, request, Stage.NEEDS_APPROVAL, summary="Waiting for a maintainer's approval"
            )
    return request


def _start(yard: Yard, suites: list[Suite], request: TrackedRequest) -> TrackedRequest:
    repository = suites[0].repository or ""
    base = repositories.resolve(yard, repository, f"refs/heads/{request.target_branch}")
    mirror = repositories.mirror(yard, repository, having=request.head)
    secrets = yard.settings.forges[request.forge].secrets and not request.from_fork
    orders, choices = [], []
    try:
        diff = diff_between(mirror, base, request.head)
        for suite in suites:
            chosen = choose(yard, suite, diff, yard.settings.selection, request.target_branch)
            reasons = {test.id: test.reason for test in chosen.tests[:REASONS_KEPT]}
            choices.append(asdict(SuiteChoice(suite.name, chosen.summary, chosen.notes, reasons)))
            if chosen.requests != []:
                where = suite.name, f"merge-requests/{request.number}", request.head, chosen.requests
                asked = Submission(*where, origin=Origin.MERGE_REQUEST, trusted=False, secrets=secrets)
                orders.append(order_for(SYSTEM, yard, asked))
    except BadInput as error:  # trying again would not help, and the author should not wait for ever
        with yard.store.write() as conn:
            choice = asdict(SuiteChoice(suites[0].name, "why not", [str(error)], {}))
            return move(
                conn, SYSTEM, request, Stage.FAILED, summary="The tests cannot start", selections=[choice]
            )

    def record(conn: Connection, stage: Stage, summary: str, submission_id: int | None = None) -> None:
        move(
            conn,
            SYSTEM,
            request,
            stage,
            summary=summary,
            submission_id=submission_id,
            base=base,
            selections=choices,
        )

    if orders:
        place(yard, orders, SYSTEM, then=lambda conn, made: record(conn, Stage.TESTING, "Testing", made.id))
    with yard.store.write() as conn:
        if not orders:
            record(conn, Stage.PASSED, "No tests needed")
        return load_request(conn, id=request.id)


def _conclude(
    yard: Yard, suites: list[Suite], request: TrackedRequest
) -> tuple[TrackedRequest, Verdict | None]:
    if request.submission_id is None:
        return request, None
    with yard.store.read() as conn:
        result = submission_result(conn, request.submission_id)
        if not result.ended:
            return request, None
        verdict = judge(conn, result, request.target_branch)
    if request.stage is Stage.TESTING:
        for suite in suites:
            _teach(
                yard,
                suite,
                request,
                verdict,
                [batch.id for batch in result.batches if batch.suite == suite.name],
            )
    stage = Stage.PASSED if verdict.passed else Stage.FAILED
    if verdict.cancelled and not (verdict.problems or verdict.blamed(Blame.NEW)):
        stage = Stage.CANCELLED
    with yard.store.write() as conn:
        same_run = merge_requests.update().filter_by(id=request.id, submission_id=request.submission_id)
        conn.execute(same_run.values(verdict=asdict(verdict)))
        if (stage, verdict.summary) != (request.stage, request.summary):
            request = move(conn, SYSTEM, request, stage, summary=verdict.summary)
    return request, verdict


def _teach(yard: Yard, suite: Suite, request: TrackedRequest, verdict: Verdict, batch_ids: list[int]) -> None:
    broken = {failure.test for failure in verdict.blamed(Blame.NEW) if failure.suite == suite.name}
    if not broken:
        return
    with yard.store.read() as conn:
        known = load_known(conn, suite, request.target_branch)
        ran = tests_run(conn, batch_ids)
    if known.tests and request.base:
        mirror = repositories.mirror(yard, suite.repository or "", having=request.head)
        diff = diff_between(mirror, request.base, request.head)
        funnel = Funnel(known, diff, parse_rules(diff.rules))
        with yard.store.write() as conn:
            learn(conn, suite, request.head, funnel, broken, sorted(ran))
