"""A crash or a hang, and what makes two of them the same."""

import re
from dataclasses import dataclass
from functools import cached_property

from failure_analysis.stacks.frames import own_frames
from failure_analysis.stacks.native import blamed
from failure_analysis.stacks.tracebacks import Frame

ASSERTION, PANIC, ABORT, OVERFLOW = "Assertion failed", "Panic", "SIGABRT", "Stack overflow"
DEATH = "Crash"  # by an unknown signal
HANG, SPIN, DEADLOCK = "Hang", "Endless loop", "Deadlock"

_FRAMES = 2  # that tell one crash from another
_DETAIL = 120  # characters
_HEADER = re.compile(r"\.(?:h|hh|hpp|hxx|inl|tcc)$")
_TEST_BODY = re.compile(r"::TestBody$|^(?:run_)?test_|^Test[A-Z]|\.Test[A-Z]|(?:^|::)tests?::")


@dataclass(frozen=True)
class Crash:
    kind: str  # such as "SIGSEGV", "Use after free" or "Deadlock"
    detail: str = ""  # such as the condition that an assertion found false
    stack: tuple[Frame, ...] = ()  # innermost first, from the fault
    notes: tuple[str, ...] = ()  # sentences, such as which thread waits for which
    test: str = ""  # that the output says was running
    pid: int = 0
    command: str = ""
    log: str = ""
    first: int = 0  # indexes of the lines that report it
    last: int = 0

    @property
    def is_hang(self) -> bool:
        return self.kind in (HANG, SPIN, DEADLOCK)

    @cached_property
    def frames(self) -> list[Frame]:
        """The project's own, from the one that is most likely at fault outwards."""
        frames = blamed(self.stack)
        return own_frames(frames) or frames

    @property
    def site(self) -> Frame | None:
        return self.frames[0] if self.frames else None

    @property
    def in_test_code(self) -> bool:
        return bool(self.site and is_test_frame(self.site))

    @property
    def is_check(self) -> bool:
        """A test's own assertion failed, which in C ends the program."""
        return self.kind == ASSERTION and self.in_test_code

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """Empty if too little is known to tell it from another. Line numbers move, so they have no part."""
        site = self.site
        if self.kind == ASSERTION and self.detail and site:
            return self.kind, self.detail, site.file
        if self.is_hang:
            return (HANG, self.test, name_of(site) or site.file) if site else ()
        if not site:
            return (self.kind, re.sub(r"0x\w+|\d+", "0", self.detail)) if self.kind == PANIC else ()
        # An inline helper says little, and the test that led there is no part of the fault.
        inline = next((at for at, frame in enumerate(self.frames) if not _HEADER.search(frame.path)), 0)
        callers = self.frames[1 : min(inline, 3) + _FRAMES]
        product = callers[: next((at for at, frame in enumerate(callers) if is_test_frame(frame)), None)]
        return self.kind, *(name_of(frame) or frame.file for frame in (site, *product))

    @property
    def where(self) -> str:
        """Such as "in rename_key, db.c:113"."""
        if not (site := self.site):
            return f"in {self.test}" if self.test else ""
        line = f"{site.file}:{site.line}" if site.line else ""
        return f"in {', '.join(filter(None, (name_of(site), line)))}" if site.function else f"at {line}"

    @property
    def title(self) -> str:
        """What happened and where. A detail is given whole or not at all."""
        what = f"{self.kind} {self.where}".strip()
        if self.is_hang and self.site and self.test:
            what = f"{what}, during {self.test}"
        joint = " " if self.detail.startswith("while ") else ": "
        return f"{what}{joint}{self.detail}" if 0 < len(self.detail) <= _DETAIL else what


@dataclass(frozen=True)
class CrashReport:
    """A crash as it is stored and shown."""

    title: str
    kind: str
    function: str
    file: str
    line: int
    backtrace: list[str]  # innermost first
    blamed: int | None  # the frame that the title names, counted from 0
    notes: list[str]
    victims: list[str]  # the tests that only met the dead process


def name_of(frame: Frame) -> str:
    """A function with its class, but without namespaces and packages."""
    return "::".join(frame.function.rpartition("/")[2].split("::")[-2:])


def is_test_frame(frame: Frame) -> bool:
    return frame.in_test or bool(_TEST_BODY.search(frame.function))
