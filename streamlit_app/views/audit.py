"""The audit trail."""

import re

from streamlit_app.components.address_bar import paged, search_box
from streamlit_app.components.parts import empty, heading
from streamlit_app.components.trail import show_trail
from streamlit_app.session import call
from testyard.monitoring.trail import list_entries


def main() -> None:
    heading("Audit trail", "Who did what, newest first")
    typed = search_box("Only one thing, such as batch 12 or machine local-1", "subject")
    subject = typed and _subject(typed)
    with paged("trail", lambda cursor: call(list_entries, None, subject, cursor, 50), subject) as entries:
        if entries:
            show_trail(entries, subjects=True)
        else:
            empty("Nothing is on record")


def _subject(typed: str) -> str:
    """`Known issue #3` as `known_issue:3`. A suite's name may have spaces too."""
    found = re.fullmatch(r"(known issue|merge request|\w+)\s+#?(.+)", typed, re.IGNORECASE)
    return f"{found[1].lower().replace(' ', '_')}:{found[2]}" if found else typed


main()
