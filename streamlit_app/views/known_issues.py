"""Known issues: failures that have a ticket and an owner, and so need nobody in the morning."""

from functools import cache

import streamlit as st
from markupsafe import Markup

from streamlit_app.components import actions
from streamlit_app.components.address_bar import choice, paged, search_box
from streamlit_app.components.clusters import VERDICTS, show_matches
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.parts import (
    aside,
    badge,
    empty,
    facts,
    heading,
    panel,
    refusals_shown,
    rows,
    side_by_side,
)
from streamlit_app.components.trail import who_did_what
from streamlit_app.components.words import count, when
from streamlit_app.session import call, linked, may
from testyard.triage.known_issues import (
    KnownIssue,
    SeenIssue,
    close_known_issue,
    edit_known_issue,
    list_known_issues,
    show_known_issue,
)


def main() -> None:
    if issue_id := linked("known_issue"):
        _one(call(show_known_issue, issue_id))
        return
    heading("Known issues", "Failures with a ticket and an owner, which no longer ask for a person")
    with side_by_side():
        closed = choice("view", {"open": "Open", "closed": "Closed"}) == "closed"
        text = search_box("Search titles, tickets, owners and rules", "text")
    with paged(
        "issues", lambda cursor: call(list_known_issues, None, closed, cursor, 15, text), closed, text
    ) as issues:
        if text and not issues:
            empty("No known issue matches")
        elif not issues:
            empty(f"No {'closed' if closed else 'open'} known issues", "Save one from a cluster's page.")
        allowed = cache(may)
        for issue in rows("issues", issues, lambda issue: issue.id):
            name = link("known_issue", issue.id, issue.title, style="name")
            show(name, _rule(issue), h("div.row", badge(issue.verdict), _about(issue)))
            if not closed and allowed(issue.project):
                _close_button(issue)


def _one(issue: SeenIssue) -> None:
    changeable = issue.closed_at is None and may(issue.project)
    with side_by_side():
        state = badge("closed" if issue.closed_at else "open")
        heading(issue.title, state, _about(issue), back=("known_issues", "Known issues"))
        if changeable:
            _close_button(issue)
    known = {
        "Verdict": VERDICTS[issue.verdict],
        "Saved from": link("cluster", issue.cluster_id),
        "Rule": _rule(issue) if issue.error else "None, so it covers only that cluster",
    }
    panel(facts(known))
    if issue.error and st.toggle("Search the history for what its rule matches"):
        show_matches(issue.cluster_id, issue.error, issue.tests)
    if changeable and st.toggle("Edit it"):
        _edit(issue)
    who_did_what(f"known_issue:{issue.id}")


def _edit(issue: KnownIssue) -> None:
    with actions.form("edit", issue.id, 560) as form:
        title = form.text("Title", issue.title)
        ticket = form.text("Ticket", issue.ticket)
        owner = form.text("Owner", issue.owner)
        verdict = form.one_of("Verdict", VERDICTS, issue.verdict)
        error = form.text("Also cover errors that contain", issue.error)
        tests = form.text("Only in tests like", issue.tests)

        def save() -> object:
            fields = (title(), ticket(), owner(), verdict(), error(), tests())
            return call(edit_known_issue, issue.id, issue.version, *fields)

        with side_by_side():
            form.submit("Save changes", save, "Saved. Its clusters follow.")
            previewed = st.form_submit_button("Preview")
        if previewed:
            with refusals_shown():
                show_matches(issue.cluster_id, error(), tests())


def _rule(issue: KnownIssue) -> Markup:
    return aside(
        issue.error and ("Covers errors with ", h("span.mono", issue.error)),
        issue.tests and ("in tests like ", h("span.mono", issue.tests)),
    )


def _about(issue: SeenIssue) -> Markup:
    return aside(
        outside(issue.ticket),
        f"owned by {issue.owner}",
        (f"saved by {issue.saved_by} ", when(issue.saved_at)),
        issue.last_seen and ("last seen ", when(issue.last_seen)),
        issue.last_seen and f"{count(issue.hits, 'hit')} since it was saved",
        issue.closed_at and ("closed ", when(issue.closed_at)),
    )


def _close_button(issue: KnownIssue) -> None:
    seen = (issue.id, issue.version)
    actions.button(
        "Close issue",
        seen,
        lambda: call(close_known_issue, *seen),
        "Closed. Its failures need a person again.",
    )


main()
