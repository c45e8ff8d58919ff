"""The Test Anything Protocol, versions 12 to 14, and KTAP. A test is reported through its subtests."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from failure_analysis.reports.cases import Case, Status, UnfinishedReport, clip, seconds
from failure_analysis.stacks.native import native_frame
from failure_analysis.stacks.tracebacks import uncoloured

# What dmesg, a serial console, the journal or a CI system puts before each line.
STAMP = re.compile(
    r"(?:(?:<\d+>)?\[[\w :.,+-]{3,40}\d\](?:\[ *[TC]\d+\])?|\w{3} [ \d]\d [\d:.]+ \S+ kernel:"
    r"|\d{4}-\d\d-\d\dT[\d:.,+Z-]+(?: \S+ kernel:)?) "
)
_POINT = re.compile(r"(not\s)?ok(?=\s|$)\s*(\d+\b)?\s*(?:-(?=\s|$))?(.*)")
_DIRECTIVE = re.compile(r"(?<![^\s])#\s*(?:skip\S*|todo\b|xfail\b)(.*)", re.IGNORECASE)
# What runners add to a name, and change from run to run. The first is pg_regress's column.
_TIME = re.compile(r"(?:\s\s|# time=|# in |\s\((?=.*\)$))(\d[\d.]*) ?(m?)s\)?$")
_BATS_TIME = re.compile(r" in (\d+)(m?)s(?:ec)?$")
_ENDING = re.compile(r" # (exit=\d+|TIMEOUT\b.*|timeout after \d+s|XPASS\b.*)$")
_PLAN = re.compile(r"1\.\.(\d{1,9})\b")
_FIELD = re.compile(r"^(\w+): *(?:[|>][+-]?$)?(.*(?:\n(?: .*)?$)*)", re.MULTILINE)
_SUMMARY = re.compile(
    r"# (Subtest|(tests|suites|pass|fail|cancelled|skip\w*|todo|duration_ms) +\d|Looks like you failed"
    r"|parallel group \(|using (temp instance|postmaster)|initializing database system)"
)
# The kernel's and GLib's tests print their output before their result, and Perl's after it.
_OUTPUT_FIRST = re.compile(
    r"KTAP version|# +(selftests: |RUN  |Totals: pass|Start of \S+ tests|\S+ (EXPECTATION|ASSERTION) FAILED)"
)
_FRAMING = re.compile(
    r"K?TAP version|1\.\.\d|timeout set to|selftests: |\S+ pass:\d|(RUN|OK|FAIL)  |(PASS|FAIL)ED: \d+ / "
    r"|Starting \d+ tests|(Start|End) of \S+ tests|random seed: |(module|speed): |\S+\.speed: "
)
# tape reports each assertion, by default under one of a few names. The comment above names its test.
_UNNAMED = re.compile(r"should (?:not )?(?:be|throw)\b|\(unnamed assert\)|plan != count")
_MAX_DEPTH = 200
_MAX_NOTES = 2_000
_TAIL = 200


@dataclass(slots=True)
class _Point:
    depth: int
    number: int | None
    ok: bool
    description: str
    heading: str
    before: list[str]
    after: list[str]
    yaml: list[str] = field(default_factory=list)
    subtests: list[_Point] = field(default_factory=list)
    follows_a_pass: bool = False


def read_tap(lines: Iterable[str], classname: str) -> Iterator[Case]:
    stream = _Stream(classname)
    stream.read(lines)
    yield from stream.cases()
    stream.check_end()


def unstamped(line: str) -> str:
    return line[stamp.end() :] if (stamp := STAMP.match(line)) else line


def plain_id(stored: str) -> str:
    """The id of a test that an earlier release stored with its duration or exit status in its name."""
    classname, _, path = stored.partition("::")
    names = [_name(name.removesuffix(" {"), timed=True)[0] for name in path.split(" > ")]
    return f"{classname}::{' > '.join(names)}"


class _Stream:
    def __init__(self, classname: str) -> None:
        self.classname = classname
        self.points: list[_Point] = []
        self.plans: dict[int, list[int]] = defaultdict(list)  # by depth
        self.stopped = self.flaw = ""
        self.output_first = self.timed = False

    def read(self, lines: Iterable[str]) -> None:
        points = self.points
        notes: list[str] = []
        heading, yaml_depth, indent = "", None, 4
        for line in map(uncoloured, lines):
            text, depth = line.strip(), len(line) - len(line.lstrip())
            if yaml_depth is not None and (depth >= yaml_depth or not text):
                if text == "..." and depth == yaml_depth:
                    yaml_depth = None
                elif len(points[-1].yaml) < _MAX_NOTES:
                    points[-1].yaml.append(line.rstrip())
                continue
            yaml_depth = depth if text == "---" and depth and points else None
            if depth % indent == 0 and depth < _MAX_DEPTH and (match := _POINT.match(text)):
                number = int(match[2][:10]) if match[2] else None
                point = _Point(depth, number, not match[1], match[3].strip(), heading, notes, notes := [])
                point.follows_a_pass = not points or points[-1].ok
                self._adopt(point)
                points.append(point)
            elif plan := _PLAN.match(text):
                self.plans[depth].append(int(plan[1]))
                notes = [] if points and points[-1].depth == depth else notes  # A closing summary follows.
            elif text.lower().startswith("bail out!"):
                self.stopped = text
                break
            elif not (yaml_depth or _SUMMARY.match(text) or (text == "}" and self._close_braces(depth))):
                heading = text[2:200] if line.startswith("# ") else heading
                indent = 2 if text.startswith("KTAP version") else indent
                self.output_first = self.output_first or bool(_OUTPUT_FIRST.match(text))
                notes.append(text if text[1:2].isdigit() else text.removeprefix("#"))  # a stack's frame
                if len(notes) > _MAX_NOTES:
                    del notes[_MAX_NOTES // 2]

    def _adopt(self, parent: _Point) -> None:
        """Gives a point the deeper points at the end of the list."""
        subtests = []
        while self.points and self.points[-1].depth > parent.depth:
            subtests.append(self.points.pop())
        parent.subtests += reversed(subtests)
        for depth in [depth for depth in self.plans if depth > parent.depth]:
            plans = self.plans.pop(depth)
            if (
                subtests
                and subtests[0].depth == depth
                and parent.ok
                and not _DIRECTIVE.search(parent.description)
            ):
                self.flaw = self.flaw or _mismatch(subtests[::-1], plans)

    def _close_braces(self, depth: int) -> bool:
        """Buffered subtests follow their parent, between braces."""
        parent = next((point for point in reversed(self.points) if point.depth <= depth), None)
        if parent is None or parent.depth < depth:
            return False
        if "{" in parent.after:
            parent.after.remove("{")
        elif not parent.description.endswith("{"):
            return False
        parent.description = parent.description.removesuffix("{").rstrip()
        self._adopt(parent)
        return True

    def cases(self) -> Iterator[Case]:
        # `bats --timing` ends every name so. On only some, it is part of the name.
        self.timed = all(
            _BATS_TIME.search(each.description[-_TAIL:]) or " # " in each.description for each in self.points
        )
        red = [point for point in self.points if not (point.ok or point.yaml or point.subtests)]
        if all(point.before for point in red) and not all(point.after for point in red):
            self.output_first = True
        for position, point in enumerate(self.points, 1):
            yield from self._flatten(point, "", position)
        last = self.points[-1] if self.points else None
        if last and last.ok and len(self.points) < sum(self.plans[0]) and _has_a_stack(last.after):
            yield Case(self.classname, "[suite failed]", Status.ERRORED, text=clip("\n".join(last.after)))

    def _flatten(self, point: _Point, prefix: str, position: int) -> list[Case]:
        name, status, message = point.description, Status.PASSED if point.ok else Status.FAILED, ""
        name, duration, ending = _name(name, self.timed)
        if "#" in name and (directive := _DIRECTIVE.search(name)):
            status, message = Status.SKIPPED, directive[1].strip()
            name = _name(name[: directive.start()].strip(), self.timed)[0]
        name = name.replace("\\#", "#") or f"test {point.number or position}"
        if point.heading and _UNNAMED.match(name):
            name = f"{point.heading} > {name}"
        case = Case(self.classname, prefix + name, status, duration, message=message, from_tap=True)
        if point.yaml or case.red:
            self._explain(case, point, ending)
        if not point.subtests or status is Status.SKIPPED:  # A TODO excuses its subtests too.
            return [case]
        numbered = enumerate(point.subtests, 1)
        subtests = [each for at, sub in numbered for each in self._flatten(sub, f"{case.name} > ", at)]
        return subtests if case.red == any(each.red for each in subtests) else [*subtests, case]

    def _explain(self, case: Case, point: _Point, ending: str) -> None:
        yaml = dedent("\n".join(point.yaml))
        written = {key: dedent(value).strip() for key, value in _FIELD.findall(yaml)}
        fields = {key: value.strip("'\"") for key, value in written.items()}
        case.duration = seconds(fields.get("duration_ms")) / 1000 or case.duration
        if not case.red:
            return
        # After a YAML block, a comment is the next test's heading.
        notes = [] if yaml else _own_output(point.before) if self.output_first else point.after
        if not self.output_first and point.follows_a_pass and _has_a_stack(point.before):
            notes = [*notes, *point.before]  # A server writes its report before the test finds it gone.
        case.message = clip(fields.get("message") or fields.get("error") or _comparison(written))
        if ending and (not notes or ending.lower().startswith("timeout")):
            case.message = case.message or ending.replace("exit=", "exit status ")
        # The stack leads, for the other fields name the test's own place and quote its source.
        case.text = clip("\n".join([fields.get("stack", ""), yaml, dedent("\n".join(notes))]).strip())

    def check_end(self) -> None:
        if self.stopped:
            raise UnfinishedReport(f"the run stopped early: {self.stopped[:200]}")
        if not self.plans[0]:
            raise UnfinishedReport("truncated TAP: it has no plan line, such as 1..5")
        if flaw := _mismatch([point for point in self.points if not point.depth], self.plans[0]) or self.flaw:
            raise UnfinishedReport(f"truncated or malformed TAP: {flaw}")


def _name(description: str, timed: bool) -> tuple[str, float, str]:
    """The name, the duration, and how the test's process ended."""
    name, duration, ending = description, 0.0, ""
    if " # " in name and (ended := _ENDING.search(name)):
        name, ending = name[: ended.start()], ended[1]
    tail = max(len(name) - _TAIL, 0)
    if name.endswith(("s", "s)", "sec")) and (
        time := _TIME.search(name, tail) or (timed and _BATS_TIME.search(name, tail))
    ):
        name, duration = name[: time.start()], seconds(time[1]) / (1000 if time[2] else 1)
        name = name.removeprefix("+ ")  # pg_regress marks a test that ran in a parallel group
    return name.strip(), duration, ending


