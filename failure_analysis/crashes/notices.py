"""The lines by which a program, its runtime, a checker or a shell says that it has died."""

import re
from collections.abc import Callable
from typing import NamedTuple

from failure_analysis.crashes.crash import ABORT, ASSERTION, DEADLOCK, OVERFLOW, PANIC
from failure_analysis.stacks.native import function_name, source_path
from failure_analysis.stacks.tracebacks import Frame

# One of these is in every notice. Looking for them is far cheaper than trying the patterns.
_WORDS = (
    "SIG", "ignal", "ssertion ", "ssert fail", "TRAP: ", "ASSERT", "Sanitizer", "egmentation", "SEGFAULT",
    "SegFault", "Aborted", " aborted", "Check failed", "PANIC", "panic", "fatal error: ", "runtime error: ",
    "terminate called", "== Invalid ", "is not true", "Bus error", "Illegal instr", "point exception",
    "overflowed its", "free", "alloc(", "_chunk(", "corrupted ", "smashing", "Guru ", "ILLEGAL", "NUMERICAL",
    "code 13", "status 13", "code: 13", "status: 13",
)  # fmt: skip
_SIGNALS = {"4": "SIGILL", "5": "SIGTRAP", "6": ABORT, "7": "SIGBUS", "8": "SIGFPE", "11": "SIGSEGV"}
_SPELLED = {
    "segmentation fault": "SIGSEGV", "segfault": "SIGSEGV", "bus error": "SIGBUS", "aborted": ABORT,
    "illegal instruction": "SIGILL", "illegal": "SIGILL", "floating point exception": "SIGFPE",
    "numerical": "SIGFPE", "subprocess aborted": ABORT, "child aborted": ABORT,
}  # fmt: skip
_SIGNAL = r"(?P<signal>SIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP))\b"
_NUMBER = r"(?P<signal>[4-8]|11)\b"
_SPELLING = r"(?P<signal>Segmentation fault|Bus error|Aborted|Illegal instruction|Floating point exception)"
_FILE = r"(?<![\w./+-])(?P<path>[\w./+-]+\.(?:c|cc|cpp|cxx|h|hh|hpp|ic|inl|mm?))"
_LINE = r"(?P<line>\d{1,9})"
_AT = f"{_FILE}:{_LINE}"
_PID = re.compile(r"^==(\d+)==|\b(?:PID|pid)[ :=]+(\d+)|^(\d+):[A-Z] |: +(\d+) [A-Z]|\[(\d+)\]")
_QUOTED = re.compile(
    r"^(?:E {3}|>|-(?!-))|^\s*(?:assert|raise|print|echo|if|def|with|return)\b.*[\"']"
    r"|(?i:\bexpect(?:ed)?[ _(:])|^\W*(?:ok|PASS(?:ED)?)\b"
)


class Notice(NamedTuple):
    kind: str
    detail: str
    place: Frame | None
    pid: int


def _signal(match: re.Match[str]) -> str:
    said = match["signal"]
    said = str(int(said) % 128) if said.isdigit() else said  # a shell adds 128
    return _SIGNALS.get(said) or _SPELLED.get(said.lower(), said)


def _said(match: re.Match[str]) -> str:
    kind = match["kind"].removeprefix("attempting ").strip()
    if f"SIG{kind}" in _SIGNALS.values():
        return f"SIG{kind}"
    return kind.removeprefix("heap-").replace("-", " ").capitalize()


