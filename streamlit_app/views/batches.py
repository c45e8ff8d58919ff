"""Batches: the list, a submission's, or one in full."""

from functools import partial

import streamlit as st

from streamlit_app.components import actions, trying
from streamlit_app.components.address_bar import choice, dropdown, paged
from streamlit_app.components.batch import show_batch
from streamlit_app.components.batches import cancel_button, show_batches, show_run, submitted
from streamlit_app.components.branches import branch_filter
from streamlit_app.components.markup import h, inside
from streamlit_app.components.parts import aside, badge, callout, empty, heading, side_by_side
from streamlit_app.components.words import count, spoken, when
from streamlit_app.session import call, linked, may
from testyard.batches.cancel import cancel_submission
from testyard.batches.queries import Configured, get_batch, get_submission, list_batches, list_configured
from testyard.batches.states import State
from testyard.batches.submit import Submission, submit, submit_plan

STATES = {"all": "All", "failed": "Failed", **{state.value: spoken(state) for state in State}}


def main() -> None:
    if batch_id := linked("batch"):
        show_batch(call(get_batch, batch_id))
    elif submission_id := linked("submission"):
        _submission(submission_id)
    else:
        _all()


def _all() -> None:
    configured = call(list_configured)
    with side_by_side():
        heading("Batches", "Each is one shard of a suite, with sole use of its machines")
        _submit(configured)
    with st.container():
        for problem in configured.problems:
            callout("amber", h("div.prose", problem))
        with side_by_side():
            state = choice("state", STATES)
            names = [suite.name for suite in configured.suites]
            suite = dropdown("suite", names, "Any suite")
            branch = branch_filter()
    _list(suite, branch, state, bool(names))


def _list(suite: str | None, branch: str | None, view: str, has_suites: bool) -> None:
    state, failed = State(view) if view in State else None, view == "failed"
    with (
        paged(
            "batches",
            lambda cursor: call(list_batches, None, suite, state, None, cursor, 30, branch, failed),
            suite,
            view,
            branch,
        ) as batches,
    ):
        if batches:
            show_batches(batches)
        elif suite or view != "all" or branch:
            empty("No batch matches")
        elif has_suites:
            empty("Nothing has run yet", "Submit a suite, or wait for a plan's schedule.")
        else:
            empty("No suite is configured", h("span.mono", "testyard init"), " writes a first one.")


def _submit(configured: Configured) -> None:
    key = actions.turn()
    if not (suites := {suite.name: suite.name for suite in configured.suites if may(suite.project)}):
        return
    if plans := {plan.name: plan.name for plan in configured.plans}:
        with actions.asking("Run a plan", "") as form:
            plan = form.one_of("Plan", plans)
            form.submit("Run now", lambda: call(submit_plan, plan(), key), submitted)
    with actions.asking("Submit a suite", "", "add", "primary") as form:
        suite = form.one_of("Suite", suites)
        branch = form.text("Branch", hint="The suite's own")
        sha = form.text("Commit", hint="The branch's latest")
        tests = form.text("Tests", hint="All of them, or one on each line", lines=3)
        tried = trying.fields(form)

        def request() -> Submission:
            return Submission(
                suite(), branch() or None, sha() or None, actions.lines_of(tests()) or None, key=key
            )

        form.submit("Submit", lambda: call(submit, tried(request())), submitted)


def _submission(id: int) -> None:
    run = call(get_submission, id)
    with side_by_side():
        about = aside(
            count(len(run.batches), "batch", "batches"),
            (f"submitted by {run.submitted_by} ", when(run.submitted_at)),
            inside(f"compare?b=run:{id}", "Compare"),
        )
        status = (run.outcome or "cancelled") if run.ended else "running"
        heading(
            f"{run.plan or spoken(run.origin)} run {id}", badge(status), about, back=("batches", "Batches")
        )
        if not run.ended and may(run.project):
            cancel_button("Cancel all its batches", id, partial(call, cancel_submission, id))
    trying.show_findings(run)
    show_run(id, run.batches)


main()
