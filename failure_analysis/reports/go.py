"""The events of `go test -json`. A parent test counts beside its subtests, as it does in Go."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from failure_analysis.reports.cases import BrokenReport, Case, Status, UnfinishedReport, clip, seconds

_ENDS = {"pass": Status.PASSED, "bench": Status.PASSED, "fail": Status.FAILED, "skip": Status.SKIPPED}
_FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- [A-Z]+: |(FAIL|PASS)\s*$|FAIL\t|exit status \d)")
# Before Go 1.24, build errors come as plain lines between the events.
BUILD_FAILED = re.compile(r"^FAIL\s+(\S+) (\[(?:build|setup) failed\])", re.MULTILINE)


def read_go(lines: Iterable[str]) -> Iterator[Case]:
    run = _Run()
    broken = None
    for number, line in enumerate(lines, 1):
        if not line.lstrip().startswith("{"):
            yield from run.plain(line)
            continue
        try:
            yield from run.event(from_json(line))
        except ValueError, TypeError:
            broken = broken or f"truncated or malformed JSON on line {number}"
    unfinished = sorted(run.running)
    for package in unfinished:
        yield from run.abandon(package, Status.ERRORED)
    if broken:
        raise BrokenReport(broken)
    if unfinished:
        raise UnfinishedReport(f"truncated: it has no result for the package {unfinished[0]}")


class _Run:
    def __init__(self) -> None:
        self.running: dict[str, dict[str, None]] = {}
        self.red: set[str] = set()
        self.output: dict[tuple[str, str], deque[str]] = defaultdict(lambda: deque(maxlen=5_000))

    def plain(self, line: str) -> Iterator[Case]:
        if failed := BUILD_FAILED.match(line):
            self.red.add(failed[1])
            yield Case(failed[1], failed[2], Status.ERRORED, text=self._text("", ""))
            self.output["", ""].clear()
        else:
            self.output["", ""].append(line)

    def event(self, event: dict[str, Any]) -> Iterator[Case]:
        action = event.get("Action")
        package, test = (
            str(event.get("Package") or event.get("ImportPath") or ""),
            str(event.get("Test") or ""),
        )
        if action in ("output", "build-output"):
            self.output[package, test].append(str(event.get("Output") or ""))
        elif action == "start":
            self.running.setdefault(package, {})
        elif action == "run":
            self.running.setdefault(package, {})[test] = None
        elif action in _ENDS and test:
            self.running.setdefault(package, {}).pop(test, None)
            yield self._case(package, test, _ENDS[action], seconds(event.get("Elapsed")))
        elif action in _ENDS:
            yield from self._end_package(package, _ENDS[action], event.get("FailedBuild"))

    def abandon(self, package: str, status: Status) -> Iterator[Case]:
        """End the tests that have no result: benchmarks, and those cut short by a panic or a timeout."""
        last_words = self._text(package, "")
        for test in self.running.pop(package, {}):
            case = self._case(package, test, status)
            if case.red:
                case.text = clip(f"{case.text}\n{last_words}".strip()) or "The test did not finish."
            yield case

    def _end_package(self, package: str, status: Status, failed_build: str | None) -> Iterator[Case]:
        failed = status is Status.FAILED
        yield from self.abandon(package, Status.ERRORED if failed else Status.PASSED)
        if failed and package not in self.red:
            name = "[build failed]" if failed_build else "[package failed]"
            yield Case(package, name, Status.ERRORED, text=self._text(failed_build or package, ""))
        self.red.discard(package)

    def _case(self, package: str, test: str, status: Status, duration: float = 0.0) -> Case:
        case = Case(package, test, status, duration)
        if case.red:
            self.red.add(package)
            case.text = self._text(package, test)
        self.output.pop((package, test), None)
        return case

    def _text(self, package: str, test: str) -> str:
        return clip("".join(line for line in self.output[package, test] if not _FRAMING.match(line)).strip())
