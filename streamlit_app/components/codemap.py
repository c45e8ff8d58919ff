"""A codemap, drawn: its diagram, then each trace's guide beside its code."""

import streamlit as st
from markupsafe import Markup

from diagnosis_agent.codemap.codemap import Location
from failure_analysis.logs.lines import Line
from streamlit_app.components import actions
from streamlit_app.components.logs import excerpt, numbered
from streamlit_app.components.markup import h, show
from streamlit_app.components.parts import aside, callout, commit, empty, muted, prose, section, side_by_side
from streamlit_app.components.words import count
from streamlit_app.session import call
from testyard.agent_tasks.queries import Task
from testyard.code_tasks.codemaps import get_codemap, save_codemap
from testyard_base.errors import NotFound

LOOK = """
graph [rankdir=LR, fontname="sans-serif", fontsize=11, color="#dfe3ea", style=rounded, labeljust=l]
node [fontname="sans-serif", fontsize=10, color="#5b84ea", margin="0.2,0.08"]
edge [fontname="sans-serif", fontsize=9, color="#7d8797", arrowsize=0.7]
"""


def show_codemap(task: Task, may_save: bool) -> None:
    try:
        codemap = call(get_codemap, task.id)
    except NotFound:
        empty("No map yet", "It is drawn when the exploration ends.")
        return
    with side_by_side():
        about = aside(
            count(len(codemap.locations()), "place"),
            ("at ", commit(codemap.commit)),
            codemap.model or "found without a model",
        )
        show(h("b.lead", codemap.title), about)
        if may_save:
            actions.button(
                "Save as knowledge",
                task.id,
                lambda: call(save_codemap, task.id),
                "Saved as {}.".format,
                icon="bookmark_add",
            )
    if not codemap.complete:
        callout("amber", "A limit or a stop cut this map short.")
    with st.container(border=True, horizontal_alignment="center"):
        st.graphviz_chart(codemap.dot().replace("{", "{" + LOOK, 1), alt="How the places lead to each other")
    for trace in codemap.traces:
        section(trace.title)
        guide, places = st.columns([1, 2])
        with guide:
            parts = {"Motivation": trace.guide.motivation, "Details": trace.guide.details}
            show((h("h3", name), prose(text)) for name, text in parts.items() if text)
        with places:
            show(map(_place, trace.locations))


def _place(at: Location) -> Markup:
    title = (h("span.badge.blue", at.id), h("b", at.title), muted(f"{at.path}:{at.start}-{at.end}"))
    code = numbered(Line(number, text) for number, text in enumerate(at.code.split("\n"), at.start))
    return excerpt((title, at.note and h("div.prose", at.note, style="width:100%")), code)
