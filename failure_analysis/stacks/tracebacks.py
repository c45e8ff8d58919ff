"""Pick the errors and their stack frames out of a failure's text."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from testyard_base.paths_of_tests import is_test_code

_WIDTH = 400
_COLOUR = re.compile(r"(?:\x1b|#x1B|\ufffd)\[[0-9;]*[A-Za-z]")
_KIND = re.compile(
    r"(?:[\w$]+\.)*+([A-Z][\w$]*(?=: |:$)|\w*(?:Error|Exception|Failure)\b|panic(?=:))(?: \[\w+\])?:?\s*(.*)"
)
_CHAIN = re.compile(r"\n(The above exception was the direct cause|During handling of the above exception).*")
_PYTEST = re.compile(r"\n(?:>(.*)|E   (.*)|    +(?:async )?def (\w+)|([^\s:]+):(\d+):(?: in (.+)\n(.*))?)")
_PYTHON = re.compile(
    r'^ +File "(.+)", line (\d+), in (.+)(?:\n {4,}(.+))?(?:\n {4,}.*)*\n?(\S.*)?', re.MULTILINE
)
_GOOGLETEST = re.compile(r"^(\S+):(\d{1,9}): Failure((?:\n(?!\[|\S+:\d+: Failure).+){1,12})", re.MULTILINE)
_REPORTED = re.compile(r"(\S+\.(?:cc|cpp|cxx|h|hpp)):(\d{1,9})((?:\n.+){1,12})")
_PLACE = re.compile(r"(?<![\w./\\@:-])((?:node:|\w+://)?[\w./\\@-]++)(?::| line |:line )(\d+)")
_SOURCE_FILE = re.compile(
    r"^node:|\.(py|java|kt|scala|groovy|[cm]?[jt]sx?|go|rs|c|cc|cpp|cxx|h|hpp|cs|fs|rb|php|p[lm]|t|sh|bats|swift"
    r"|mm?|exs?|erl|dart|lua|sql|test)$"
)
_CALLER = re.compile(r"(?:at|\u276f|#\d+ \S+ in) (?:async |new )?([^\s(]+)[ (]|([\w.<>$]+) \(")
_FRAME_LINE = re.compile(r"(at|\u276f|#\d+|from) |\S+( \(\S+\)| \+0x\w+)?$|Error Trace:")
_HEADLINE = re.compile(
    r"^(?:panic|fatal error): |^Error:\s{2,}|\bSanitizer: |^[\w.$]*(?:Error|Exception)\b(?! Trace:)"
)
_TROUBLE = re.compile(r"error|fail|expect|assert|\bwant|\bgot\b|panic|cannot|undefined|mismatch|fatal", re.I)
_NO_NEWS = re.compile(
    r"(test |build |assertion |collection )?(fail(ed|ure)?|error)\W*$|thread '.*panicked at \S+$"
    r"|\S+:\d+(: Failure)?$"
    r"|exited with error code|\W*$|\W*(test suite failed to run|running \d+ tests?)|# \S+( \[\S+\])?$",
    re.IGNORECASE,
)
_LEGEND = re.compile(r"[-+] (actual|expected|received) +[-+] (actual|expected|\d)", re.IGNORECASE)
_TEARDOWN = re.compile(
    r"tear_?down|clean_?up|after_?(each|all)|__exit__|finalizer|^Suppressed:", re.IGNORECASE
)
_LIBRARY = re.compile(
    r"(site|dist)-packages|/lib/python\d|^<|node_modules|^node:|^internal/"
    r"|(^|/src/)(runtime|testing|reflect)/\w+\.go$"
    r"|/pkg/mod/|/rustc/|\.cargo/|/gems/|vendor/|^/usr/(?!src/)|^src/lib(std|core)/"
    r"|^(java|javax|jdk|sun|scala|kotlin|junit|System|NUnit|Xunit)\."
    r"|^org\.(junit|testng|hamcrest|assertj|opentest4j|mockito|gradle|scalatest|apache\.maven)\."
)
_GO_LIBRARY = re.compile(  # by function, since Go may be installed anywhere
    r"(runtime|internal|bufio|bytes|container|context|crypto|database|encoding|fmt|io|maps|math|net|os|regexp"
    r"|slices|sort|strconv|strings|sync|text|time)[./]"
)


class Frame(NamedTuple):
    path: str
    line: int
    function: str = ""
    source: str = ""

    @property
    def in_library(self) -> bool:
        return _in_library(self.path, self.function)

    @property
    def in_test(self) -> bool:
        return is_test_code(self.path)

    @property
    def file(self) -> str:
        return self.path.replace("\\", "/").rpartition("/")[2]


@dataclass(slots=True)
class Error:
    kind: str = ""
    message: str = ""
    frames: list[Frame] = field(default_factory=list)  # innermost first
    detail: list[str] = field(default_factory=list)  # the lines that go on from the message
    source: str = ""  # the listing of the test, where the runner prints one

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.kind, self.message)))


@lru_cache(maxsize=8192)
def _in_library(path: str, function: str) -> bool:
    if path.endswith(".go") and _GO_LIBRARY.match(function):
        return True
    return bool(_LIBRARY.search(path) or ("." in function and _LIBRARY.search(function.rpartition("/")[2])))


def uncoloured(text: str) -> str:
    """XML cannot hold an escape character, so runners spell it out or replace it."""
    coloured = "\x1b" in text or "#x1B" in text or "\ufffd" in text
    return (_COLOUR.sub("", text) if coloured else text).replace("\r", "")


def read_errors(message: str, text: str) -> list[Error]:
    """The failure's errors: the primary one, then those that wrap it or were being handled."""
    message, text = uncoloured(message), uncoloured(text)
    if "\nE   " in text or text.startswith("E   "):
        return _python_chain(text, pytest=True)
    if "Traceback (most recent call last)" in text or text.startswith('File "'):
        return _python_chain(text, pytest=False)
    if text.endswith("DocTestFailure"):
        return [_other("", text[text.rfind("\nExpected") + 1 :])]
    if check := googletest_check(text):
        return [check]
    outer, *causes = text.split("\nCaused by: ")
    return [*(_other("", root) for root in causes[-1:]), _other(message, outer)]


