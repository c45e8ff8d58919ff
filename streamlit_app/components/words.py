"""Numbers, times and states, as people say them."""

import re
import time
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import streamlit as st
from markupsafe import Markup

from streamlit_app.components.markup import h
from streamlit_app.session import yard
from testyard.core.fields import format_duration


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def spoken(name: str) -> str:
    """`product_bug` as `Product bug`."""
    return capital(name.replace("_", " "))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capital(text) + ("" if not text or text.endswith((".", "?", "!")) else ".")


def plain(message: str) -> str:
    """A message without the server's folders, and with the name of its field in words."""
    settings = yard().settings
    for folder in sorted({settings.home, settings.path(".")} - {Path("/")}, reverse=True):
        message = re.sub(rf"(?<![\w/.]){re.escape(str(folder))}/", "", message)
    return re.sub(r"^[a-z]+(_[a-z]+)+(?=: )", lambda field: field[0].replace("_", " "), message)


def duration(seconds: float | None) -> str:
    return "—" if seconds is None else format_duration(seconds)


def percent(part: float, whole: float) -> str:
    """Never 100% unless it is all."""
    if not whole:
        return "—"
    return "100%" if part == whole else f"{min(part / whole, 0.999):.1%}".replace(".0%", "%")


def size(number: int) -> str:
    unit = min((len(str(number)) - 1) // 3, 3)
    return f"{number / 1000**unit:.{unit and 1}f} {('B', 'kB', 'MB', 'GB')[unit]}"


def dollars(cost: float | None) -> str:
    return "—" if cost is None else f"${cost:,.{3 if 0 < cost < 0.1 else 2}f}"


def zone() -> tzinfo:
    """The browser's."""
    try:
        return ZoneInfo(st.context.timezone or "UTC")
    except KeyError, ValueError:
        return UTC


def clock(at: float, form: str = "%a %-d %b, %H:%M") -> str:
    return datetime.fromtimestamp(at, zone()).strftime(form)


def when(at: float | None) -> Markup:
    """How long ago or how soon, with the exact time under the pointer."""
    if at is None:
        return h("span.muted", "—")
    gap = time.time() - at
    if abs(gap) < 60:
        said = "just now" if gap >= -1 else "within a minute"
    else:
        said = f"{duration(gap)} ago" if gap > 0 else f"in {duration(-gap)}"
    return h("time", said, title=clock(at, "%a %-d %b %Y, %H:%M:%S %Z"))
