"""The audit trail, as sentences."""

from collections.abc import Sequence

from failure_analysis.diagnosis import Verdict
from streamlit_app.components.markup import h, link
from streamlit_app.components.parts import aside, section, table
from streamlit_app.components.words import clock, duration, spoken, when
from streamlit_app.session import call
from testyard.core.audit import Entry
from testyard.core.links import PAGES
from testyard.monitoring.trail import list_entries


def show_trail(entries: Sequence[Entry], subjects: bool = False) -> None:
    table(
        entries,
        {
            "When": lambda entry: when(entry.at),
            "Who": lambda entry: entry.actor,
            **({"On": _subject} if subjects else {}),
            "What": lambda entry: h("div.row", spoken(entry.action.replace(".", " ")), _detail(entry)),
        },
        wide="What",
    )


def who_did_what(subject: str) -> None:
    """The end of a thing's own page."""
    if entries := call(list_entries, subject=subject, limit=20).items:
        section("Who did what")
        show_trail(entries)


def _subject(entry: Entry) -> object:
    kind, _, key = entry.subject.partition(":")
    return link(kind, key) if kind in PAGES else f"{kind} {key}"


def _detail(entry: Entry) -> object:
    told = {name: value for name, value in entry.detail.items() if value not in (None, "", [], {})}
    return aside(*(_fact(name, value) for name, value in told.items()))


def _fact(name: str, value: object) -> str:
    if isinstance(value, int | float) and name.endswith("seconds"):
        return f"{name.removesuffix('seconds').replace('_', ' ') or 'by '}{duration(value)}"
    if isinstance(value, float) and name == "until":
        return f"until {clock(value)}"
    return f"{name.replace('_', ' ')}: {_plain(value):.200}"


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_plain(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return Verdict(str(value)).label if value in list(Verdict) else str(value)
