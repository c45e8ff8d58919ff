"""Read report files and folders of them, whatever their format."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from failure_analysis.reports.cases import BrokenReport, Case, Counts, NotAReport, UnfinishedReport
from failure_analysis.reports.go import BUILD_FAILED, read_go
from failure_analysis.reports.junit import read_junit
from failure_analysis.reports.namesakes import tell_apart
from failure_analysis.reports.tap import STAMP, read_tap, unstamped
from failure_analysis.stacks.tracebacks import uncoloured
from testyard_base.decoding import decode
from testyard_base.text_files import record_bytes

_HEAD = 1 << 18
_MAX_LINE = 1 << 24
_NOT_ASCII = bytes(range(128, 256))
_NAMING = re.compile(rb'\bok |<testcase |"Action" ?: ?"run"')
_GO = re.compile(r'^[ \t]*\{.{0,200}"Action" ?:', re.MULTILINE)
_STAMPED_TAP = re.compile(rf"^{STAMP.pattern}(K?TAP version \d|1\.\.\d+\r?$)", re.MULTILINE)
_TAP = re.compile(r"^(K?TAP version \d|1\.\.\d+\s*(#|$)|(not )?ok( \d+\b| - |\r?$)|Bail out!)", re.MULTILINE)


@dataclass(frozen=True)
class Problem:
    file: str
    reason: str
    malformed: bool = False  # so its passes were dropped; otherwise it only stops early

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


@dataclass(frozen=True)
class Reports:
    cases: list[Case]
    problems: list[Problem]
    """Reports that are missing, cut short or malformed. A run that has any is not a pass."""
    counts: Counts
    sound: bool = True
    """At least one report can be taken at its word."""


def read_reports(paths: Iterable[Path | str]) -> Reports:
    """Read every report, each once. In a folder, files of other kinds are passed over."""
    cases: list[Case] = []
    problems: list[Problem] = []
    seen: dict[Path, bool] = {}
    for path in map(Path, paths):
        files = [path] if not path.is_dir() else sorted(file for file in path.rglob("*") if file.is_file())
        for file in files:
            if file.resolve() not in seen:
                seen[file.resolve()] = _read_file(file, cases, problems, named=file is path)
        if path.is_dir() and not any(seen[file.resolve()] for file in files):
            problems.append(Problem(str(path), "the folder has no JUnit XML, TAP or `go test -json` report"))
    tell_apart(cases)
    # A run that bailed out after a failure is a true account. One that stops after passes looks green.
    stopped_red = any(case.red for case in cases) and not all(problem.malformed for problem in problems)
    sound = stopped_red or sum(seen.values()) > sum(
        Path(problem.file).resolve() in seen for problem in problems
    )
    return Reports(cases, problems, Counts.of(cases), sound)


def is_report(file: Path) -> bool:
    """Whether reading a folder would take this file for a report, sound or not."""
    return _read_file(file, [], [], named=False)


def _read_file(file: Path, cases: list[Case], problems: list[Problem], *, named: bool) -> bool:
    """Add the file's cases and problem, and say whether it was a report."""
    start = len(cases)
    try:
        cases.extend(_cases(file))
    except UnfinishedReport as error:
        problems.append(Problem(str(file), str(error)))
    except (BrokenReport, OSError, EOFError, zlib.error) as error:
        if isinstance(error, NotAReport) and not named:
            return False
        cases[start:] = [case for case in cases[start:] if case.red]
        problems.append(Problem(str(file), _reason(error), malformed=True))
    return True


def _reason(error: Exception) -> str:
    if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
        return f"truncated or malformed gzip: {error}"
    return f"cannot be read: {error.strerror or error}" if isinstance(error, OSError) else str(error)


def _cases(file: Path) -> Iterator[Case]:
    with file.open("rb") as raw, ExitStack() as opened:
        stream = record_bytes(raw)
        start = stream.read(_HEAD)
        encoding = json.detect_encoding(start)
        head = start.decode(encoding, "replace").replace("\r", "\n")
        name = Path(file.name.removesuffix(".gz"))
        expected = name.suffix.lower() in (".xml", ".tap")

        def as_text() -> IO[str]:
            stream.seek(0)
            codec = _eight_bit_encoding(stream) if encoding == "utf-8" else encoding
            stream.seek(0)
            text = io.TextIOWrapper(stream, codec, "replace")
            opened.callback(text.detach)  # or dropping it would close the stream
            return text

        if stamped := _STAMPED_TAP.search(head) and not _TAP.search(head):
            stamped = not (_GO.search(head) or "<testsuite" in head)
        if not stamped and head.lstrip().startswith("<") and (expected or "<testsuite" in head):
            stream.seek(len(start) - len(start.lstrip()))
            yield from read_junit(stream, as_text)
        elif _GO.search(head) or ("json" in name.name and BUILD_FAILED.search(head)):
            yield from read_go(_lines(as_text()))
        elif stamped:
            yield from read_tap(map(unstamped, _lines(as_text())), name.stem)
        elif _TAP.search(uncoloured(head)):
            yield from read_tap(_lines(as_text()), name.stem)
        else:
            reason = "not JUnit XML, TAP or `go test -json`" if head.strip() else "the file is empty"
            raise (BrokenReport if expected else NotAReport)(reason)


def _lines(text: IO[str]) -> Iterator[str]:
    return iter(partial(text.readline, _MAX_LINE), "")


def _eight_bit_encoding(stream: IO[bytes]) -> str:
    """The lines that name tests decide, since a test's output may hold any bytes."""
    blocks = (block for block in iter(partial(stream.read, _HEAD), b"") if not block.isascii())
    telling = []
    with suppress(OSError, EOFError, zlib.error):  # The reader meets the flaw again, after what is sound.
        block = next(blocks, b"")
        # A block may start or end inside a character.
        telling = [line for line in block.strip(_NOT_ASCII).splitlines() if not line.isascii()]
    naming = [line for line in telling if _NAMING.search(line)]
    return decode(b"\n".join((naming or telling)[:200])).encoding or "utf-8" if telling else "utf-8"
