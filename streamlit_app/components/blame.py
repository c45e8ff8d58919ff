"""A merge request's failures, sorted as its comment sorts them."""

from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import callout, muted, section, table
from streamlit_app.components.words import count
from testyard.merge_requests.verdict import Blame, Verdict

SHOWN = 200


def show_blame(verdict: Verdict) -> None:
    for problem in verdict.problems:
        callout("amber", h("div.prose", f"Without a full answer: {problem}"))
    titles = {
        Blame.NEW: "New failures",
        Blame.ON_BASE: "Already failing on the target branch",
        Blame.FLAKY: "Known flaky",
    }
    for blame, title in titles.items():
        if not (failures := verdict.blamed(blame)):
            continue
        section(title, count(len(failures), "test"))
        table(
            failures[:SHOWN],
            {
                "Test": lambda each: h("span.wraps", each.test),
                "Suite": lambda each: each.suite,
                "Cause": lambda each: link("cluster", each.cluster_id, each.error[:300] or "Its cluster"),
            },
            wide="Cause",
        )
        if len(failures) > SHOWN:
            show(muted(f"Its batches list the other {len(failures) - SHOWN:,}."))
