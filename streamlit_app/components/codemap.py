"""A codemap, drawn: its diagram, then each trace's guide beside its code."""

import re

import streamlit as st
from markupsafe import Markup

from diagnosis_agent.codemap.codemap import Location
from failure_analysis.logs.lines import Line
from streamlit_app.components import actions
from streamlit_app.components.logs import excerpt, numbered
from streamlit_app.components.markup import h, outside, show
from streamlit_app.components.parts import aside, callout, commit, empty, muted, section, side_by_side
from streamlit_app.components.words import count
from streamlit_app.session import call, call_once, yard
from testyard.agent_tasks.queries import Task
from testyard.code_tasks.codemaps import MappedCode, get_codemap, read_places, save_codemap
from testyard.forges.addresses import lines_address
from testyard_base.errors import NotFound

LOOK = """
graph [fontname="sans-serif", fontsize=11, color="#dfe3ea", style=rounded, labeljust=l, ranksep=0.25]
node [fontname="sans-serif", fontsize=10, color="#5b84ea", margin="0.2,0.06"]
edge [fontname="sans-serif", fontsize=10, color="#7d8797", arrowsize=0.7]
"""
OPEN_LINES = 12


def show_codemap(task: Task, may_save: bool) -> None:
    try:
        codemap = call(get_codemap, task.id)
    except NotFound:
        empty("No map yet", "It is drawn when the exploration ends.")
        return
    code = call_once(read_places, task.id)
    ids = {at.id for at in codemap.locations()}
    with side_by_side():
        about = aside(
            count(len(codemap.locations()), "place"),
            ("at ", commit(codemap.commit, code.repository)),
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
    with st.container(border=True, key="diagram"):
        st.graphviz_chart(codemap.dot().replace("{", "{" + LOOK, 1), alt="How the places lead to each other")
    for trace in codemap.traces:
        section(trace.title)
        guide, places = st.columns([1, 2])
        with guide:
            parts = {"Motivation": trace.guide.motivation, "Details": trace.guide.details}
            show((h("h3", name), _guide(text, ids)) for name, text in parts.items() if text)
        with places:
            show(_place(at, code, codemap.commit) for at in trace.locations)


def _guide(text: str, ids: set[str]) -> Markup:
    """Each place that it cites, as in [1a], is a link."""
    parts = re.split(r"(\[[\w-]+\])", text)
    cited = {f"[{id}]": h("a", f"[{id}]", href=f"#place-{id}") for id in ids}
    return h("p.prose", (cited.get(part, part) for part in parts))


def _place(at: Location, code: MappedCode, sha: str) -> Markup:
    where = f"{at.path}:{at.start}-{at.end}"
    address = lines_address(yard().settings, code.repository, sha, at.path, at.start, at.end)
    title = (
        h("span.badge.blue", at.id),
        h("b", at.title),
        outside(address, where) if address else muted(where),
    )
    lines = [Line(number, text) for number, text in enumerate(code.lines[at.id], at.start)]
    first, rest, unread = lines[:OPEN_LINES], lines[OPEN_LINES:], at.end - at.start + 1 - len(lines)
    body = (
        numbered(first),
        rest and h("details", h("summary.muted", count(len(rest), "more line")), numbered(rest)),
        unread > 0 and h("div.row.muted", f"{count(unread, 'more line')} could not be read."),
    )
    note = at.note and h("div.prose", at.note, style="width:100%")
    return h("div.place", excerpt((title, note), body), id=f"place-{at.id}")
