"""pg_regress, called by itself or by an extension's `make installcheck`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from testyard.suites.runners.runner import Additions, Ask, Named, Runner, named, words

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case

# Up to PostgreSQL 15 it prints `test NAME ... ok`, and from 16 on, TAP.
_OLD = r"^(?:test |     )(?P<name>\S+) +\.\.\. "
_NEW = r"ok +\d+ +[-+] (?P<name>\S+)"
_TIME = r".*?(?:(?P<ms>\d+) ms)?$"
_FLAGS = {"--debug", "--no-locale", "--use-existing"}  # every other option takes a value
_SETUP = "test_setup"  # makes the tables that PostgreSQL's own tests share


class PgRegress(Runner):
    program = named(r"pg_(?:isolation_)?regress|make(?= .*check)")
    always_runs = _SETUP
    takes_reports = False
    diffs = ("**/regression.diffs",)
    printed = {
        "pass": [rf"{_OLD}ok{_TIME}", rf"^{_NEW}{_TIME}"],
        "skip": [rf"{_OLD}failed \(ignored\)"],
        "fail": [rf"{_OLD}FAILED{_TIME}", rf"^not {_NEW}{_TIME}"],
    }

    def test_id(self, case: Named) -> str:
        return case.name

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        # What it prints between results is no test's output: the diffs are.
        for case in super().read(lines):
            yield replace(case, classname="regress", text="")

    def additions(self, ask: Ask) -> Additions:
        return Additions(
            [test for test in ask.tests if test != _SETUP], {"TESTYARD_CHOSEN": " ".join(ask.tests)}
        )

    def call(self, written: str, ask: Ask) -> str:
        if not (ask.tests or ask.listing):
            return written
        if not (program := re.search(named(r"pg_(?:isolation_)?regress"), written)):
            rule = "--eval='testyard-list: ; @echo test: $(REGRESS)' -o check -o installcheck testyard-list"
            return f"{written} {rule}" if ask.listing else f'{written} REGRESS="$TESTYARD_CHOSEN"'
        options, schedules, tests = _parts(words(written[program.end() :]))
        listing = f"(cat {' '.join(schedules)} </dev/null; echo; echo test: {' '.join(tests)})"
        if ask.listing:
            return listing
        setup = f"$( {listing} | grep ^test: | grep -ow {_SETUP})"
        return " ".join([written[: program.end()], *options, setup, '"$@"'])

    def listed(self, lines: list[str]) -> list[str]:
        return [test for line in lines if line.startswith("test:") for test in line.split()[1:]]


def _parts(arguments: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The options to keep, the schedule files, and the tests that are named outright."""
    options, schedules, tests = [], [], []
    for before, word in pairwise(["", *arguments]):
        is_value = before[:1] in ("-", ">") and "=" not in before and before not in _FLAGS
        if before == "--schedule" or word.startswith("--schedule="):
            schedules.append(word.removeprefix("--schedule="))
        elif not (is_value or re.match(r"-|\d?[<>]", word)):
            tests.append(word)
        elif word != "--schedule":
            options.append(word)
    return options, schedules, tests
