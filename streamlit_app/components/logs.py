"""Archived logs: cited lines, and a reader that holds one page of a log of any size."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import cast

import streamlit as st
from markupsafe import Markup

from failure_analysis.diagnosis import Citation
from failure_analysis.logs.lines import Line
from streamlit_app.components.address_bar import search_box
from streamlit_app.components.markup import address, h, inside, show
from streamlit_app.components.parts import empty, muted, side_by_side
from streamlit_app.components.words import capital, count, plain, size
from streamlit_app.session import call_once, linked
from testyard.batches.files import LogPage, read_log, search_log
from testyard_base.errors import YardError

PAGE = 200
AROUND = 3
EXCERPT = 16


def numbered(lines: Iterable[Line], tone: Callable[[Line], str] = lambda _: "") -> Markup:
    return h(
        "div.lines",
        (h(f"div.{tone(line)}", h("span", str(line.number)), h("span", line.text)) for line in lines),
    )


def excerpt(title: object, body: object) -> Markup:
    return h("div.excerpt", h("div.row", title), body)


def cited(batch_id: int, citation: Citation, errors: Collection[str]) -> Markup:
    """The cited lines among their neighbours. Of a long citation, those that lead up to one of the errors."""
    name, first, last = citation.file, citation.first, citation.last
    place = f"{name}, line {first:,}" if first == last else f"{name}, lines {first:,} to {last:,}"
    start = max(1, first - AROUND)
    try:
        lines = _read(batch_id, name, start, min(last + AROUND - start + 1, PAGE)).lines
    except YardError as refusal:
        return excerpt(muted(place), h("div.output", plain(str(refusal))))

    def tone(line: Line) -> str:
        if not first <= line.number <= last:
            return ""
        return "red" if any(error in line.text for error in errors) else "amber"

    telling = next((index for index, line in enumerate(lines) if tone(line) == "red"), 0)
    shown = lines[: max(EXCERPT, telling + 1 + AROUND)][-EXCERPT:]
    title = (citation.note and h("b", capital(citation.note)), _to_line(batch_id, name, first, place))
    return excerpt(title, numbered(shown, tone))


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
        pattern = search_box("Search the whole log", "search")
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
    page = _read(batch_id, name, first, PAGE)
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
    show(
        h(
            "div.excerpt",
            numbered(page.lines, lambda line: "amber" if any(line.number in mark for mark in marks) else ""),
        )
    )


def _matches(batch_id: int, name: str, pattern: str, regex: bool) -> None:
    found = call_once(search_log, batch_id, name, pattern, regex)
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


def _read(batch_id: int, name: str, first: int, lines: int) -> LogPage:
    """An archived log never changes, and every click would otherwise scan a large one again."""
    read = st.session_state.setdefault("read_log", lru_cache(32)(lambda *asked: call_once(read_log, *asked)))
    return cast(LogPage, read(batch_id, name, first, lines))
