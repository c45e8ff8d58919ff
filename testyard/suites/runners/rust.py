"""Cargo's own runner, and nextest. Both choose tests by name, in whichever crate they are."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from testyard.suites.runners.runner import Additions, Ask, Named, Runner, words

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case

DOC_TESTS = "doc-tests"  # rustdoc splits a filter at spaces, and each of their names has some
_RUN_ONLY = r" (?:--no-fail-fast|--no-capture|(?:--retries|--test-threads|-j|--status-level)[ =]?\S+)"


class Cargo(Runner):
    program = r"\bcargo(?: \+\S+)? (?:test|t)\b"
    takes_reports = False

    def test_id(self, case: Named) -> str:
        return DOC_TESTS if case.classname.endswith(f"/{DOC_TESTS}") else case.name

    def additions(self, ask: Ask) -> Additions:
        arguments = ["--list"] if ask.listing else ["--exact", *ask.tests] if ask.tests else []
        # Only tests that run one at a time are named before they start.
        return Additions(arguments, {"RUST_TEST_THREADS": "1"} if ask.after_crash else {})

    def call(self, written: str, ask: Ask) -> str:
        whole = re.sub(self.program, r"\g<0> --no-fail-fast", written.replace(" --no-fail-fast", ""))
        call = _with_filters(whole)
        if DOC_TESTS not in ask.tests:
            return call
        documented = re.sub(self.program, r"\g<0> --doc", whole)
        return f"({call}; code=$?; {documented} && exit $code)"

    def listed(self, lines: list[str]) -> list[str]:
        names = [line.removesuffix(": test") for line in lines if line.endswith(": test")]
        tests = [name for name in names if " " not in name]
        return tests + [DOC_TESTS] * (len(tests) < len(names))

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        from failure_analysis.reports.cargo import read_cargo

        return read_cargo(lines)


class Nextest(Runner):
    program = r"\bnextest (?:run|r)\b"

    def test_id(self, case: Named) -> str:
        return case.name

    def additions(self, ask: Ask) -> Additions:
        settings = f"[profile.default]\nfail-fast = false\njunit.path = {json.dumps(ask.report)}\n"
        return Additions(
            ["--exact", *ask.tests] if ask.tests else [],
            {"TESTYARD_NEXTEST": f"testyard:{ask.folder}/nextest.toml"},
            {"nextest.toml": settings.encode() if ask.reporting else b""},
        )

    def call(self, written: str, ask: Ask) -> str:
        if ask.listing:
            return re.sub(self.program, "nextest list --message-format json", re.sub(_RUN_ONLY, "", written))
        return _with_filters(re.sub(self.program, r'\g<0> --tool-config-file "$TESTYARD_NEXTEST"', written))

    def listed(self, lines: list[str]) -> list[str]:
        listings = [json.loads(line) for line in lines if line.startswith('{"rust-build-meta"')]
        return [
            name
            for listing in listings
            for program in listing["rust-suites"].values()
            for name, test in program["testcases"].items()
            if test["filter-match"]["status"] == "matches"
        ]


def _with_filters(call: str) -> str:
    return f'{call} "$@"' if "--" in words(call) else f'{call} -- "$@"'
