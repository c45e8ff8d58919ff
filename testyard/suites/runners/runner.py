"""What Testyard must know of a test runner."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case

_WORD = r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()]*\)|`[^`]*`|[<>]&|[^\s;&|()'"\\`])++"""
_GAP = r"(?:[ \t]|\\\n)+"
_KEYWORDS = rf"(?:(?:do|then|else|if|while|until|\{{|!){_GAP})*"
_CALL = re.compile(rf"#[^\n]*|{_KEYWORDS}(?P<call>{_WORD}(?:{_GAP}(?!#){_WORD})*)", re.DOTALL)
_WRAPPERS = r"exec|env|nice|time|timeout \S+|valgrind|xvfb-run|npx|yarn|pnpm|cargo|-\S+"
_BEFORE_PROGRAM = rf"(?:(?:\w+=(?:{_WORD})?|{_WRAPPERS}){_GAP})*(?:\S*/)?"
_NO_CALL = re.compile(r"(done|fi|esac|\}|for|case|exit|cd|export)(\s|$)")


class Named(Protocol):
    @property
    def classname(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str | None: ...


@dataclass(frozen=True)
class Ask:
    """What one run of the command is for."""

    folder: str
    """A folder on the machine for this run's files. Reports go into `reports` within it."""
    env: Mapping[str, str]
    """The suite's own variables."""
    tests: Sequence[str] = ()
    """None of them means the whole suite."""
    listing: bool = False
    reporting: bool = True
    """False if the suite names reports that its command already writes."""
    after_crash: bool = False

    @property
    def report(self) -> str:
        return f"{self.folder}/reports/report.xml"


@dataclass
class Additions:
    """What is added to the suite's command. Arguments reach it as data, through `"$@"`."""

    arguments: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes | Path] = field(default_factory=dict)


class Runner:
    program = ""
    """Matches the start of a call to the runner. In a command with no such call, the last one is taken."""
    reports: tuple[str, ...] = ()
    """Where it leaves reports, if not in the run's own folder."""
    printed: Mapping[str, Sequence[str]] = {}
    journal = ""
    """A file in the run's folder that is read in place of the command's output."""
    diffs: tuple[str, ...] = ()
    always_runs: str | None = None
    """A test that prepares for the others, and so runs unasked."""
    takes_reports = True
    """The suite may name reports of its own, because they call tests what `test_id` expects."""
    runs_files = False
    """It takes a file's path as an id."""
    lists_in_output = True
    """Otherwise a script of ours writes the ids to $TESTYARD_LISTING."""
    lists_exactly = True
    """Every id in its listing gets a result."""

    def test_id(self, case: Named) -> str:
        """What to ask the runner for, to have this test run."""
        raise NotImplementedError

    def additions(self, ask: Ask) -> Additions:
        raise NotImplementedError

    def call(self, written: str, ask: Ask) -> str:
        """The runner's call as it is run, given the suite's own."""
        return f'{written} "$@"'

    def listed(self, lines: list[str]) -> list[str]:
        """The ids in a listing."""
        return [line.strip() for line in lines if line.strip()]

    def spelled(self, test: str) -> str:
        """One spelling for all those that name the same test."""
        return test

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        """The results in the command's output. They fill in what the reports lack."""
        from failure_analysis.reports.printed import read_printed

        return read_printed(lines, self.printed) if self.printed else iter(())

    def died_in(self, case: Case) -> bool:
        """Whether the case took its program with it, so that later tests may not have run."""
        from failure_analysis.reports.printed import UNFINISHED

        return case.text.endswith(UNFINISHED)

    def command(self, written: str, ask: Ask) -> str:
        if '"$@"' in written:
            return written
        calls = [
            each for each in _CALL.finditer(written) if each["call"] and not _NO_CALL.match(each["call"])
        ]
        own = [each for each in calls if re.match(f"{_BEFORE_PROGRAM}(?:{self.program})", each["call"])]
        for each in reversed(own or calls[-1:]):
            start, end = each.span("call")
            written = written[:start] + self.call(each["call"], ask) + written[end:]
        return written


def named(program: str) -> str:
    """A pattern for a program's name as a whole word, with any folder."""
    return rf"(?<![\w.=-])(?:{program})(?=\s|$)"


def words(call: str) -> list[str]:
    """The words of a shell command, as they are written."""
    return re.findall(_WORD, call.replace("\\\n", " "))


def beside(*names: str) -> dict[str, bytes | Path]:
    """Files of this package, to be copied to the machine."""
    return {name: Path(__file__).with_name(name).read_bytes() for name in names}
