"""What `cargo test` prints. Its machine-readable formats need a nightly compiler."""

import re
from collections.abc import Iterable, Iterator

from failure_analysis.reports.cases import Case, Status, UnfinishedReport
from failure_analysis.reports.printed import UNFINISHED, Output
from failure_analysis.stacks.tracebacks import uncoloured

DOC_TESTS = "doc-tests"
_PROGRAM = re.compile(r" +Running (?:unittests )?(\S+) \((?:.*/)?(\w+)-\w+\)$| +Doc-tests (\S+)$")
_TEST = re.compile(r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\.(?: (.*))?$")
_RESULT = re.compile(r"(ok|FAILED|ignored)(?:$|[, ])")
_SECTION = re.compile(r"---- (.+) stdout ----$")
_STATUSES = {"ok": Status.PASSED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}


def read_cargo(lines: Iterable[str]) -> Iterator[Case]:
    """Raises `UnfinishedReport` if a program died among parallel tests, where none is known to be running."""
    programs = [_Program("", None)]
    for raw in lines:
        line = uncoloured(raw).rstrip()
        if heading := _PROGRAM.match(line):
            file, program, documented = heading.groups()
            suffix = "/main" if file and file.endswith("src/main.rs") else ""
            programs.append(_Program(f"{documented}/{DOC_TESTS}" if documented else program + suffix, file))
        else:
            programs[-1].read(line)
    for program in programs:
        yield from program.cases()
    if dead := [each.name for each in programs if each.unfinished and not each.running]:
        raise UnfinishedReport(f"{dead[0]} stopped before its tests had finished")


class _Program:
    def __init__(self, name: str, file: str | None) -> None:
        self.name, self.file = name, file
        self.tests: dict[str, tuple[Case, Output]] = {}
        self.running: Case | None = None
        self.output: Output | None = None
        self.unfinished = False

    def read(self, line: str) -> None:
        if re.fullmatch(r"running \d+ tests?", line):
            self.unfinished = True
        elif line.startswith("test result: "):
            self.unfinished, self.output = False, None
        elif line == "failures:":
            self.output = None
        elif section := _SECTION.match(line):
            self.output = self.tests[section[1]][1] if section[1] in self.tests else None
        elif test := _TEST.match(line):
            # A doc test's line moves with every edit, so it is no part of the name.
            name = re.sub(r" \(line \d+\)$", "", test[1])
            self.running, self.output = self.tests[test[1]] = (
                Case(self.name, name, Status.ERRORED, file=self.file),
                Output(),
            )
            self._result_or_output(test[2] or "")
        else:
            self._result_or_output(line)

    def _result_or_output(self, line: str) -> None:
        if self.running and (result := _RESULT.match(line)):
            self.running.status = _STATUSES[result[1]]
            self.running = self.output = None
        elif self.output:
            self.output.add(line)

    def cases(self) -> Iterator[Case]:
        for case, output in self.tests.values():
            if case is self.running:
                output.add(UNFINISHED)
            case.text = str(output) if case.red else ""
            yield case
