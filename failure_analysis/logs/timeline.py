"""Merge the logs of several machines into one timeline."""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from failure_analysis.logs.lines import Line
from failure_analysis.logs.reading import tail

_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d(?:[.,]\d+)?)"
_ZONE = r" ?(?P<zone>(?:[+-]\d\d(?::?\d\d)?|Z|UTC|GMT)\b)?"
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_STAMPS = [
    re.compile(rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]+{_CLOCK}{_ZONE}"),
    re.compile(rf"(?P<day>\d\d?) (?P<month>{'|'.join(_MONTHS)}) (?P<year>\d{{4}}) {_CLOCK}{_ZONE}"),
    re.compile(rf"(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_CLOCK}"),  # syslog
    re.compile(rf"^[IWEF](?P<month>\d\d)(?P<day>\d\d) {_CLOCK}"),  # glog
    re.compile(rf"^\[?{_CLOCK}"),
]


@dataclass(frozen=True, slots=True)
class Event:
    time: float | None  # epoch seconds; None if the log has no time stamp up to this line
    log: str
    line: Line


@dataclass(frozen=True)
class Clock:
    """The clock of the machine that wrote a log."""

    ahead: float = 0  # seconds
    zone: str = "+0000"


def timeline(logs: Mapping[str, Path], last: int = 1000) -> list[Event]:
    """The last lines of each log, in order of time. The keys name the logs."""
    written = max((path.stat().st_mtime for path in logs.values() if path.exists()), default=0)
    return merge({name: tail(path, last) for name, path in logs.items()}, written)


def merge(
    logs: Mapping[str, Iterable[Line]], written: float, clocks: Mapping[str, Clock] | None = None
) -> list[Event]:
    """Interleave lines by their time stamps, keeping each log's own order.

    A line without a stamp stays with the one before it. A stamp without a zone is in that of its log's
    clock, or else UTC. One without a year or a date takes it from `written`, when the logs ended.
    """
    known = clocks or {}
    streams = [_events(name, lines, written, known.get(name, Clock())) for name, lines in logs.items()]
    return list(heapq.merge(*streams, key=lambda event: event.time or 0))


def _events(name: str, lines: Iterable[Line], written: float, clock: Clock) -> Iterator[Event]:
    end = datetime.fromtimestamp(written + clock.ahead, datetime.strptime(clock.zone, "%z").tzinfo)
    time = None
    for line in lines:
        time = _time(line.text[:80], end) or time
        yield Event(time and time - clock.ahead, name, line)


def _time(text: str, end: datetime) -> float | None:
    match = next(filter(None, (stamp.search(text) for stamp in _STAMPS)), None)
    if not match:
        return None
    parts = {"year": end.year, "month": end.month, "day": end.day, "zone": None} | match.groupdict()
    month = _MONTHS.index(str(parts["month"])) + 1 if parts["month"] in _MONTHS else parts["month"]
    zone = "Z" if parts["zone"] in ("UTC", "GMT") else parts["zone"] or f"{end:%z}"
    with suppress(ValueError):
        moment = datetime.fromisoformat(
            f"{parts['year']}-{month:0>2}-{parts['day']:0>2}T{parts['clock']}{zone}"
        )
        # A stamp far past the end was written before midnight, or before the new year.
        ahead = (moment - end).total_seconds()
        if "day" not in match.re.groupindex and ahead > 12 * 3600:
            return moment.timestamp() - 24 * 3600
        if "year" not in match.re.groupindex and ahead > 180 * 24 * 3600:
            return moment.replace(year=end.year - 1).timestamp()
        return moment.timestamp()
    return None
