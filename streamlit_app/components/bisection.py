"""A bisection: how far it has come, or the commit that it found."""

from functools import partial

from streamlit_app.components import actions
from streamlit_app.components.markup import h, link, show
from streamlit_app.components.parts import aside, badge, commit, only_row
from streamlit_app.session import call, may
from testyard.bisection.actions import stop_bisection
from testyard.bisection.record import Bisection, Progress


def show_bisection(bisection: Bisection) -> None:
    said: object = bisection.reason
    if bisection.state is Progress.FOUND and bisection.suspects:
        culprit = bisection.suspects[0]
        said = (commit(culprit.commit), f" {culprit.subject}, by {culprit.author}")
    runs = (link("batch", run.batch_id, commit(run.commit), f" {run.result}") for run in bisection.runs)
    name = link("bisection", bisection.id, "Bisection", style="name")
    with only_row("bisection", bisection.id):
        show(
            h("div.row", badge(bisection.state), name, h("span", said)),
            aside(("Between ", commit(bisection.good), " and ", commit(bisection.bad)), *runs),
        )
        if bisection.state is Progress.RUNNING and may(bisection.project):
            seen = (bisection.id, bisection.version)
            actions.button("Stop bisecting", seen, partial(call, stop_bisection, *seen), "Stopped.")
