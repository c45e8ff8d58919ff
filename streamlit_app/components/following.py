"""Every page follows what it shows, with no code of its own.

Whatever a page reads through `session.call` is read again every few seconds. When an answer differs, a button
appears that draws the page afresh. `assets/following.js` presses it as soon as that disturbs nobody.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from streamlit_app.reads import Reads

EVERY = 2
SLOWLY = 20


@contextmanager
def followed() -> Iterator[None]:
    reads = st.session_state["reads"] = Reads()
    with st.container(key="following"):
        _watch(reads)
    with reads.kept():
        yield


def slowly() -> None:
    """For a page whose reads ask another host, such as the forge."""
    st.session_state["reads"].every = SLOWLY


def redrawn() -> bool:
    """Whether this run is only catching up, and not an answer to the person. Ask once in a run."""
    return bool(st.session_state.pop("catching_up", False))


@st.fragment(run_every=EVERY)
def _watch(reads: Reads) -> None:
    now = time.monotonic()
    if not (reads.look_again(now) or reads.aged(now)):
        return
    why = "changed" if reads.changed else "aged"
    with st.container(key=f"page-{why}"):
        if st.button("This page has changed. Update it", key=f"update-{reads.at}", icon=":material/sync:"):
            st.session_state["catching_up"] = True
            st.rerun()
