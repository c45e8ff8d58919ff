"""Merge requests: what was selected and run for each, and forks that wait for approval."""

from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, paged
from streamlit_app.components.batches import show_run
from streamlit_app.components.markup import h, inside, link, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    callout,
    commit,
    empty,
    folded,
    heading,
    muted,
    panel,
    prose,
    rows,
    side_by_side,
)
from streamlit_app.components.trail import who_did_what
from streamlit_app.components.words import plain, when
from streamlit_app.session import call, linked, may, yard
from testyard.batches.queries import get_submission
from testyard.core.actor import Role
from testyard.merge_requests.record import Stage, SuiteChoice, TrackedRequest
from testyard.merge_requests.review import (
    approve_commit,
    list_merge_requests,
    merge_request_trouble,
    retest_merge_request,
    show_merge_request,
)

VIEWS = {"all": "All", "needs_approval": "Needs approval", "testing": "Testing", "failed": "Failed"}


def main() -> None:
    if request_id := linked("merge_request"):
        _one(call(show_merge_request, request_id))
        return
    heading("Merge requests", "Each is tested with the tests that it is likeliest to break")
    view = choice("view", VIEWS)
    stage = None if view == "all" else Stage(view)
    with paged(
        "requests", lambda cursor: call(list_merge_requests, None, stage, cursor, 15), stage
    ) as requests:
        if not requests:
            empty(
                "None is at this stage" if stage else "No merge requests",
                "They arrive by the webhooks of a configured GitLab or GitHub.",
            )
        for request in rows("requests", requests, lambda request: request.id):
            name = link("merge_request", request.id, request.title, style="name")
            show(name, prose(request.summary), h("div.row", badge(request.stage), _about(request)))
            _buttons(request)


def _one(request: TrackedRequest) -> None:
    with side_by_side():
        back = ("merge_requests", "Merge requests")
        heading(request.title, badge(request.stage), _about(request), back=back)
        _buttons(request)
    if trouble := call(merge_request_trouble, request.id):
        advice = ("Check the forge's token, and see ", inside("notifications", "Notifications"), ".")
        callout("red", h("b", "This request and its forge are out of step"), prose(plain(trouble)), advice)
    if request.summary or request.selections:
        panel(h("b.prose", request.summary), map(_selected, request.selections))
    if request.submission_id:
        show_run(request.submission_id, call(get_submission, request.submission_id).batches)
    who_did_what(f"merge_request:{request.id}")


def _about(request: TrackedRequest) -> Markup:
    forge = yard().settings.forges.get(request.forge)
    return aside(
        outside(request.url, f"#{request.number}"),
        request.state != "open" and request.state,
        f"by {request.author}",
        f"{'from a fork ' if request.from_fork else ''}into {request.target_branch}",
        commit(request.head, forge.url if forge else None),
        when(request.updated_at),
        request.approved_commit == request.head and f"approved by {request.approved_by}",
    )


def _selected(choice: SuiteChoice) -> Markup:
    reasons = [*choice.notes, *(f"{test}: {reason}" for test, reason in choice.reasons.items())]
    return folded(muted(f"{choice.suite}: {choice.summary}"), "\n".join(reasons))


def _buttons(request: TrackedRequest) -> None:
    id, head, version = request.id, request.head, request.version
    if request.stage is Stage.NEEDS_APPROVAL:
        if may(request.project, Role.MAINTAINER):
            with actions.asking("Approve", (id, head), style="primary") as form:
                show(
                    h("p", "This lets a stranger's code run on the pool. Read this commit first:"),
                    h("p.mono", head),
                )
                form.submit(
                    "Run this commit", lambda: call(approve_commit, id, head), f"Approved {head[:8]}."
                )
    elif request.state == "open" and may(request.project):
        actions.button(
            "Retest",
            (id, version),
            lambda: call(retest_merge_request, id, version),
            "Testing it afresh.",
            icon="replay",
        )


main()
