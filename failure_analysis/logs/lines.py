"""A line of a log as a person would see it on a terminal."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

LINE_WIDTH = 2000

_ESCAPES = re.compile(
    r"\^\[\[[\d;]*[mK]|\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])"
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAMP = re.compile(
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d| UTC)?\]?:?(?: |$)"
    r"|\[ *\d+\.\d{6}\] "
)


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str


def clean(raw: bytes, width: int = LINE_WIDTH) -> str:
    """Drop colours, control codes and what a carriage return overwrote. A cut line says so."""
    text = raw.decode(errors="replace")
    if not text.isprintable() or "^[" in text:
        drawn = _ESCAPES.sub("", text).split("\r")
        text = _CONTROLS.sub("", next((part for part in reversed(drawn) if part.strip()), ""))
    return text if len(text) <= width else f"{text[:width]} [line cut]"


def without_stamp(text: str) -> str:
    """The line without a leading time stamp."""
    stamp = _STAMP.match(text)
    return text[stamp.end() :] if stamp else text


def split(block: bytes) -> list[bytes]:
    return block.removesuffix(b"\n").split(b"\n")


def numbered(lines: Iterable[Line]) -> str:
    """The lines as text, each after its number."""
    return "\n".join(f"{line.number}: {line.text}" for line in lines)
