"""The pieces that every page is built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from streamlit_app.components.markup import h, inside, joined, outside, show
from streamlit_app.components.words import plain, sentence, spoken
from streamlit_app.session import yard
from testyard.forges.addresses import commit_address
from testyard_base.errors import YardError

_STATES = {
    "red": "new returned failed errored build_failed timed_out quarantined dead rejected refused error stuck",
    "amber": "waiting pending needs_approval infrastructure_error no_results draining flaky unclear",
    "green": "passed fixed free succeeded published found delivered merged",
    "blue": "running acquiring triaging busy reserved testing checking proving pushing proposing open",
    "violet": "preserved",
}
TONES = {state: tone for tone, states in _STATES.items() for state in states.split()}


def tone_of(state: str) -> str:
    return TONES.get(state.replace(" ", "_"), "grey")


def badge(state: str, tone: str = "") -> Markup:
    return h(f"span.badge.{tone or tone_of(state)}", spoken(state))


def muted(*children: object) -> Markup:
    return h("span.muted", children)


def aside(*parts: object) -> Markup:
    """A quiet line of facts, of which the empty ones are left out."""
    return h("div.muted", joined(parts))


def prose(text: str) -> Markup:
    return h("p.prose", text)


def commit(sha: str | None, repository: str | None = None) -> Markup | None:
    """A link, if a forge hosts the repository."""
    if not sha:
        return None
    short = h("span.mono", sha[:8], title=sha)
    address = repository and commit_address(yard().settings, repository, sha)
    return outside(address, short) if address else short


def revision(branch: str | None, sha: str | None, repository: str | None = None) -> Markup:
    return joined([branch, commit(sha, repository)], " ")


def heading(title: str, *below: object, back: tuple[str, str] | None = None, onward: object = None) -> None:
    """`back` is the address and name of the list that this page belongs to."""
    above = back and h("div.muted.spread", h("div", inside(back[0], f"← {back[1]}")), onward)
    show(h("div.heading", above, h("h1", title), h("div.row.muted", below)))


def section(title: str, note: object = None) -> None:
    show(h("h2", title, muted(note)))


def panel(*children: object) -> None:
    show(h("div.panel", children))


def empty(title: str, *advice: object) -> None:
    show(h("div.empty", h("b", title), h("div.muted", advice)))


def callout(tone: str, *children: object) -> None:
    show(h(f"div.callout.{tone}", children))


def figure(label: str, value: object, note: object = None, tone: str = "") -> Markup:
    return h(f"div.{tone}", h("div.muted", label), h("b", str(value)), h("div.muted", note))


def figures(*each: Markup) -> None:
    show(h("div.figures", each))


def facts(named: Mapping[str, object]) -> Markup:
    return h("div.facts", (h("div", h("h3", name), value) for name, value in named.items() if value))


def bar(counts: Mapping[str, int]) -> Markup:
    """Shares of a whole, coloured by state."""
    shares = (
        h(f"i.{tone_of(state)}", style=f"flex:{number}", title=f"{number:,} {state}")
        for state, number in counts.items()
        if number
    )
    return h("div.bar", shares)


def folded(summary: object, text: str) -> Markup:
    """A line that opens to show some output."""
    return h("details", h("summary", summary), h("div.output", text)) if text else h("div", summary)


def table[Item](
    items: Iterable[Item], columns: Mapping[str, Callable[[Item], object]], wide: str = ""
) -> None:
    """The column named `wide` takes the spare room, and wraps."""
    body = (
        h("tr", (h("td.wide" if name == wide else "td", cell(item)) for name, cell in columns.items()))
        for item in items
    )
    show(
        h(
            "div.scrolls",
            h("table", h("thead", h("tr", (h("th", name) for name in columns))), h("tbody", body)),
        )
    )


def rows[Item](name: str, items: Sequence[Item], key: Callable[[Item], object]) -> Iterator[Item]:
    """A list whose rows hold buttons. Whatever the loop's body draws goes into its item's row."""
    if not items:
        return
    with st.container(key=f"rows-{name}", gap=None):
        for item in items:
            with side_by_side(f"row-{name}-{key(item)}", wrap=False):
                yield item


def only_row(name: str, key: object) -> DeltaGenerator:
    """A list of one."""
    with st.container(key=f"rows-{name}"):
        return side_by_side(f"row-{name}-{key}", wrap=False)


def side_by_side(key: str | None = None, wrap: bool = True) -> DeltaGenerator:
    return st.container(key=key, horizontal=True, wrap=wrap, vertical_alignment="center", gap="xsmall")


@contextmanager
def refusals_shown() -> Iterator[None]:
    try:
        yield
    except YardError as refusal:
        callout("red", sentence(plain(str(refusal))))
