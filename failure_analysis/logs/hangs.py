"""Where a hung process is stuck, from the stacks dumped at its time limit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from failure_analysis.logs.layout import Page
from failure_analysis.logs.signatures import Sign
from failure_analysis.stacks.frames import deepest, function, own_frames, place
from failure_analysis.stacks.tracebacks import Frame

_NEAR = 200  # lines from the notice to the first stack
_THREAD = re.compile(
    r"(?:Current t|T)hread (?:0x\w+|\d+) .*[:\"]$|~* ?Stack of |\".*\" .*(?:prio|tid)=|goroutine \d+ .*\]:$"
)
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'\s+File "(?P<path>.+)", line (?P<line>\d{1,9}),? in (?P<name>.+)',  # faulthandler, pytest-timeout
        r"\s+(?P<name>\S+) \((?P<path>\S+\.py):(?P<line>\d{1,9})\)$",  # py-spy
        r"#\d+ +(?:0x\w+ in )?(?P<name>.+?) \(.*?"  # gdb, pstack
        r"(?: at (?P<path>\S+):(?P<line>\d{1,9})| from (?P<lib>\S+))?$",
        r"\s+at (?P<name>[^\s(]+)\((?:\S+/)?(?P<path>[^:)]*)(?::(?P<line>\d{1,9}))?\)",  # the JVM
        r"\s+(?P<path>\S+\.go):(?P<line>\d{1,9})",
    )
]
_RUNTIME = re.compile(r"sysdeps/|nptl/|csu/|libc[.-]|libpthread|libstdc|/go[\d.]*/src/|_testmain\.go")
_WAITS_OUTSIDE = re.compile(r"(?i)socket|ssl|recv|poll|select|subprocess|waitpid|wait4|connect|net/")
_IN_CHARGE = re.compile(r'Current thread|MainThread|^"main"|^Thread 1 |^goroutine 1 ')


@dataclass(frozen=True)
class Thread:
    first: int  # indexes of lines
    last: int
    heading: str
    frames: list[Frame]  # innermost first

    @property
    def own(self) -> list[Frame]:
        return own_frames([frame for frame in self.frames if not _is_foreign(frame)])

    @property
    def waits_outside(self) -> bool:
        """Whether it waits for another process, which may be the one at fault."""
        inner = takewhile(_is_foreign, self.frames)
        return any(_WAITS_OUTSIDE.search(f"{frame.path} {frame.function}") for frame in inner)

    def __str__(self) -> str:
        own = self.own
        stuck = deepest(own) or own[0]
        callers = (function(frame) for frame in own[own.index(stuck) :])
        caller = next((name for name in callers if name not in ("", function(stuck))), "")
        return f"stuck {place(stuck._replace(path=stuck.file))}" + f", called from {caller}" * bool(caller)


def find_hang(page: Page) -> Thread | None:
    """Of the threads that run the project's code: one in a test, else the main one, else the deepest."""
    notices = [at for at, shown in enumerate(page.signs) if Sign.TIMEOUT in shown or Sign.DEADLOCK in shown]
    for notice, end in reversed(list(pairwise([*notices[-20:], page.size]))):
        threads = list(_threads(page.texts[:end], notice))
        if threads and threads[0].first - notice <= _NEAR and not _crashed(page, notice, threads[0].first):
            return max(threads, key=_interest)
    return None


def crashed_thread(lines: Sequence[str], index: int) -> Thread | None:
    """The thread that was running, among those dumped just below a notice of a crash."""
    threads = list(_threads(lines[: index + _NEAR], index))
    near = threads and threads[0].first - index <= 5
    return max(threads, key=lambda one: one.heading.startswith("Current")) if near else None


def _crashed(page: Page, notice: int, dump: int) -> bool:
    """An abort is no crash here: it is how a hung process is made to print its stacks."""
    between = (at for at in range(notice + 1, dump) if Sign.CRASH in page.signs[at])
    return any(not re.search("SIGABRT|Aborted", page.texts[at]) for at in between)


def _interest(thread: Thread) -> tuple[bool, bool, int]:
    own = thread.own
    return any(frame.in_test for frame in own), bool(_IN_CHARGE.search(thread.heading)), len(own)


def _is_foreign(frame: Frame) -> bool:
    return frame.in_library or bool(_RUNTIME.search(frame.path)) or not frame.path


def _threads(lines: Sequence[str], start: int) -> Iterator[Thread]:
    # pstack gives a lone thread no heading.
    starts = [
        at
        for at in range(start + 1, len(lines))
        if _THREAD.match(lines[at]) or (lines[at].startswith("#0  ") and not _THREAD.match(lines[at - 1]))
    ]
    for first, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        found: dict[int, Frame] = {}
        for at in range(first, end):
            if at - next(reversed(found), first) > 4 or lines[at].startswith("created by "):
                break
            if frame := _frame(lines[at], lines[at - 1]):
                found[at] = frame
        step = -1 if "Stack of " in lines[first] else 1
        ours = [at for at, frame in found.items() if not _is_foreign(frame)]
        if ours:
            top = max(ours[0] - 2, first) if step < 0 else first
            yield Thread(
                top, max(found) if step < 0 else ours[-1], lines[first], list(found.values())[::step]
            )


def _frame(line: str, previous: str) -> Frame | None:
    match = next(filter(None, (pattern.match(line) for pattern in _FRAMES)), None)
    if match is None:
        return None
    parts = match.groupdict()
    name = parts.get("name") or previous.rpartition("(")[0]  # Go names the function on the line before
    return Frame(parts["path"] or parts.get("lib") or "", int(parts["line"] or 0), name)
