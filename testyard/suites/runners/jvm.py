"""Maven and Gradle, which run whole classes. Neither can list its tests, so their sources are searched."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from testyard.suites.runners.runner import Additions, Ask, Named, Runner, beside, named

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case

# Too many is safe here, since a class without tests only has no result.
_SOURCES = (
    r"""find . -path '*/src/test/*' -type f \( -name '*Test*' -o -name '*Spec.*' -o -name '*Suite.*' """
    r"""-o -exec grep -qE '@[A-Za-z.]*Test|@Suite|extends' {} \; \) -print"""
)
_CLASS = re.compile(r"/src/test/(?:java|kotlin|groovy|scala)/(.+)\.(?:java|kt|groovy|scala)$")


class _Classes(Runner):
    lists_exactly = False

    def test_id(self, case: Named) -> str:
        return case.classname.partition("$")[0]

    def call(self, written: str, ask: Ask) -> str:
        return _SOURCES if ask.listing else super().call(written, ask)

    def spelled(self, test: str) -> str:
        return re.split(r"::|[#$]", test)[0]

    def listed(self, lines: list[str]) -> list[str]:
        return sorted({found[1].replace("/", ".") for found in map(_CLASS.search, lines) if found})


class Maven(_Classes):
    program = named("mvnw?")
    reports = ("**/surefire-reports/TEST-*.xml", "**/failsafe-reports/TEST-*.xml")
    printed = {
        "start": [r"^(?:\[INFO\] )?Running (?P<classname>(?:[\w$]+\.)*(?P<name>[\w$]+))$"],
        "pass": [r"Tests run: .* in (?P<classname>(?:[\w$]+\.)*(?P<name>[\w$]+))$"],
    }

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        """Surefire says only which class it is running."""
        return (replace(case, name="[class failed]") for case in super().read(lines) if case.red)

    def additions(self, ask: Ask) -> Additions:
        added = Additions(["--batch-mode", "--fail-at-end"])
        if ask.tests:
            chosen = ",".join(f"{name},{name}$*" for name in dict.fromkeys(map(self.spelled, ask.tests)))
            added.arguments += [f"-Dtest={chosen}", "-Dsurefire.failIfNoSpecifiedTests=false"]
            added.arguments += ["-DfailIfNoTests=false"]
        return added

    def listed(self, lines: list[str]) -> list[str]:
        """Surefire would run any class that it is asked for, so the list keeps to its default names."""
        usual = re.compile(r"(?:^|\.)Test\w*$|(?:Tests?|TestCase|Spec)$")
        return list(filter(usual.search, super().listed(lines)))


class Gradle(_Classes):
    program = named("gradlew?")
    reports = ("**/test-results/**/TEST-*.xml",)

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        """Gradle ends the test that its process died in as skipped, and then gives up."""
        from failure_analysis.reports.cases import Case, Status, UnfinishedReport
        from failure_analysis.reports.printed import UNFINISHED

        alone, last = False, None
        for line in lines:
            alone |= line == "testyard: each class runs alone"
            last = re.match(r"testyard: ([A-Z]+) (\S+) (.+)", line) or last
            if died := re.search(r"Process 'Gradle Test Executor \d+' finished with non-zero .*", line):
                if not (alone and last and last[1] == "SKIPPED"):
                    raise UnfinishedReport(died[0])
                yield Case(last[2], last[3], Status.ERRORED, text=f"{died[0]}\n{UNFINISHED}")
                return

    def additions(self, ask: Ask) -> Additions:
        classes = "".join(f"{self.spelled(test)}\n" for test in ask.tests).encode()
        return Additions(
            [
                "--continue",
                "--no-daemon",
                "--console=plain",
                "--init-script",
                f"{ask.folder}/testyard.gradle",
            ],
            {"TESTYARD_CLASSES": f"{ask.folder}/classes", "TESTYARD_ALONE": "1" * ask.after_crash},
            {**beside("testyard.gradle"), "classes": classes},
        )
