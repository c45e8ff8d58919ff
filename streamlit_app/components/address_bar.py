"""Controls whose state is the page's address, so that what a person sees can be pasted into a chat.

Streamlit's own `bind` will not do: with it, what was chosen on an earlier visit, or under the same name on
another page, wins over a link that is followed now.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from streamlit_app.components.markup import show
from streamlit_app.components.parts import muted, refusals_shown, side_by_side
from streamlit_app.components.words import spoken
from testyard.core.paging import Page


def choice[Option](name: str, options: Mapping[Option, str]) -> Option:
    """One of a few views, of which the first is the default."""
    chosen = _among(name, list(options))
    st.segmented_control(
        spoken(name),
        list(options),
        required=True,
        format_func=options.__getitem__,
        label_visibility="collapsed",
        size="medium",
        **_bound("choice", name, chosen),
    )
    return chosen


def dropdown(name: str, options: Sequence[str], placeholder: str, width: int = 240) -> str | None:
    """One of many, or none. The address may also name what is not listed."""
    chosen = st.query_params.get(name) or None
    st.selectbox(
        spoken(name),
        list(dict.fromkeys([*options, chosen] if chosen else options)),
        None,
        placeholder=placeholder,
        accept_new_options=True,
        label_visibility="collapsed",
        width=width,
        **_bound("dropdown", name, chosen),
    )
    return chosen


def one_of[Option](
    name: str, options: Mapping[Option, str], placeholder: str, width: int = 240
) -> Option | None:
    """One of a fixed list, or none."""
    chosen = next((each for each in options if str(each) == st.query_params.get(name)), None)
    st.selectbox(
        spoken(name),
        list(options),
        None,
        options.__getitem__,
        placeholder=placeholder,
        label_visibility="collapsed",
        width=width,
        **_bound("one-of", name, chosen),
    )
    return chosen


def tick(label: str, name: str) -> bool:
    ticked = st.query_params.get(name, "").lower() == "true"
    st.checkbox(label, **_bound("tick", name, ticked))
    return ticked


def tabs(drawn: Mapping[str, Callable[[], object]]) -> None:
    """Only the open tab is drawn."""
    labels = list(drawn)
    chosen = _among("tab", labels)
    with st.tabs(labels, **_bound("tabs", "tab", chosen))[labels.index(chosen)], refusals_shown():
        drawn[chosen]()


def search_box(label: str, name: str) -> str | None:
    typed = st.query_params.get(name, "")
    st.text_input(
        label,
        placeholder=label,
        icon=":material/search:",
        label_visibility="collapsed",
        **_bound("search", name, typed),
    )
    return typed.strip() or None


def note_page(page: str) -> None:
    st.session_state.update(arrived=st.session_state.get("page") != page, page=page)


def remember() -> None:
    """Whoever comes back to this page by its bare address finds it as they left it."""
    key = f"left-{st.session_state['page']}"
    if st.session_state["arrived"] and not st.query_params and st.session_state.get(key):
        st.query_params.from_dict(st.session_state[key])
    st.session_state[key] = st.query_params.to_dict()


def as_left(page: str) -> str:
    """The address of a page that remembers itself."""
    query = urlencode(st.session_state.get(f"left-{page}", {}))
    return f"{page}?{query}" if query else page


def _among[Option](name: str, options: Sequence[Option]) -> Option:
    return next((each for each in options if str(each) == st.query_params.get(name)), options[0])


def _bound(control: str, name: str, value: object) -> dict[str, Any]:
    """A widget's arguments, with which it shows this value and writes a change to the address."""
    key = f"{control}-{name}"
    st.session_state[key] = value

    def changed() -> None:
        if chosen := st.session_state[key]:
            st.query_params[name] = str(chosen)
        else:
            st.query_params.pop(name, None)

    return {"key": key, "on_change": changed}


@contextmanager
def paged[Item](
    name: str, fetch: Callable[[int | None], Page[Item]], *filters: object
) -> Iterator[list[Item]]:
    """The present page's items, with buttons after whatever shows them. Other `filters` start at page 1."""
    key = f"pages-{name}"
    if key not in st.session_state or st.session_state[key][0] != filters:
        st.session_state[key] = (filters, [None])
    cursors: list[int | None] = st.session_state[key][1]
    page = fetch(cursors[-1])
    while not page.items and len(cursors) > 1:  # its last row has been dealt with
        cursors.pop()
        page = fetch(cursors[-1])
    yield page.items
    number = len(cursors)
    if page.next is None and number == 1:
        return

    def turn_to(wanted: list[int | None]) -> None:
        cursors[:] = wanted

    with side_by_side():
        st.button(
            "Previous", f"previous-{name}", on_click=turn_to, args=(cursors[:-1],), disabled=number == 1
        )
        following = [*cursors, page.next]
        st.button("Next", f"next-{name}", on_click=turn_to, args=(following,), disabled=page.next is None)
        show(muted(f"Page {number}"))