# The first that matches decides.
_SHAPES: list[tuple[str | Callable[[re.Match[str]], str], str]] = [
    (DEADLOCK, r"WARNING: ThreadSanitizer: lock-order-inversion|^fatal error: all goroutines are asleep"),
    ("Memory leak", r"ERROR: LeakSanitizer: detected memory leaks"),
    (_said, r"(?:ERROR|WARNING): \w+Sanitizer: (?P<kind>[\w -]+?)(?= on | \(|:| 0x|$)"),
    ("Undefined behaviour", rf"{_AT}:\d+: runtime error: (?P<detail>.*)"),
    (_said, r"^==\d+== (?P<kind>Invalid (?:read|write|free))\b"),
    # glibc, the BSDs and musl
    (ASSERTION, rf"{_AT}: (?:(?P<name>.+?): )?Assertion [`'\u2018](?P<detail>.*)['\u2019] failed"),
    (ASSERTION, rf"Assertion failed: \((?P<detail>.*)\), function (?P<name>.+), file {_FILE}, line {_LINE}"),
    (ASSERTION, rf"Assertion failed: (?P<detail>.*) \({_FILE}: (?P<name>\w+): (?P<line>\d{{1,9}})\)"),
    # Projects' own macros
    (ASSERTION, rf'TRAP: \w+ ?\w*\("(?P<detail>.*)"\)?, File: "{_FILE}", Line: (?P<line>\d{{1,9}})'),
    (ASSERTION, rf"{_AT}\]? (?:\S+ )?Check failed: (?P<detail>.*?)(?: \(\S+ vs\. \S+\).*)?$"),
    (ASSERTION, rf"{_AT} '(?P<detail>.*)' is not true"),
    (ASSERTION, rf"(?i:assert(?:ion)? fail(?:ed|ure))(?: in| at|:)?(?: file)? {_FILE}"
                rf"(?::|,? (?:on |at )?line ){_LINE}:? ?(?P<detail>.*?)(?: thread \d+)?$"),
    (ASSERTION, rf"(?i:assertion) [`'\"]?(?P<detail>.+?)[`'\"]? failed,? (?:at|in) {_AT}"),
    (ASSERTION, rf"{_AT}:? (?:(?P<name>[\w:]+): )?(?:Assertion|ASSERT) (?P<detail>.+?) (?i:failed)"),
    (PANIC, r"\bPANIC: +(?P<detail>.+)|Guru Meditation: (?P<other>.+)"),
    (PANIC, r"^(?:panic|fatal error): (?!test timed out)(?P<detail>.+?)(?: \[recovered.*\])?$"),
    (PANIC, r"^thread '.*' (?:\(\d+\) )?panicked at \S+:$"),
    ("Uncaught exception", r"terminate called after throwing an instance of '(?P<detail>.*)'"),
    (OVERFLOW, r"^thread '.*' (?:\(\d+\) )?has overflowed its stack"),
    (ABORT, r"^(?:\*\*\* )?(?P<detail>(?:free|malloc|realloc|munmap_chunk)\(\): .*"
            r"|corrupted (?:size|double-linked).*|stack smashing detected|double free or corruption.*)"),
    # A debugger, a handler, a parent process, a test runner, a shell
    (_signal, r"(?:\b(?:signal|by|with|[Cc]aught|[Rr]eceived|[Gg]ot):? \(?"
              rf"|signal:? \d+,? \(?|<Signals\.){_SIGNAL}"),
    (_signal, rf"^\W*{_SIGNAL}(?:$| \(| received|: [a-z])"),
    (_signal, r"(?i:crashed|killed|terminat\w+|died|got|caught|received|fatal)(?: by| with| from| on)?"
              rf" [Ss]ignal:? {_NUMBER}"),
    (_signal, rf"(?:^|: +\d+ |(?:Exception|error|[Ss]ignal): |\(){_SPELLING}"
              r"(?:$|\)| +\(core dumped| {2})"),
    (_signal, r"^\W*(?i:exit(?:ed with)? (?:code|status)):? (?P<signal>13[24569])\W*$"),
    (_signal, r"(?:^|\*\*\*Exception: |\()"
              r"(?P<signal>SEGFAULT|SegFault|ILLEGAL|NUMERICAL|(?:Subprocess|Child) aborted)\b"),
]  # fmt: skip
_COMPILED = [(kind, re.compile(pattern)) for kind, pattern in _SHAPES]


def may_hold_notice(text: str) -> bool:
    return any(map(text.__contains__, _WORDS))


def notice(line: str) -> Notice | None:
    if not may_hold_notice(line := line[:1000]):
        return None
    for kind, shape in _COMPILED:
        if (match := shape.search(line)) and not _QUOTED.search(line[: match.start() + 1]):
            parts = match.groupdict()
            place = None
            if path := parts.get("path"):
                place = Frame(source_path(path), int(parts["line"]), function_name(parts.get("name") or ""))
            pid = _PID.search(line)
            return Notice(
                kind if isinstance(kind, str) else kind(match),
                " ".join((parts.get("detail") or parts.get("other") or "").split())[:200],
                place,
                int(next(filter(None, pid.groups()))[:9]) if pid else 0,
            )
    return None
