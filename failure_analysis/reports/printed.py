"""Results that a harness prints, found by patterns for the lines that start and end a test."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from failure_analysis.reports.cases import Case, Status, UnfinishedReport, clip, seconds
from failure_analysis.stacks.tracebacks import uncoloured

UNFINISHED = "The test started and never finished."
_ENDS = {"pass": Status.PASSED, "fail": Status.FAILED, "skip": Status.SKIPPED, "error": Status.ERRORED}
_MATCHED = 2_000  # characters of a line
_KEPT = 1_000  # lines at each end of a test's output

type Patterns = Mapping[str, Sequence[str]]
"""Regular expressions by the kind of line: start, pass, fail, skip, error and group."""


class Output:
    """Both ends of what a test printed, so that an endless loop costs no memory."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=_KEPT)
        for line in lines:
            self.add(line)

    def add(self, line: str) -> None:
        (self._head if len(self._head) < _KEPT else self._tail).append(line[: 4 * _MATCHED])

    def __str__(self) -> str:
        return clip("\n".join([*self._head, *self._tail]).strip("\n"))


def read_printed(lines: Iterable[str], patterns: Patterns) -> Iterator[Case]:
    """Raises `UnfinishedReport`, after the last case, if an `error` line belongs to no test."""
    marks = [(kind, re.compile(each)) for kind, some in patterns.items() for each in some]
    run = _Run(patterns)
    for raw in lines:
        line = uncoloured(raw).rstrip()
        start = line[:_MATCHED]
        for kind, pattern in marks:
            if match := pattern.search(start):
                run.mark(kind, match, line)
                break
        else:
            run.plain(line)
    yield from run.finish()
    if run.unplaced:
        raise UnfinishedReport(run.unplaced)


class _Run:
    def __init__(self, patterns: Patterns) -> None:
        self.has_starts = bool(patterns.get("start"))
        self.summaries = [re.compile(each.removeprefix("^")) for each in patterns.get("fail", ())]
        self.cases: list[Case] = []
        self.outputs: list[tuple[Case, list[Output]]] = []
        self.running: dict[str, tuple[Case, Output]] = {}
        self.ended: set[str] = set()
        self.group = self.unplaced = ""
        self.output = Output()  # since the last mark
        self.explaining: list[Output] | None = None  # the failure that the coming lines are about
        self.nameless = ""  # an error line whose test a later line may name

    def plain(self, line: str) -> None:
        if self.explaining is not None and any(each.search(line[:_MATCHED]) for each in self.summaries):
            self.explaining, self.output = None, Output()  # the closing summary repeats other failures
        if self.explaining is not None and not line and len(self.explaining) == 2:
            self.output = Output()  # from a gap on, the lines may be the next test's crash
            self.explaining.append(self.output)
        self.output.add(line)

    def mark(self, kind: str, match: re.Match[str], line: str) -> None:
        name = _name(match)
        if kind == "error" and not name:
            self._error_line(line)
            return
        if self.nameless and kind != "error":
            self.unplaced = self.unplaced or self.nameless
        before, self.nameless = self._claim(kind), ""
        self.output, self.explaining = Output(), None
        if kind == "group":
            self.group = name
            return
        case = Case(match.groupdict().get("classname") or self.group, name, Status.ERRORED)
        if kind == "start":
            self._abandon(case.id)
            self.running[case.id] = case, self.output
        else:
            self._end(case, _ENDS[kind], match, before, line)

    def finish(self) -> list[Case]:
        self.unplaced = self.unplaced or self.nameless
        for test in list(self.running):
            self._abandon(test)
        for case, outputs in self.outputs:
            case.text = clip("\n".join(filter(None, map(str, outputs))))
        return self.cases

    def _error_line(self, line: str) -> None:
        if not any(output is self.output for _, output in self.running.values()):
            self.output, self.explaining = self._claim("error"), None
            self.nameless = self.nameless or line.strip()[:200]
        self.output.add(line)

    def _claim(self, kind: str) -> Output:
        """What was printed before a mark, unless it explains an earlier failure."""
        if self.explaining is None:
            return self.output
        if kind == "error" and len(self.explaining) > 2:
            return self.explaining.pop()
        return Output()

    def _end(self, case: Case, status: Status, match: re.Match[str], before: Output, line: str) -> None:
        if case.id in self.running:
            case, before = self.running.pop(case.id)
        elif self.has_starts and case.id in self.ended:
            return  # a summary
        found = match.groupdict()
        case.status = status
        case.duration = seconds(found.get("seconds")) or seconds(found.get("ms")) / 1000
        self.cases.append(case)
        self.ended.add(case.id)
        if case.red:
            outputs = [before]
            if not (self.has_starts and str(before)):
                self.explaining = outputs = [before, self.output]
                if status is Status.ERRORED:
                    self.output.add(line)
            self.outputs.append((case, outputs))

    def _abandon(self, test: str) -> None:
        if test in self.running:
            case, output = self.running.pop(test)
            self.cases.append(case)
            self.outputs.append((case, [output, Output([UNFINISHED])]))


def _name(match: re.Match[str]) -> str:
    if "name" in match.re.groupindex:
        return (match["name"] or "").strip()
    unnamed = set(range(1, match.re.groups + 1)) - set(match.re.groupindex.values())
    return next((match[at].strip() for at in sorted(unnamed) if match[at]), "")