def _has_a_stack(notes: list[str]) -> bool:
    return any(map(native_frame, notes))


def _own_output(notes: list[str]) -> list[str]:
    """Less the harness's lines, and what kselftest's commented subtests printed before they passed."""
    kept: list[str] = []
    failed = 0
    for note in notes:
        text = note.lstrip("# ")
        if (point := _POINT.match(text)) and not point[1]:
            del kept[failed:]
        elif text and not _FRAMING.match(text):
            kept.append(text)
            failed = len(kept) if point else failed
    return kept


def _comparison(fields: dict[str, str]) -> str:
    values = [f"{key} {fields[key]}" for key in ("expected", "wanted", "actual", "found") if key in fields]
    changes = re.findall(r"^[-+](?![-+]{2} ).*", fields.get("diff", ""), re.MULTILINE)
    return ", ".join(values) or (f"expected another value: {' '.join(changes)}" if changes else "")


def _mismatch(points: list[_Point], plans: list[int]) -> str:
    """Each planned number must report once, in any order. Streams may be joined end to end."""
    if len(points) != sum(plans):
        return f"{sum(plans)} tests were planned, {len(points)} reported"
    start = 0
    for planned in plans:
        some = enumerate(points[start : start + planned], 1)
        numbers = {at if point.number is None else point.number for at, point in some}
        missing = set(range(1, planned + 1)) - numbers
        if missing and numbers != set(range(start + 1, start + planned + 1)):
            return f"test {min(missing)} was planned and has no result"
        start += planned
    return ""
