"""Whose code an error points at: a test's or the product's."""

import re
from collections.abc import Sequence
from itertools import takewhile

_REACH = 60
_SOURCE = re.compile(
    r'File "([^"]+)", line \d'
    r"|(?<![\w./\\@+-])([\w./\\@+-]+\.(?:py|[cm]?[jt]sx?|java|kt|scala|go|rs|rb|php|cs|c|cc|cpp|h"
    r"|hpp))[:(]\[?\d"
)
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|node_modules|node:|/usr/(?:lib|include)|lib/python|<frozen|/rustc/"
    r"|\.cargo/|/gems/"
    r"|at (?:java|jdk|sun|org\.junit)\."
)
# A folder named "tests" counts only near the file: a whole checkout may lie below one.
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec)/(?:(?!src/)[^/]+/){0,2}[^/]+$|src/test/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py)$|(?:[_.](?:test|spec)|Tests?)\.\w+$"
)
_TRACE_BELOW = re.compile(r"\s*(?:at |--> |from |# \./)|\S+\.py:\d+: \w+$")
_SETUP = re.compile(
    r"at setup of|failed on setup|in setUp|conftest\.py|@pytest\.fixture|\.setUp\(|before(?:Each|All)"
)


def in_test_code(lines: Sequence[str], index: int) -> tuple[bool | None, bool]:
    """Whether the innermost frame outside libraries, if any, is a test's, and whether it is set-up."""
    after = lines[index + 1 : index + _REACH]
    before = lines[max(index - _REACH, 0) : index][::-1]
    if any(_TRACE_BELOW.match(line) for line in after[:3]):
        trace = [line for line in after if _TRACE_BELOW.match(line)]
    else:
        trace = list(takewhile(lambda line: "Traceback (most" not in line, before))
        trace = [line for line in trace if re.match(r'.{0,30}File "|\S+\.py:\d+: ', line)]
    for line in (lines[index], *trace):
        if (source := _SOURCE.search(line)) and not _LIBRARY.search(line):
            path = (source[1] or source[2]).replace("\\", "/")
            return bool(_TEST_PATH.search(path)), any(map(_SETUP.search, (line, lines[index], *before[:25])))
    return None, False
