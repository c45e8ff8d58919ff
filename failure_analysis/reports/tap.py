"""The Test Anything Protocol, versions 12 to 14. A test with subtests is reported through them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from textwrap import dedent

from failure_analysis.reports.cases import Case, Status, UnfinishedReport, clip, seconds
from failure_analysis.stacks.tracebacks import uncoloured

_POINT = re.compile(r"(not\s)?ok(?=\s|$)\s*(\d+\b)?\s*(?:-(?=\s|$))?(.*)")
_DIRECTIVE = re.compile(r"(?<![^\s])#\s*(?:skip\S*|todo\b)(.*)", re.IGNORECASE)
_TIME = re.compile(r"# time=([\d.]+)(m?)s$")
_PLAN = re.compile(r"1\.\.(\d{1,9})\b")
_FIELD = re.compile(r"^(\w+): *(?:[|>][+-]?$)?(.*(?:\n(?: .*)?$)*)", re.MULTILINE)
_SUMMARY = re.compile(r"# (Subtest|(tests|suites|pass|fail|cancelled|skip\w*|todo|duration_ms) +\d)")
# tape reports each assertion, by default under one of a few names. The comment above names its test.
_UNNAMED = re.compile(r"should (?:not )?(?:be|throw)\b|\(unnamed assert\)|plan != count")
_DEPTHS = range(0, 200, 4)
_MAX_NOTES = 2_000


@dataclass
class _Point:
    depth: int
    case: Case
    yaml: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    subtests: list[_Point] = field(default_factory=list)


def read_tap(lines: Iterable[str], classname: str) -> Iterator[Case]:
    points: list[_Point] = []
    plans: list[int] = []
    stopped, heading, yaml_depth = "", "", None
    for line in map(uncoloured, lines):
        text, depth = line.strip(), len(line) - len(line.lstrip())
        if yaml_depth is not None and (depth >= yaml_depth or not text):
            if text == "..." and depth == yaml_depth:
                yaml_depth = None
            else:
                _note(points[-1].yaml, line)
            continue
        yaml_depth = depth if text == "---" and depth and points else None
        if line.startswith("# ") and not _SUMMARY.match(text):
            heading = text[2:200]
        if depth in _DEPTHS and (match := _POINT.match(text)):
            _add(points, match, depth, classname)
            if heading and _UNNAMED.match((case := points[-1].case).name):
                case.name = f"{heading} > {case.name}"
        elif plan := _PLAN.match(text):
            plans += [] if depth else [int(plan[1])]
        # After a YAML block, a comment is the next test's heading.
        elif points and not (yaml_depth or points[-1].yaml or _SUMMARY.match(text)):
            _note(points[-1].comments, text.removeprefix("#"))
        if text.lower().startswith("bail out!"):
            stopped = text
            break
    for point in points:
        yield from _flatten(point, "")
    _check_end(sum(point.depth == 0 for point in points), sum(plans) if plans else None, stopped)


def _note(notes: list[str], line: str) -> None:
    if len(notes) < _MAX_NOTES:
        notes.append(line.rstrip())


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
    written = {key: dedent(value).strip() for key, value in _FIELD.findall(dedent("\n".join(point.yaml)))}
    fields = {key: value.strip("'\"") for key, value in written.items()}
    case.duration = seconds(fields.get("duration_ms")) / 1000 or case.duration
    if case.red:
        case.message = clip(fields.get("message") or fields.get("error") or _comparison(written))
        # The stack leads, for the other fields name the test's own place and quote its source.
        rest = dedent("\n".join(point.yaml)), dedent("\n".join(point.comments))
        case.text = clip("\n".join([fields.get("stack", ""), *rest]).strip())
    subtests = [each for subtest in point.subtests for each in _flatten(subtest, f"{case.name} > ")]
    explained = subtests and case.red == any(each.red for each in subtests)
    if case.status is Status.SKIPPED:  # A TODO excuses its subtests too.
        return [case]
    return subtests if explained else [*subtests, case]


def _comparison(fields: dict[str, str]) -> str:
    values = [f"{key} {fields[key]}" for key in ("expected", "wanted", "actual", "found") if key in fields]
    changes = re.findall(r"^[-+](?![-+]{2} ).*", fields.get("diff", ""), re.MULTILINE)
    return ", ".join(values) or (f"expected another value: {' '.join(changes)}" if changes else "")


def _check_end(ran: int, planned: int | None, stopped: str) -> None:
    if stopped:
        raise UnfinishedReport(f"the run stopped early: {stopped[:200]}")
    if planned is None:
        raise UnfinishedReport("truncated TAP: it has no plan line, such as 1..5")
    if ran != planned:
        raise UnfinishedReport(f"truncated or malformed TAP: {planned} tests were planned, {ran} reported")
