"""Buttons that change things.

A click runs the function that was given when its button was drawn, before the page is read again. So it
carries the id and version that the person saw, whatever has happened since. `subject` names them, and is part
of the button's identity: a button is never reused for another thing.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st
from pydantic import ValidationError

from streamlit_app.components.markup import h, show
from streamlit_app.components.words import plain, sentence
from testyard_base.errors import YardError

Style = Literal["primary", "secondary", "tertiary"]
Done = str | Callable[[Any], object]
"""What to tell the person afterwards, or a function that makes it from the action's result."""


def turn() -> str:
    """Changes after each action that succeeds. As an idempotency key, it makes a repeated click harmless."""
    return str(st.session_state.setdefault("turn", uuid.uuid4().hex))


def button(
    label: str,
    subject: object,
    action: Callable[[], object],
    done: Done,
    style: Style = "secondary",
    icon: str = "",
) -> None:
    key = f"act-{label}-{subject}"
    st.button(label, key=key, on_click=_once(key, action, done), type=style, icon=_icon(icon))


def menu[Option](
    label: str, subject: object, options: Mapping[Option, str], action: Callable[[Option], object], done: Done
) -> None:
    # Streamlit is given the labels: it takes an option whose value is None for no click at all.
    key, by_label = f"act-{label}-{subject}", {name: option for option, name in options.items()}
    chosen = _once(key, lambda: action(by_label[st.session_state[key]]), done)
    st.menu_button(label, list(by_label), key=key, on_click=chosen)


@dataclass(frozen=True)
class Form:
    """Each field returns a function that gives its value, for the action to call once the form is sent."""

    key: str

    def text(self, label: str, value: str = "", hint: str = "", lines: int = 1) -> Callable[[], str]:
        key = f"{self.key}-{label}"
        if lines == 1:
            st.text_input(label, value, key=key, placeholder=hint)
        else:
            st.text_area(label, value, key=key, placeholder=hint, height=30 + 24 * lines)
        return lambda: str(st.session_state[key]).strip()

    def one_of[Option](
        self, label: str, options: Mapping[Option, str], chosen: Option | None = None
    ) -> Callable[[], Option]:
        key, listed = f"{self.key}-{label}", list(options)
        st.selectbox(label, listed, listed.index(chosen) if chosen else 0, options.__getitem__, key)
        return lambda: st.session_state[key]

    def some_of[Option](
        self, label: str, options: Mapping[Option, str], chosen: Sequence[Option] = ()
    ) -> Callable[[], list[Option]]:
        key = f"{self.key}-{label}"
        st.multiselect(label, list(options), chosen, format_func=options.__getitem__, key=key)
        return lambda: list(st.session_state[key])

    def submit(self, label: str, action: Callable[[], object], done: Done) -> None:
        key = f"act-{self.key}"
        st.form_submit_button(label, key=key, on_click=_once(key, action, done), type="primary")


@contextmanager
def form(name: str, subject: object, width: int | Literal["stretch"] = "stretch") -> Iterator[Form]:
    """A form keeps what was typed until an action succeeds, so `subject` here leaves the version out."""
    key = f"{name}-{subject}-{turn()}"
    with st.form(key, border=False, width=width):
        yield Form(key)


@contextmanager
def asking(label: str, subject: object, icon: str = "", style: Style = "secondary") -> Iterator[Form]:
    """A button that opens a form."""
    key = f"ask-{label}-{subject}-{turn()}"
    with st.popover(label, icon=_icon(icon), type=style, key=key), form(label, subject, 380) as opened:
        yield opened


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def show_notice(again: bool) -> None:
    """How the last action went. It stays while the page only catches up."""
    shown = st.session_state.get("notice_shown") if again else None
    tone, said = st.session_state["notice_shown"] = st.session_state.pop("notice", shown or ("", ""))
    # It is always drawn, and differs each turn, so that the page keeps its shape and the fading starts again.
    show(h(f"div.notice.callout.{tone}", said, role="status", data_turn=turn()) if said else h("i.unseen"))


def _once(key: str, action: Callable[[], object], done: Done) -> Callable[[], None]:
    click = (key, turn())

    def act() -> None:
        if st.session_state.get("last_click") == click:
            return
        st.session_state["last_click"] = click
        try:
            result = action()
        except (YardError, ValidationError) as refusal:
            st.session_state.update(
                last_click=None, notice=("red", f"Nothing was changed. {_reason(refusal)}")
            )
        else:
            st.session_state.update(
                turn=uuid.uuid4().hex, notice=("green", done(result) if callable(done) else done)
            )

    return act


def _reason(refusal: Exception) -> str:
    if isinstance(refusal, ValidationError):
        return " ".join(
            sentence(plain(": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])))
            for each in refusal.errors()
        )
    return sentence(plain(str(refusal)))


def _icon(name: str) -> str | None:
    return f":material/{name}:" if name else None
