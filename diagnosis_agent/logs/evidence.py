"""Find the few lines of a log that explain a failure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from diagnosis_agent.logs.lines import Line, without_stamp
from diagnosis_agent.logs.reading import tail

_TROUBLE = re.compile("error|fail|fatal|exception|traceback|panic", re.IGNORECASE)


@dataclass(frozen=True)
class Excerpt:
    first: int
    last: int
    lines: tuple[Line, ...]


def find_evidence(
    path: Path, lines: int = 30, *, baseline: Path | None = None, focus: Iterable[str] = ()
) -> list[Excerpt]:
    """Ranges that hold at most `lines` lines in all, best first."""
    rows = tail(path, 5000)
    end = max((i + 3 for i, row in enumerate(rows) if _TROUBLE.search(row.text)), default=len(rows))
    shown = rows[:end][-lines:]
    return [Excerpt(shown[0].number, shown[-1].number, tuple(shown))] if shown else []


def cause_line(path: Path, *, baseline: Path | None = None) -> Line | None:
    """The one line that best names the cause, without its time stamp; None if no line names one."""
    for excerpt in find_evidence(path, baseline=baseline):
        for line in excerpt.lines:
            if _TROUBLE.search(line.text):
                return Line(line.number, without_stamp(line.text).strip())
    return None
