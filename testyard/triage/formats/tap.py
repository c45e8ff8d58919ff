"""The Test Anything Protocol, versions 12 to 14. A test with subtests is reported through them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from textwrap import dedent

from testyard.triage.cases import Case, Status, UnfinishedReport, clip, seconds

_POINT = re.compile(r"(not )?ok(?=\s|$)\s*(\d+\b)?\s*(?:-(?=\s|$))?(.*)")
_DIRECTIVE = re.compile(r"(?<![^\s])#\s*(?:skip\S*|todo\b)(.*)", re.IGNORECASE)
_TIME = re.compile(r"# time=([\d.]+)(m?)s$")
_PLAN = re.compile(r"1\.\.(\d{1,9})\b")
_MESSAGE = re.compile(r"^(?:message|error): *(?:[|>]-?\n\s*)?(.+)", re.MULTILINE)
_DURATION = re.compile(r"^duration_ms: *([\d.]+)", re.MULTILINE)
_MAX_NOTES = 2_000


@dataclass
class _Point:
    depth: int
    case: Case
    notes: list[str] = field(default_factory=list)
    subtests: list["_Point"] = field(default_factory=list)


def read_tap(lines: Iterable[str], classname: str) -> Iterator[Case]:
    points: list[_Point] = []
    planned: int | None = None
    stopped, yaml_depth = "", None
    for line in lines:
        text = line.strip()
        depth = len(line) - len(line.lstrip())
        if yaml_depth is not None and (depth >= yaml_depth or not text):
            if text == "..." and depth == yaml_depth:
                yaml_depth = None
            else:
                _note(points, line)
            continue
        yaml_depth = None
        if text == "---" and depth:
            yaml_depth = depth
        elif depth % 4 == 0 and (match := _POINT.match(text)):
            _add(points, match, depth, classname)
        elif plan := _PLAN.match(text):
            planned = planned if depth else (planned or 0) + int(plan[1])
        elif text.lower().startswith("bail out!"):
            stopped = text
            _note(points, line)
            break
        elif not re.match(
            r"# (Subtest|(tests|suites|pass|fail|cancelled|skip\w*|todo|duration_ms) +\d)", text
        ):
            _note(points, text.removeprefix("#"))
    for point in points:
        yield from _flatten(point, "")
    _check_end(sum(point.depth == 0 for point in points), planned, stopped)


def _note(points: list[_Point], line: str) -> None:
    if points and len(points[-1].notes) < _MAX_NOTES:
        points[-1].notes.append(line.rstrip())


def _add(points: list[_Point], match: re.Match[str], depth: int, classname: str) -> None:
    """Add a test point, which adopts the deeper points just before it."""
    subtests: list[_Point] = []
    while points and points[-1].depth > depth:
        subtests.append(points.pop())
    name, status, duration, message = match[3].strip(), Status.FAILED if match[1] else Status.PASSED, 0.0, ""
    if time := _TIME.search(name):
        name, duration = name[: time.start()], seconds(time[1]) / (1000 if time[2] else 1)
    if directive := _DIRECTIVE.search(name):
        name, status, message = name[: directive.start()], Status.SKIPPED, directive[1].strip()
    name = name.strip().replace("\\#", "#") or f"test {match[2] or len(points) + 1}"
    case = Case(classname, name, status, duration, message=message)
    points.append(_Point(depth, case, subtests=subtests[::-1]))


def _flatten(point: _Point, prefix: str) -> list[Case]:
    case = replace(point.case, name=prefix + point.case.name)
    notes = dedent("\n".join(point.notes)).strip()
    if duration := _DURATION.search(notes):
        case.duration = seconds(duration[1]) / 1000
    if case.red:
        message = _MESSAGE.search(notes)
        case.message, case.text = clip(message[1].strip("'\"")) if message else "", clip(notes)
    subtests = [each for subtest in point.subtests for each in _flatten(subtest, f"{case.name} > ")]
    explained = subtests and case.red == any(each.red for each in subtests)
    if case.status is Status.SKIPPED:  # A TODO excuses its subtests too.
        return [case]
    return subtests if explained else [*subtests, case]


def _check_end(ran: int, planned: int | None, stopped: str) -> None:
    if stopped:
        raise UnfinishedReport(f"the run stopped early: {stopped[:200]}")
    if planned is None:
        raise UnfinishedReport("truncated TAP: it has no plan line, such as 1..5")
    if ran != planned:
        raise UnfinishedReport(f"truncated or malformed TAP: {planned} tests were planned, {ran} reported")
