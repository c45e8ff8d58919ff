"""`go test`, which chooses top-level tests by name, in whichever package they are."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from testyard.suites.runners.runner import Additions, Ask, Named, Runner

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case


class Go(Runner):
    program = r"\bgo test\b"

    def test_id(self, case: Named) -> str:
        return case.name.partition("/")[0]

    def spelled(self, test: str) -> str:
        return test.rpartition("::")[2].partition("/")[0]

    def additions(self, ask: Ask) -> Additions:
        pattern = "|".join(re.escape(self.spelled(test)) for test in ask.tests)
        return Additions(["-json", *["-run", f"^({pattern})$"] * bool(pattern)])

    def call(self, written: str, ask: Ask) -> str:
        if ask.listing:  # which ignores -run
            return re.sub(r"-run\b", "-list", written) if " -run" in written else f"{written} -list ."
        # Without a count, Go repeats an earlier pass from its cache.
        return re.sub(self.program, r"\g<0> -count=1", written) + ' "$@"'

    def listed(self, lines: list[str]) -> list[str]:
        found = (re.search(r'(?:^|"Output":")((?:Test|Example|Fuzz)\w*)(?:$|\\n")', line) for line in lines)
        return [each[1] for each in found if each]

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        from failure_analysis.reports.go import read_go

        return read_go(lines)

    def died_in(self, case: Case) -> bool:
        unfinished = case.status == "errored" and not case.name.startswith("[")
        return unfinished or bool(re.search(r"^(panic|fatal error): ", case.text, re.MULTILINE))
