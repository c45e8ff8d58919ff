"""The threads in a dump of a process's stacks, in any language."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from failure_analysis.stacks.frames import deepest, function, own_frames, place
from failure_analysis.stacks.native import blamed, is_runtime, native_frame
from failure_analysis.stacks.tracebacks import Frame

NEAR = 200  # lines from the notice to the first stack
_THREAD = re.compile(
    r"(?:Current t|T)hread (?:0x\w+|\d+) .*[:\"]$|~* ?Stack of |\".*\" .*(?:prio|tid)=|goroutine \d+ .*\]:$"
    r"|[ *] thread #\d+|TID \d+:$"
)
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'\s+File "(?P<path>.+)", line (?P<line>\d{1,9}),? in (?P<name>.+)',  # faulthandler, pytest-timeout
        r"\s+(?P<name>\S+) \((?P<path>\S+\.py):(?P<line>\d{1,9})\)$",  # py-spy
        r"\s+at (?P<name>[^\s(]+)\((?:\S+/)?(?P<path>[^:)]*)(?::(?P<line>\d{1,9}))?\)",  # the JVM
    )
]
_INTERPRETED = (".py", ".java", ".kt", ".scala")
_WAITS_OUTSIDE = re.compile(
    r"(?i)socket|ssl|recv|poll|select|subprocess|waitpid|wait4|connect|net/|accept|[_ ]read$"
)
_IN_CHARGE = re.compile(r'Current thread|MainThread|^"main"|^Thread 1 |^goroutine 1 ')


@dataclass(frozen=True)
class Thread:
    first: int  # indexes of lines
    last: int
    heading: str
    frames: list[Frame]  # innermost first

    @property
    def own(self) -> list[Frame]:
        is_native = not any(frame.path.endswith(_INTERPRETED) for frame in self.frames)
        frames = (is_native and blamed(self.frames)) or self.frames
        return own_frames([frame for frame in frames if not _is_foreign(frame)])

    @property
    def waits_outside(self) -> bool:
        return waits_outside(self.frames)

    def __str__(self) -> str:
        own = self.own
        stuck = deepest(own) or own[0]
        callers = (function(frame) for frame in own[own.index(stuck) :])
        caller = next((name for name in callers if name not in ("", function(stuck))), "")
        return f"stuck {place(stuck._replace(path=stuck.file))}" + f", called from {caller}" * bool(caller)


def waits_outside(stack: Sequence[Frame]) -> bool:
    """Whether it waits for another process, which may be the one at fault."""
    inner = takewhile(_is_foreign, stack)
    return any(_WAITS_OUTSIDE.search(f"{frame.path} {frame.function}") for frame in inner)


def crashed_thread(lines: Sequence[str], index: int) -> Thread | None:
    """The thread that was running, among those dumped just below a notice of a crash."""
    threads = list(read_threads(lines[: index + NEAR], index))
    near = threads and threads[0].first - index <= 5
    return max(threads, key=lambda one: one.heading.startswith("Current")) if near else None


def interest(thread: Thread) -> tuple[bool, bool, int]:
    own = thread.own
    # Go's parallel tests wait for their turn, and a parent waits for its subtests.
    queued = any(frame.function.endswith((").Parallel", "T).Run")) for frame in thread.frames[:1])
    in_test = not queued and any(frame.in_test for frame in own)
    return in_test, bool(_IN_CHARGE.search(thread.heading)), len(own)


def _is_foreign(frame: Frame) -> bool:
    if frame.in_library or not (frame.path or frame.function):
        return True
    return not frame.path.endswith(_INTERPRETED) and is_runtime(frame)


def read_threads(lines: Sequence[str], start: int) -> Iterator[Thread]:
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
        if ours and Thread(first, first, "", list(found.values())).own:
            top = max(ours[0] - 2, first) if step < 0 else first
            yield Thread(
                top, max(found) if step < 0 else ours[-1], lines[first], list(found.values())[::step]
            )


def _frame(line: str, previous: str) -> Frame | None:
    match = next(filter(None, (pattern.match(line) for pattern in _FRAMES)), None)
    if match is None:
        return native_frame(line, previous)
    return Frame(match["path"], int(match["line"] or 0), match["name"])
