"""Known issues: failures that have a ticket and an owner, and so need nobody in the morning."""

from streamlit_app.components import actions
from streamlit_app.components.markup import h, link, outside, show
from streamlit_app.components.paging import paged
from streamlit_app.components.parts import aside, badge, choice, empty, heading, rows
from streamlit_app.components.words import when
from streamlit_app.session import call, may
from testyard.triage.known_issues import KnownIssue, close_known_issue, list_known_issues


def main() -> None:
    heading("Known issues", "Failures with a ticket and an owner, which no longer ask for a person")
    closed = choice("view", {"open": "Open", "closed": "Closed"}) == "closed"
    with paged("issues", lambda cursor: call(list_known_issues, None, closed, cursor, 25), closed) as issues:
        if not issues:
            empty(f"No {'closed' if closed else 'open'} known issues", "Save one from a cluster's page.")
        for issue in rows("issues", issues, lambda issue: issue.id):
            _issue(issue)


def _issue(issue: KnownIssue) -> None:
    covers = aside(
        issue.error and ("Covers errors with ", h("span.mono", issue.error)),
        issue.tests and ("in tests like ", h("span.mono", issue.tests)),
    )
    about = aside(
        outside(issue.ticket),
        f"owned by {issue.owner}",
        (f"saved by {issue.saved_by} ", when(issue.saved_at)),
        issue.closed_at and ("closed ", when(issue.closed_at)),
    )
    show(
        link("cluster", issue.cluster_id, issue.title, style="name"),
        covers,
        h("div.row", badge(issue.verdict), about),
    )
    if issue.closed_at is None and may(issue.project):
        seen = (issue.id, issue.version)
        actions.button(
            "Close", seen, lambda: call(close_known_issue, *seen), "Closed. Its failures need a person again."
        )


main()
