"""What a page read while it was drawn, kept in order to tell when the page is no longer true."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import cast

from testyard_base.errors import YardError

REST = 20
"""A read rests for this many times as long as it took, so that an open tab costs the server little."""
MINUTE = 60


@dataclass
class _Read:
    ask: Callable[[], object]
    answer: object = None
    due: float = 0

    def make(self) -> object:
        began = time.monotonic()
        try:
            answer = self.answer = self.ask()
        except YardError as refusal:
            self.answer = str(refusal)
            raise
        finally:
            self.due = began + REST * (time.monotonic() - began)
        return answer

    def differs(self) -> bool:
        shown = self.answer
        try:
            return self.make() != shown
        except YardError:
            return self.answer != shown


@dataclass
class Reads:
    made: list[_Read] = field(default_factory=list)
    at: float = field(default_factory=time.monotonic)
    changed: bool = False
    every: float = 0
    looked_at: float = field(default_factory=time.monotonic)

    @contextmanager
    def kept(self) -> Iterator[None]:
        with _drawing.set(self):
            yield

    def look_again(self, now: float) -> bool:
        """Repeats the reads that are due, and says whether any has had another answer."""
        if not self.changed and now >= self.looked_at + self.every:
            self.looked_at = now
            self.changed = any(read.due <= now and read.differs() for read in self.made)
        return self.changed

    def aged(self, now: float) -> bool:
        """Pages say how long ago things happened, to the minute."""
        return now - self.at > MINUTE


_drawing: ContextVar[Reads | None] = ContextVar("drawing", default=None)


def noted[Answer](ask: Callable[[], Answer]) -> Answer:
    """Actions run before their page is drawn, so none is ever noted and repeated."""
    if (reads := _drawing.get()) is None:
        return ask()
    reads.made.append(read := _Read(ask))
    return cast(Answer, read.make())
