"""The crash or hang in a failed test's text, and the note by which one from elsewhere is added to that text.

The note is stored with the test's result, so whoever reads that result later finds the same crash.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from failure_analysis.crashes.crash import DEATH, HANG, Crash, CrashReport
from failure_analysis.crashes.notices import may_hold_notice
from failure_analysis.crashes.reading import find_crashes, is_same, joined
from failure_analysis.crashes.timeouts import find_timeouts, may_hold_timeout
from failure_analysis.reports.cases import Case
from failure_analysis.stacks.native import native_frame
from failure_analysis.stacks.tracebacks import Frame, uncoloured

_OWN = "testyard: this test ended in: "
VICTIM = "testyard: this test met a process that had died of: "
_NOTE = re.compile(rf"^(?:{_OWN}|{VICTIM})([^:\n]+)(?:: (.*))?((?:\n.+)*)\Z", re.MULTILINE)
_RUNNING = "during: "
_UNFINISHED = re.compile(r"\[ RUN +\] (\S+)(?:\n(?!\[ +(?:RUN|OK|FAILED|SKIPPED) +\]).*)*+\Z")
_NEVER_FINISHED = "The test started and never finished."
_FRAMES, _VICTIMS = 30, 1000


def crash_of(case: Case) -> Crash | None:
    crash = crash_in(f"{case.message}\n{case.text}")
    return crash and (crash if crash.test else replace(crash, test=name_of_test(case)))


def name_of_test(case: Case) -> str:
    return case.name if case.classname in ("", case.name) else case.id


def crash_in(text: str) -> Crash | None:
    if "testyard: this test " in text and (note := _NOTE.search(text)):
        return _noted(note)
    if may_hold_notice(text) or may_hold_timeout(text) or "[ RUN " in text or _NEVER_FINISHED in text:
        return _printed(text)
    return None


def is_victim(text: str) -> bool:
    """Whether the test failed only because something else had crashed."""
    return f"\n{VICTIM}" in text


def with_crash(case: Case, crash: Crash, *, victim: bool = False) -> Case:
    heading = (VICTIM if victim else _OWN) + ": ".join(filter(None, (crash.kind, crash.detail)))
    running = [_RUNNING + crash.test] if crash.test else []
    return replace(case, text="\n".join([case.text, "", heading, *running, *crash.notes, *_backtrace(crash)]))


def report_of(crash: Crash, victims: Iterable[str] = ()) -> CrashReport:
    site = crash.site or Frame("", 0)
    stack = enumerate(crash.stack[:_FRAMES])
    blamed = (at for at, frame in stack if (frame.function, frame.line) == (site.function, site.line))
    return CrashReport(
        title=crash.title,
        kind=crash.kind,
        function=site.function,
        file=site.path,
        line=site.line,
        backtrace=_backtrace(crash),
        blamed=next(blamed, None) if crash.site else None,
        notes=list(crash.notes),
        victims=list(dict.fromkeys(victims))[:_VICTIMS],
    )


def _backtrace(crash: Crash) -> list[str]:
    """The stack as gdb prints one."""
    return [_line(number, frame) for number, frame in enumerate(crash.stack[:_FRAMES])]


def _line(number: int, frame: Frame) -> str:
    place = f" at {frame.path}:{frame.line}" if frame.line else f" from {frame.path}" * bool(frame.path)
    return f"#{number:<2} {frame.function or '??'} (){place}"


def _noted(note: re.Match[str]) -> Crash:
    lines = note[3].split("\n")[1:]
    test = lines.pop(0).removeprefix(_RUNNING) if lines and lines[0].startswith(_RUNNING) else ""
    stack = tuple(frame for line in lines if line.startswith("#") and (frame := native_frame(line)))
    return Crash(note[1], note[2] or "", stack, tuple(line for line in lines if line[0] != "#"), test)


@lru_cache(maxsize=1024)
def _printed(text: str) -> Crash | None:
    lines = uncoloured(text).split("\n")
    crashes, hangs = find_crashes(lines), find_timeouts(lines)
    crashes = [crash for crash in crashes if crash.identity] or crashes
    if hangs and not (crashes and crashes[0].identity and crashes[0].first < hangs[0].first):
        # A harness aborts a stuck program to learn where it was.
        hang = max(hangs, key=lambda each: (bool(each.stack), bool(each.test)))
        return replace(hang, kind=HANG, stack=crashes[0].stack) if crashes and not hang.stack else hang
    if crashes:
        crash = crashes[0]
        for other in crashes[1:]:
            crash = joined(crash, other) if is_same(crash, other) else crash
        return crash
    if _NEVER_FINISHED in text:
        return Crash(DEATH)
    unfinished = _UNFINISHED.match(text, max(text.rfind("[ RUN "), 0))
    return Crash(DEATH, test=unfinished[1]) if unfinished else None