def _python_chain(text: str, *, pytest: bool) -> list[Error]:
    first, *rest = _CHAIN.split(text)
    read = _pytest if pytest else _traceback
    errors = [read(first)]
    for link, part in zip(rest[::2], rest[1::2], strict=True):
        error = read(part)
        if link.startswith("The above"):
            error.source, errors[0].source = "", error.source
            errors[0].frames += error.frames
            errors.append(error)
        elif error.message.startswith("Regex pattern did not match"):
            errors[0].source = error.source  # pytest.raises met the wrong error, and that is the news.
        elif not any(_TEARDOWN.search(f"{frame.function} {frame.source}") for frame in error.frames[:3]):
            errors.insert(0, error)  # The earlier one was caught, and its handler is what broke.
    return errors


def _pytest(text: str) -> Error:
    frames, said = [], []
    function = source = ""
    for marked, error, defined, path, line, caller, call in _PYTEST.findall("\n" + text):
        if path:
            frames.append(Frame(path, int(line[:9]), caller or function, (call or source).strip()))
            function = source = ""
        elif marked:
            source = marked
        elif defined:
            function = function or defined
        elif error:
            said.append(error.strip()[:_WIDTH])
    # A syntax error quotes the source before it names itself.
    start = (
        next((i for i, line in enumerate(said) if _KIND.match(line)), 0)
        if said and said[0].startswith("File ")
        else 0
    )
    error = _error(said[start:], frames[::-1])
    error.source = text[: max(text.find("\nE   "), 0)].partition("\n_ _ _")[0][-3000:]
    return error


def _traceback(text: str) -> Error:
    frames, end = [], 0
    for match in _PYTHON.finditer(text):
        frames.append(Frame(match[1], int(match[2][:9]), match[3], match[4] or ""))
        if match[5]:
            end = match.start(5)
            break
    if not end:
        return _other("", text)
    return _error([line.strip()[:_WIDTH] for line in text[end:].split("\n", 8)[:8]], frames[::-1])


