"""What an agent did, step by step."""

import streamlit as st
from markupsafe import Markup

from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import badge, empty, folded, muted, prose
from streamlit_app.components.words import clock, count
from streamlit_app.session import call
from testyard.agent_tasks.queries import Trace, list_traces
from testyard.core.paging import MAX_LIMIT

LATEST = 200
TONES = {"reply": "blue", "test": "green", "steering": "amber"}


def show_traces(task_id: int) -> None:
    traces = _so_far(task_id)
    if not traces:
        empty("No steps yet", "They appear here as the agent takes them.")
        return
    if len(traces) > LATEST and not st.toggle(
        f"Show {count(len(traces) - LATEST, 'earlier step')}", key="all-steps"
    ):
        traces = traces[-LATEST:]
    # A reply with no words only announces the tool calls that follow it.
    show(_step(trace) for trace in traces if trace.body or trace.kind != "reply")


def _so_far(task_id: int) -> list[Trace]:
    """Traces never change, so a page that follows a task asks only for the new ones."""
    if st.session_state.get("traces", (None,))[0] != task_id:
        st.session_state["traces"] = (task_id, [])
    traces: list[Trace] = st.session_state["traces"][1]
    while True:
        page = call(list_traces, task_id, traces[-1].id if traces else None, MAX_LIMIT)
        traces += page.items
        if page.next is None:
            return traces


def _step(trace: Trace) -> Markup:
    failed = trace.data.get("failed") or trace.data.get("passed") is False
    tone = "red" if failed else TONES.get(trace.kind, "grey")
    if trace.kind in ("reply", "steering"):
        said = h("div", trace.kind == "steering" and muted(trace.title), prose(trace.body))
    elif trace.kind == "tool":
        arguments = trace.data.get("arguments")
        given = ", ".join(map(str, arguments.values())) if isinstance(arguments, dict) else ""
        said = folded((h("b.mono", trace.title), " ", h("span.mono.muted", f"{given:.140}")), trace.body)
    else:
        said = folded(trace.title, trace.body)
    return h("div.step", muted(clock(trace.at, "%H:%M:%S")), h("div", badge(trace.kind, tone)), said)
