"""Archived logs: cited lines, and a reader that holds one page of a log of any size."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import streamlit as st
from markupsafe import Markup

from diagnosis_agent.logs.lines import Line
from diagnosis_agent.report import Citation
from streamlit_app.components.markup import address, h, inside, show
from streamlit_app.components.parts import empty, muted, search_box, side_by_side
from streamlit_app.components.words import capital, count, size
from streamlit_app.session import REFUSALS, call, linked
from testyard.batches.files import read_log, search_log

PAGE = 200
AROUND = 3
LONGEST_CITATION = 40


def numbered(lines: Iterable[Line], marked: Callable[[int], bool] = lambda _: False) -> Markup:
    each = (
        h("div.amber" if marked(line.number) else "div", h("span", line.number), h("span", line.text))
        for line in lines
    )
    return h("div.lines", each)


def excerpt(title: object, body: object) -> Markup:
    return h("div.excerpt", h("div.row", title), body)


def cited(batch_id: int, citation: Citation) -> Markup:
    """The cited lines, highlighted among their neighbours."""
    first, last = citation.first, citation.last
    place = f"line {first:,}" if first == last else f"lines {first:,} to {last:,}"
    start, end = max(1, first - AROUND), min(last + AROUND, first + LONGEST_CITATION)
    try:
        lines = call(read_log, batch_id, citation.file, start, end - start + 1).lines
    except REFUSALS as refusal:
        return excerpt(muted(f"{citation.file}, {place}"), h("div.output", str(refusal)))
    title = (
        h("b", capital(citation.note)) if citation.note else None,
        _to_line(batch_id, citation.file, first, f"{citation.file}, {place}"),
    )
    return excerpt(title, numbered(lines, lambda number: first <= number <= last))


def reader(batch_id: int, sizes: Mapping[str, int], citations: Sequence[Citation] = ()) -> None:
    """Pages and searches a batch's logs. It opens at the line that the address or a citation names."""
    if not sizes:
        empty(
            "No log was archived",
            "The batch did not get as far as running anything, or its logs have expired.",
        )
        return
    names = list(sizes)
    wanted = st.query_params.get("log") or (citations[0].file if citations else "")
    with side_by_side():
        name = st.selectbox(
            "Log",
            names,
            names.index(wanted) if wanted in sizes else 0,
            format_func=lambda each: f"{each} ({size(sizes[each])})",
            key=f"log-{batch_id}-{wanted}",
            label_visibility="collapsed",
        )
        pattern = search_box("Search the whole log", f"search-{batch_id}-{st.query_params.get('line')}")
        regex = st.checkbox("Regular expression")
    if pattern:
        _matches(batch_id, name, pattern, regex)
        return
    marks = [range(each.first, each.last + 1) for each in citations if each.file == name]
    if name == wanted and (line := linked("line")):
        marks.insert(0, range(line, line + 1))
    _page(batch_id, name, marks)


def _page(batch_id: int, name: str, marks: list[range]) -> None:
    opening = max(1, marks[0].start - 10) if marks else 1
    key = f"line-{batch_id}-{name}-{opening}"
    first = st.session_state.setdefault(key, opening)
    page = call(read_log, batch_id, name, first, PAGE)
    last_page = max(1, page.total_lines - PAGE + 1)
    moves = {
        "Start": 1,
        "Earlier": max(1, first - PAGE),
        "Later": max(first, min(first + PAGE, last_page)),
        "End": last_page,
    }
    with side_by_side():
        for label, line in moves.items():
            st.button(label, on_click=st.session_state.update, args=({key: line},), disabled=line == first)
        st.number_input(
            "Go to line", min_value=1, step=PAGE, key=key, label_visibility="collapsed", width=110
        )
        shown = f"Lines {first:,} to {page.lines[-1].number:,} of" if page.lines else "The log has"
        show(muted(f"{shown} {count(page.total_lines, 'line')}"))
    show(h("div.excerpt", numbered(page.lines, lambda number: any(number in mark for mark in marks))))


def _matches(batch_id: int, name: str, pattern: str, regex: bool) -> None:
    found = call(search_log, batch_id, name, pattern, regex)
    if not found.lines:
        empty("No line matches", "The whole log was searched, in any letter case.")
        return
    title = ("The first " if found.truncated else "") + count(len(found.lines), "matching line")
    lines = (
        h("div", h("span", _to_line(batch_id, name, line.number, line.number)), h("span", line.text))
        for line in found.lines
    )
    show(excerpt((h("b", title), muted("A line's number opens the log there.")), h("div.lines", lines)))


def _to_line(batch_id: int, name: str, line: int, label: object) -> Markup:
    return inside(address("batch", batch_id, tab="Logs", log=name, line=line), label, style="muted")
