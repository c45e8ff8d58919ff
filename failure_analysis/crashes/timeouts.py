"""The hangs that a test harness reports, when a test passes its own time limit."""

import re
from collections.abc import Sequence

from failure_analysis.crashes.crash import HANG, Crash
from failure_analysis.stacks.frames import heading_at
from failure_analysis.stacks.threads import NEAR, interest, read_threads

_NOTICE = re.compile(
    r"^[\W\d]*(?:TIMEOUT\b(?![ =]*\d|=)|(?i:timeout|timed out)\W*$|(?i:(?:panic: )?test timed out))"
    r"|Test +#\d+: (?P<test>\S+) \W*\*\*\*Timeout"
)
_GO = re.compile(r"panic: test (timed out after \w+)")
_RUNNING = re.compile(r"(?i:in progress|still running|running tests?)[):]+\s+(\S.*?)(?: \(\d\w*\))?$", re.M)


def may_hold_timeout(text: str) -> bool:
    return "TIMEOUT" in text or "imeout" in text or "imed out" in text


def find_timeouts(lines: Sequence[str]) -> list[Crash]:
    """Each has the test that was stuck and its stack, as far as the output gives them."""
    hangs = []
    notices = [
        (at, m) for at, line in enumerate(lines) if may_hold_timeout(line) and (m := _NOTICE.search(line))
    ]
    for at, notice in notices[:50]:
        below = "\n".join(lines[at + 1 : at + 4])
        running = _RUNNING.search(below)
        last = at + 1 + below.count("\n", 0, running.end()) if running else at
        test = notice["test"] or (running[1] if running else heading_at(lines, at))
        go = _GO.match(lines[at])  # which prints every goroutine, however many there are
        thread = max(read_threads(lines if go else lines[: at + NEAR], at), key=interest, default=None)
        stack = tuple(thread.frames) if thread else ()
        hangs.append(Crash(HANG, go[1] if go else "", stack=stack, test=test[:200], first=at, last=last))
    return hangs