def googletest_check(text: str) -> Error | None:
    """The first check that failed, as googletest prints it or writes it in a report."""
    if not (check := _GOOGLETEST.search(text) if ": Failure\n" in text else _REPORTED.match(text)):
        return None
    first, *rest = [line.strip()[:_WIDTH] for line in check[3].split("\n")[1:]] or [""]
    terms = [line for line in rest if not line.startswith("Which is: ")]
    if first.startswith("Expected equality") and len(terms) > 1:
        first = f"Expected {terms[0]} == {terms[1]}"
    elif first.startswith("Value of: "):
        first = f"{first} ({', '.join(rest[:2])})"
    return Error("", first, [Frame(check[1], int(check[2]))], rest)


def _other(message: str, text: str) -> Error:
    """The JVM, JavaScript, Go, Rust and the rest print the message first and the innermost frame next."""
    lines = [line.strip()[:_WIDTH] for line in text.split("\n", 400)[:400]]
    lines = lines[: next((i for i, line in enumerate(lines) if i and _is_teardown_note(line)), None)]
    said = [line.strip()[:_WIDTH] for line in message.split("\n", 12)[:12]]
    said = [line for line in said if not _NO_NEWS.match(line)]
    if not said or (lines[0].endswith(said[0]) and len(said) == 1 and _KIND.match(lines[0])):
        start = _primary_line(lines)
        said = [line for line in lines[start : start + 12] if line] or [message[:_WIDTH]]
        if said[0].startswith("panic") or _frame(said[0], ""):  # What was logged before has places too.
            lines = lines[start:]
    stack = next(
        (i for i, line in enumerate(said) if i and _frame(line, "") and _FRAME_LINE.match(line)), None
    )
    frames = map(_frame, lines, ["", *lines], strict=False)
    return _error(said[:stack], [frame for frame in frames if frame])


def _is_teardown_note(line: str) -> bool:
    return bool(_TEARDOWN.search(line)) and not _FRAME_LINE.match(line)


def _primary_line(lines: list[str]) -> int:
    telling = [i for i, line in enumerate(lines) if not _NO_NEWS.match(line)]
    after_panic = (i for i in telling if i and "panicked at" in lines[i - 1])
    headlines = (i for i in telling if _HEADLINE.search(lines[i]))
    troubles = (i for i in telling if _TROUBLE.search(lines[i]) and not lines[i].startswith("at "))
    return next((i for found in (after_panic, headlines, troubles, telling) for i in found), 0)


@lru_cache(maxsize=16384)
def _frame(line: str, previous: str) -> Frame | None:
    place = next((match for match in _PLACE.finditer(line) if _SOURCE_FILE.search(match[1])), None)
    if place is None:
        return None
    caller = _CALLER.match(line)
    function = caller[1] or caller[2] if caller else ""
    if " +0x" in line or previous.endswith("(...)"):  # Go names the function on the line before.
        function = previous.rpartition("(")[0]
    return Frame(place[1], int(place[2][:9]), function)


def _error(said: list[str], frames: list[Frame]) -> Error:
    first, *detail = said or [""]
    detail = detail[: next((i for i, line in enumerate(detail) if _is_teardown_note(line)), 12)]
    if (place := _PLACE.match(first)) and _SOURCE_FILE.search(place[1]):
        first = first[place.end() :].lstrip("0123456789:- ") or first
    match = _KIND.match(first)
    kind, message = (match[1], match[2]) if match else ("", first)
    if not message or message.endswith(":") or message.startswith("expect(") or message == "assertion failed":
        message = " ".join([message, *filter(None, _differences(detail)[:3])]).strip()[:_WIDTH]
    return Error(kind, " ".join(message.split()), frames[:60], detail)


def _differences(detail: list[str]) -> list[str]:
    """Of a diff under a legend, as Node and Jest print one, only the lines that differ."""
    if not any(map(_LEGEND.match, detail)):
        return detail
    return [line for line in detail if line.startswith(("+ ", "- ")) and not _LEGEND.match(line)]
