"""The audit trail."""

import re

from streamlit_app.components.address_bar import paged, search_box
from streamlit_app.components.parts import empty, heading
from streamlit_app.components.trail import show_trail
from streamlit_app.session import call
from testyard.core.links import PAGES
from testyard.monitoring.trail import list_entries

KINDS = (*PAGES, "token")


def main() -> None:
    heading("Audit trail", "Who did what, newest first")
    typed = search_box("A person or a thing, such as local-1 or batch 12", "subject")
    subject = typed and _subject(typed)
    text = None if subject else typed
    with paged("trail", lambda cursor: call(list_entries, None, subject, cursor, 50, text), typed) as entries:
        if entries:
            show_trail(entries, subjects=True)
        else:
            empty(
                "Nothing is on record",
                typed and "Search for a part of a person's name, or a thing's whole name.",
            )


def _subject(typed: str) -> str | None:
    """`Known issue #3` as `known_issue:3`. None for a name that does not begin with a kind of thing."""
    found = re.fullmatch(rf"({'|'.join(KINDS).replace('_', '[ _]')})[\s:]+#?(.+)", typed, re.IGNORECASE)
    return f"{found[1].lower().replace(' ', '_')}:{found[2]}" if found else None


main()
