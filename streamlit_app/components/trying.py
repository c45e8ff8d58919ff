"""Runs that try something out: with a patch, other parameters, or many times over."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from streamlit_app.components import actions
from streamlit_app.components.markup import h
from streamlit_app.components.parts import callout
from streamlit_app.session import call, linked
from testyard.batches.patching import parameters_in
from testyard.batches.queries import SubmissionResult
from testyard.batches.repetitions import failure_rate
from testyard.batches.states import Origin
from testyard.batches.submit import Submission
from testyard.merge_requests.patches import compare_with_base
from testyard.merge_requests.verdict import Blame

REPEATS = {
    0: "Once",
    10: "10 times",
    30: "30 times",
    100: "100 times",
    300: "300 times",
    -1: "Until it fails",
}
_HEADINGS = {Blame.NEW: "New", Blame.ON_BASE: "Already failing", Blame.FLAKY: "Known flaky"}


def fields(form: actions.Form) -> Callable[[Submission], Submission]:
    with st.expander("Patch, parameters and repetitions"):
        patch = f"{form.key}-Patch"  # not stripped, since a hunk may end in a blank line
        st.text_area("Patch", key=patch, placeholder="The output of git diff")
        parameters = form.text("Parameters", hint="NAME=VALUE on each line", lines=2)
        repeat = form.one_of("Run it", REPEATS)
    return lambda request: replace(
        request,
        patch=st.session_state[patch] or None,
        parameters=parameters_in(actions.lines_of(parameters())),
        repeat=repeat() if repeat() > 0 else None,
        until_failure=repeat() < 0,
    )


def show_findings(run: SubmissionResult) -> None:
    if run.origin is Origin.REPEAT:
        rate = call(failure_rate, run.id, linked("against"))
        callout("amber" if rate.failures or not run.ended else "green", rate.summary)
    elif run.origin is Origin.PATCH and run.ended:
        verdict = call(compare_with_base, run.id)
        lines = [
            h("div", h("b", f"{heading} ({len(found)}): "), ", ".join(each.test for each in found[:20]))
            for blame, heading in _HEADINGS.items()
            if (found := verdict.blamed(blame))
        ]
        against = f"Against {run.batches[0].branch or 'its base'}: {verdict.summary}."
        callout("green" if verdict.passed else "red", against, *lines)
