"""Makes any pytest command list its tests, run only the requested ones, and report as it goes.

This file is copied to test machines and loaded by whichever Python the suite uses, so it stands alone.
"""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Any


def dotted(node_id: str) -> str:
    """`tests/test_a.py::TestB::test_c[1]` as a JUnit report spells it: `tests.test_a.TestB.test_c[1]`."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    return ".".join([re.sub(r"^\./|\.py$|/$", "", path).replace("/", "."), *names]) + bracket + parameters


def scopes(test_id: str) -> set[str]:
    """The id, and every id that would select it: its function, class, file and folders."""
    address = test_id.partition("[")[0]
    return {test_id, address, *(address[: cut.start()] for cut in re.finditer(r"::|[./#]", address))}


def pytest_configure(config: Any) -> None:
    if os.environ.get("TESTYARD_LISTING"):
        config.option.collectonly = True
    elif folder := os.environ.pop("TESTYARD_REPORTS", None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        config.option.xmlpath = config.option.xmlpath or f"{folder}/pytest-{os.getpid()}.xml"
        config.pluginmanager.register(Journal(Path(folder)))


class Journal:
    """Notes each test as it runs, because a pytest that crashes writes no report."""

    def __init__(self, reports: Path) -> None:
        self.reports = reports
        self.outcomes: dict[str, str] = {}
        self.file = (reports.parent / "journal").open("a", buffering=1, encoding="utf-8", errors="replace")

    def note(self, event: str, node_id: str) -> None:
        address, bracket, parameters = node_id.partition("[")
        scope, _, name = address.rpartition("::")
        self.file.write(f"testyard {event}\t{dotted(scope)}\t{name}{bracket}{parameters}\n")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.file.write(f"{report.longreprtext}\n")
        if self.outcomes.get(report.nodeid) != "failed" and not report.passed:
            self.outcomes[report.nodeid] = report.outcome
        if report.when not in ("setup", "call"):
            self.note(self.outcomes.pop(report.nodeid, "passed"), report.nodeid)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.note("started", nodeid)

    def pytest_unconfigure(self, config: Any) -> None:
        self.file.close()
        report = Path(config.invocation_params.dir, config.option.xmlpath)
        if report.exists() and report.parent != self.reports:  # the command names its own
            shutil.copy(report, self.reports / f"pytest-{os.getpid()}.xml")


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    # Taken out of the environment so that a pytest which the tests themselves start is left alone.
    if not os.environ.pop("TESTYARD_SELECT", None):
        return
    lines = Path(os.environ["TESTYARD_TESTS"]).read_text(encoding="utf-8").split("\n")
    wanted = {dotted(line) for line in lines if line}
    dropped = [item for item in items if wanted.isdisjoint(scopes(dotted(item.nodeid)))]
    config.hook.pytest_deselected(items=dropped)
    gone = set(map(id, dropped))
    items[:] = [item for item in items if id(item) not in gone]


def pytest_collection_finish(session: Any) -> None:
    if listing := os.environ.get("TESTYARD_LISTING"):
        with Path(listing).open("a", encoding="utf-8") as file:
            file.writelines(item.nodeid + "\n" for item in session.items)
