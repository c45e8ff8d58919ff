"""Filling the catalogue from a list, for a suite that has not run here or whose tests need describing."""

import re
from dataclasses import dataclass
from pathlib import Path

from failure_analysis.reports.cases import Case, Status
from testyard.core import audit
from testyard.core.actor import Actor, Role
from testyard.core.fields import parse_duration
from testyard.core.store.bulk import chunks
from testyard.core.store.schema import NAME_LENGTH
from testyard.core.yard import Yard
from testyard.selection.selecting import named_suite
from testyard.selection.tables import test_notes
from testyard.suites.runner_ids import runner_id
from testyard.suites.runners.pytest_plugin import dotted
from testyard.triage.catalogue import register
from testyard_base.csv_sheets import TOTAL, Row, read_sheet
from testyard_base.sql import insert_if_new

_ALIASES = {
    **dict.fromkeys(("test", "test id", "name", "test name"), "id"),
    **dict.fromkeys(("duration", "time", "duration (s)"), "seconds"),
    "path": "file",
    "description": "scenario",
    "component": "module",
}


@dataclass(frozen=True)
class ListedTest:
    id: str  # as reports name it, `classname::name`, or pytest's own id
    file: str = ""
    module: str = ""
    scenario: str = ""
    seconds: float = 0

    def __post_init__(self) -> None:
        if not 0 < len(self.id.strip()) <= 2000 or any(mark in self.id for mark in "\n\r\0"):
            raise ValueError("id should be one line of up to 2,000 characters")
        if len(self.module) > NAME_LENGTH or len(self.scenario) > 2000 or len(self.file) > 2000:
            raise ValueError(f"module can have {NAME_LENGTH} characters, and file and scenario 2,000")
        if not 0 <= self.seconds < 1e9:
            raise ValueError("seconds should be a duration")


def read_test_list(path: Path) -> list[ListedTest]:
    sheet = read_sheet(path, ["id"], ["file", "module", "scenario", "seconds"], _ALIASES)
    return sheet.parse(_listed)


def _listed(row: Row) -> ListedTest:
    if TOTAL.fullmatch(row.text("id")) or re.fullmatch(r"\W+", row.text("id")):
        raise ValueError(f"{row.cells['id']!r} is not a test; remove the row")
    written = row.cells["seconds"]
    seconds = parse_duration(written) if written[-1:].isalpha() else row.amount("seconds") if written else 0
    file = row.cells["file"].replace("\\", "/").removeprefix("./")
    return ListedTest(row.text("id"), file, row.cells["module"], row.cells["scenario"], seconds)


def import_tests(yard: Yard, actor: Actor, tests: list[ListedTest], suite: str | None = None) -> int:
    """Adds tests to a suite's catalogue or updates them, and returns how many. It removes none."""
    found = named_suite(yard, suite, actor, Role.MAINTAINER)
    pattern = found.id_pattern
    cases = [_case(test, pattern) for test in tests]
    listed = {case.id: test for case, test in zip(cases, tests, strict=True)}

    def asked_as(case: Case) -> str:
        written = listed[case.id].id
        return runner_id(pattern, case) if written == case.id and case.classname else written

    ids = register(yard.store.write, found.project, found.name, cases, asked_as, current=True)
    notes = [
        {"test_id": ids[name], "module": test.module, "scenario": test.scenario}
        for name, test in listed.items()
        if test.module or test.scenario
    ]
    for some in chunks(notes):
        with yard.store.write() as conn:
            conn.execute(
                test_notes.delete().where(test_notes.c.test_id.in_([note["test_id"] for note in some]))
            )
            conn.execute(insert_if_new(test_notes), some)
    with yard.store.write() as conn:
        audit.record(
            conn, actor, "catalogue.imported", f"suite:{found.name}", found.project, tests=len(listed)
        )
    return len(listed)


def _case(test: ListedTest, pattern: str) -> Case:
    """The test as a report would have it, so that its later results join it."""
    address, bracket, parameters = test.id.partition("[")
    classname, _, name = address.replace("#", "::").rpartition("::")
    if pattern == "pytest":
        classname = dotted(classname)
    status = Status.PASSED if test.seconds else Status.SKIPPED  # which leaves a measured duration alone
    return Case(classname, name + bracket + parameters, status, test.seconds, test.file or None)
