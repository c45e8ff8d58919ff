"""Differences between a test's expected and actual output, as pg_regress and mysql-test write them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import PurePosixPath

from failure_analysis.reports.printed import Output

_HEADER = re.compile(r"^--- \S.*\n\+\+\+ \S.*\n(?=@@ )", re.MULTILINE)
_ALARM = re.compile(r"\b(ERROR|FATAL|PANIC)\b|server closed|connection (to server )?(was )?lost|error:")
_SIGNS = re.compile(r"[-+\s|^]*")  # a table's rules, and the caret under an error


def diffs_by_test(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each file's diff, with the name of its actual output without folder or suffix, which is the test's."""
    name, output = "", Output()
    for line, following in pairwise(chain((each.rstrip("\r\n") for each in lines), [""])):
        if line.startswith("--- ") and following.startswith("+++ "):
            if name:
                yield name, str(output)
            name, output = PurePosixPath(following[4:].partition("\t")[0]).stem, Output()
        if not line.startswith("diff "):
            output.add(line)
    if name:
        yield name, str(output)


def what_differs(text: str) -> str:
    """The line of actual output that best explains the first diff in `text`, or nothing if it holds none."""
    if not (header := _HEADER.search(text)):
        return ""
    changed: dict[str, list[str]] = {"+": [], "-": []}
    statement = ""  # it tells one wrong number from another
    for line in text[header.end() :].split("\n"):
        if line[:1] in changed and not _SIGNS.fullmatch(line):
            changed[line[0]].append(" ".join(line[1:].split()))
        elif line.endswith(";") and not any(changed.values()):
            statement = f" of {line.strip()[:100].removesuffix(';')}"
    expected = set(changed["-"])
    actual = [line for line in changed["+"] if line not in expected] or changed["+"]
    if alarm := next(filter(_ALARM.search, actual), None):
        return alarm
    if actual:
        return f"unexpected output{statement}: {actual[0]}"
    return f"some of the expected output{statement} is missing"
