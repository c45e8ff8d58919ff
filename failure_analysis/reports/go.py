"""The events of `go test -json`. A parent test counts beside its subtests, as it does in Go."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from failure_analysis.reports.cases import BrokenReport, Case, Status, UnfinishedReport, clip, seconds
from failure_analysis.reports.namesakes import by_name, one_test

_ENDS = {"pass": Status.PASSED, "bench": Status.PASSED, "fail": Status.FAILED, "skip": Status.SKIPPED}
_FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- [A-Z]+: |(FAIL|PASS|Benchmark\S*)\s*$|FAIL\t|exit status \d)")
_FATAL = re.compile(r"^(?:panic: |fatal error: |SIG[A-Z]+: |signal: |\*\*\* Test killed)", re.MULTILINE)
_FIGURES = re.compile(r"\d\t\s*[\d.]+ \S+/(?:op|s)\b")
# Before Go 1.24, build errors come as plain lines between the events.
BUILD_FAILED = re.compile(r"^FAIL\s+(\S+) (\[(?:build|setup) failed\])", re.MULTILINE)


def read_go(lines: Iterable[str]) -> Iterator[Case]:
    run = _Run()
    broken = None
    try:
        for number, line in enumerate(lines, 1):
            if not line.lstrip().startswith("{"):
                run.plain(line)
                continue
            try:
                run.event(from_json(line))
            except ValueError, TypeError:
                broken = broken or f"truncated or malformed JSON on line {number}"
        unfinished = sorted(run.running)
        for package in unfinished:
            run.abandon(package, Status.ERRORED)
    finally:
        yield from run.tests()
    if broken:
        raise BrokenReport(broken)
    if unfinished:
        raise UnfinishedReport(f"truncated: it has no result for the package {unfinished[0]}")


class _Run:
    def __init__(self) -> None:
        self.cases: list[Case] = []
        self.rounds: list[int] = []  # for each case, how often its package had ended before
        self.ended: Counter[str] = Counter()
        self.running: dict[str, dict[str, bool]] = {}  # whether each test is paused
        self.latest: dict[str, str] = {}  # the test that each package started last
        self.red: dict[str, str] = {}  # the text of each running package's latest failure
        self.output: dict[tuple[str, str], deque[str]] = defaultdict(lambda: deque(maxlen=5_000))

    def plain(self, line: str) -> None:
        if failed := BUILD_FAILED.match(line):
            self._add(Case(failed[1], failed[2], Status.ERRORED, text=self._text("", "")))
            self.output["", ""].clear()
        else:
            self.output["", ""].append(line)

    def event(self, event: dict[str, Any]) -> None:
        action = event.get("Action")
        package, test = (
            str(event.get("Package") or event.get("ImportPath") or ""),
            str(event.get("Test") or ""),
        )
        if action in ("output", "build-output"):
            self.output[package, test].append(str(event.get("Output") or ""))
        elif action == "start":
            self.running.setdefault(package, {})
        elif action in ("run", "pause", "cont"):
            running = self.running.setdefault(package, {})
            if action == "run":
                self.latest[package] = test
            if action == "run" or test in running:
                running[test] = action == "pause"
        elif action in _ENDS and test:
            self.running.setdefault(package, {}).pop(test, None)
            case = Case(package, test, _ENDS[action], seconds(event.get("Elapsed")))
            if case.red:
                case.text = self._text(package, test)
                self._share_panic(case)
            self._add(case)
        elif action in _ENDS:
            self._end_package(package, _ENDS[action], event.get("FailedBuild"))

    def abandon(self, package: str, status: Status) -> None:
        """End the tests that have no result: benchmarks, and those cut short by a panic or a timeout."""
        tests = self.running.pop(package, {})
        texts = {test: self._text(package, test) for test in tests}
        last_words = self._text(package, "")
        # Go files a panic under whichever test spoke last, but it ends them all.
        said = (last_words, *texts.values(), self.red.get(package, ""))
        fatal = next((text[found.start() :] for text in said if (found := _FATAL.search(text))), "")
        latest = self.latest.get(package, "")
        cut_short = latest in tests and (fatal or not _FIGURES.search(f"{texts[latest]}\n{last_words}"))
        for test, paused in tests.items():
            case = Case(package, test, status)
            if test.startswith("Benchmark") and not (cut_short and f"{latest}/".startswith(f"{test}/")):
                case.status = Status.PASSED  # Benchmarks run one at a time, and report only failure.
            elif case.red and paused:
                case.status, case.message = Status.SKIPPED, "The run ended before this parallel test's turn."
            elif case.red:
                own = texts[test]
                parts = (fatal, own.removesuffix(fatal)) if fatal else (own, last_words)
                case.text = clip("\n".join(parts).strip()) or "The test did not finish."
            self._add(case)
        if fatal:
            self.output[package, ""] = deque([fatal])

    def tests(self) -> list[Case]:
        """One case for each test, however often `-count` or a rerun ran it."""
        if not (groups := by_name(self.cases)):
            return self.cases
        rounds = {id(case): number for case, number in zip(self.cases, self.rounds, strict=True)}
        failed = {_top(case) for case in self.cases if case.red}
        passed = [case for case in self.cases if case.status is Status.PASSED and _top(case) not in failed]
        # gotestsum runs only the failures again, and passes if they do. `-count` forgives nothing.
        only_failures = bool(passed) and not any(rounds[id(case)] for case in passed)
        tests = {case.id: case for case in self.cases}
        for attempts in groups:
            last = [case for case in attempts if rounds[id(case)] == rounds[id(attempts[-1])]]
            forgiven = only_failures and all(case.status is Status.PASSED for case in last)
            tests[attempts[0].id] = one_test(attempts, forgiven=forgiven)
        return list(tests.values())

    def _end_package(self, package: str, status: Status, failed_build: str | None) -> None:
        failed = status is Status.FAILED
        self.abandon(package, Status.ERRORED if failed else Status.PASSED)
        if failed and package not in self.red:
            name = "[build failed]" if failed_build else "[package failed]"
            self._add(Case(package, name, Status.ERRORED, text=self._text(failed_build or package, "")))
        self.red.pop(package, None)
        self.output.pop((package, ""), None)
        self.ended[package] += 1

    def _share_panic(self, parent: Case) -> None:
        """A subtest that panics ends first, and Go then files its panic under the top-level test."""
        if found := _FATAL.search(parent.text):
            for case in reversed(self.cases):
                if not (case.red and case.id.startswith(f"{parent.id}/")):
                    break
                case.text = case.text or parent.text[found.start() :]

    def _add(self, case: Case) -> None:
        self.cases.append(case)
        self.rounds.append(self.ended.get(case.classname, 0))
        self.output.pop((case.classname, case.name), None)
        if case.red:
            self.red[case.classname] = case.text or self.red.get(case.classname, "")

    def _text(self, package: str, test: str) -> str:
        return clip("".join(line for line in self.output[package, test] if not _FRAMING.match(line)).strip())


def _top(case: Case) -> tuple[str, str]:
    return case.classname, case.name.partition("/")[0]
