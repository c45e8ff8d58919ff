"""Long lists, a page at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from streamlit_app.components.markup import show
from streamlit_app.components.parts import muted, side_by_side
from testyard.core.paging import Page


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
