"""The parts of a secret that are left when a runner shortens it, or a program wraps its line."""

import re
from collections.abc import Iterable, Iterator

from testyard_base.escapes import Span

SHORTEST = 8
# A secret such as a database's address has words that any log may hold, so a run of words must be longer.
_SHORTEST_IN_WORDS = 20
_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]++|[A-Z]++|\d{1,5}+)?+(?:[ _./:@=,-]|$))*+")
_MARKUP = re.compile(rb"[\"'<>&\\\r\n]")
_ELLIPSIS = rb"\[?(?:\.\.\.|\xe2\x80\xa6)\]?|\[\d+ chars\]"
_GAP = rb"(%s)|(?:\r?\n|(?:\\r)?\\n|&#10;)[ \t]*|[\[\]]" % _ELLIPSIS
_GAP_AFTER, _GAP_BEFORE = re.compile(_GAP), re.compile(rb"(?:%s)\Z" % _GAP)
_EVERY_CUE_UP_TO = 200  # bytes; a longer value, such as a key file in base64, would slow each scan


class Fragments:
    def __init__(self, values: Iterable[str], encoded: set[bytes]) -> None:
        written = {part for value in values for part in _MARKUP.split(value.encode(errors="surrogateescape"))}
        self._encoded = encoded
        self.cues: dict[bytes, list[tuple[bytes, int]]] = {}
        """Each run of the shortest length, with the values that have it, and where."""
        for value in written | encoded:
            last = len(value) - SHORTEST
            step = 1 if last < _EVERY_CUE_UP_TO else SHORTEST
            for offset in {*range(0, last, step), last} if last >= 0 else ():
                self.cues.setdefault(value[offset : offset + SHORTEST], []).append((value, offset))

    def spans(self, data: bytes, present: Iterable[bytes]) -> list[Span]:
        """`present` has the cues that the data holds."""
        spans: list[Span] = []
        for cue in present:
            for value, offset in self.cues.get(cue, ()):
                for at in _run_starts(data, cue, value, offset):
                    spans += self._around(data, at, value, offset)
        return spans

    def _around(self, data: bytes, at: int, value: bytes, offset: int) -> Iterator[Span]:
        start = at - _alike(value[:offset][::-1], data[max(at - offset, 0) : at][::-1])
        end = at + _alike(value[offset:], data[at : at + len(value) - offset])
        head, tail = value[: offset - (at - start)], value[offset + end - at :]
        before = _GAP_BEFORE.search(data, max(start - 40, 0), start) if head else None
        after = _GAP_AFTER.match(data, end) if tail else None
        ends = []
        if before and (
            size := _longest(data[max(before.start() - SHORTEST, 0) : before.start()], head, at_end=True)
        ):
            ends.append((before.start() - size, before.start()))
        if after and (size := _longest(data[after.end() : after.end() + SHORTEST], tail, at_end=False)):
            ends.append((after.end(), after.end() + size))
        is_cut = ends or (before and before[1]) or (after and after[1])
        is_words = end - start < _SHORTEST_IN_WORDS and _WORDS.fullmatch(data, start, end)
        if is_cut or not is_words or value in self._encoded:
            # Where the first letter completes an escape such as \n, it stays.
            yield start + (data[start - 1 : start] == b"\\" and data[start] in b"bfnrt"), end
            yield from ends


def _run_starts(data: bytes, cue: bytes, value: bytes, offset: int) -> Iterator[int]:
    """The cue's places, but for those in a run that an earlier cue of the value finds."""
    step = 1 if len(value) - SHORTEST < _EVERY_CUE_UP_TO else SHORTEST
    lead = value[max(offset - step, 0) : offset]
    at = data.find(cue)
    while at >= 0:
        if not lead or offset % step or not data.endswith(lead, 0, at):
            yield at
        at = data.find(cue, at + 1)


def _alike(one: bytes, other: bytes) -> int:
    """How many bytes they start with in common."""
    if one == other:
        return len(one)
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _longest(text: bytes, part: bytes, *, at_end: bool) -> int:
    """How much of the part's start ends the text, or how much of its end starts it. One byte is chance."""
    sizes = range(min(len(text), len(part)), 1, -1)
    fits = (n for n in sizes if (text.endswith(part[:n]) if at_end else text.startswith(part[-n:])))
    return next(fits, 0)
