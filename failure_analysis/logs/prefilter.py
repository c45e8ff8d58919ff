"""Cut a log of any size down to the lines worth ranking, in one pass and bounded memory.

A small log is kept whole. Of a large one there remain its end, and the passages around its gravest and
rarest complaints.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from failure_analysis.logs import signatures
from failure_analysis.logs.lines import split
from failure_analysis.logs.signatures import GRAVE, Sign
from testyard_base.pattern_scanner import Scanner
from testyard_base.text_files import blocks, count_newlines

WHOLE_BYTES, WHOLE_LINES = 5 << 20, 40_000
_END_LINES = 600
_PASSAGES, _PASSAGES_PER_BLOCK = 60, 5
_BEFORE, _AFTER = 1500, 3000  # bytes of a passage
_LINE_REACH = 300
_CROWD = 120  # complaints in a block, past which reading each costs too much
_MOST_KINDS = 300_000
_VARYING = b"0123456789abcdefABCDEF"

# The first pattern is the loud one.
_COMPLAINTS = (
    rb"FAIL|FATAL|PANIC|CRITICAL|Traceback \(|rror:|fatal:|not ok |##\[error|exited with [1-9]",
    rb"(?i)error|fail|fatal|exception|panic|abort|cannot|could not|unable to|denied|corrupt|not found",
)


@dataclass(frozen=True)
class Sifted:
    lines: dict[int, bytes]  # by number
    whole: bool
    kinds: frozenset[int]  # of every complaint met, kept or not
    leads: frozenset[int] = frozenset()  # the kinds that stand out from the whole of a large log


@dataclass(frozen=True, slots=True)
class _Block:
    number: int
    data: bytes
    before: bytes
    after: bytes

    def passage(self, offset: int) -> tuple[int, bytes]:
        """The whole lines around an offset, after the number of the first. A very long line is cut."""
        lead = (self.before + self.data[max(offset - _BEFORE, 0) : offset])[-_BEFORE:]
        rest = (self.data[offset : offset + _AFTER] + self.after)[:_AFTER]
        lead = lead.partition(b"\n")[2] if b"\n" in lead else lead[-_LINE_REACH // 3 :]
        number = self.number + count_newlines(memoryview(self.data)[:offset]) - lead.count(b"\n")
        return number, lead + rest[: rest.rfind(b"\n") + 1 or None]

    def line(self, offset: int) -> bytes:
        lead = self.data[max(offset - _LINE_REACH, 0) : offset].rpartition(b"\n")[2]
        return lead + self.data[offset : offset + _LINE_REACH].partition(b"\n")[0]


def kind(line: bytes) -> int:
    """Equal for lines that differ only in numbers and ids."""
    return hash(line.translate(None, _VARYING))


def sift(path: Path, usual: frozenset[int] = frozenset()) -> Sifted:
    """Complaints of a `usual` kind are passed over."""
    source, start, size = blocks(path), [], 0
    for number, data in source:
        start.append((number, data))
        size += len(data)
        if size > WHOLE_BYTES or number + count_newlines(data) > WHOLE_LINES:
            break
    else:
        lines = _numbered(reversed(start))
        return Sifted(lines, True, frozenset(map(kind, lines.values())))
    sieve = _Sieve(usual)
    end: list[tuple[int, bytes]] = []
    for block in _with_margins(chain(start, source)):
        sieve.feed(block)
        end = [(block.number, block.data), *end[:1]]
    lines = dict(sorted(_numbered(end).items())[-_END_LINES:]) | _numbered(sieve.passages())
    return Sifted(lines, False, frozenset(sieve.counts), sieve.leads())


def around(path: Path, terms: Sequence[bytes]) -> dict[int, bytes]:
    """The passages at the first and the last few mentions of each term."""
    scanner = Scanner([b"".join(b"\\x%02x" % byte for byte in term) for term in terms])
    found: list[list[tuple[int, bytes]]] = [[] for _ in terms]
    for block in _with_margins(blocks(path)):
        for which, _ in scanner.scan(block.data):
            found[which].append(block.passage(block.data.rfind(terms[which])))
            del found[which][2:-2]
    return _numbered(chain.from_iterable(found))


def _numbered(passages: Iterable[tuple[int, bytes]]) -> dict[int, bytes]:
    """Where passages overlap, the later one wins."""
    return {number: raw for first, data in passages for number, raw in enumerate(split(data), first)}


def _with_margins(source: Iterator[tuple[int, bytes]]) -> Iterator[_Block]:
    before = b""
    number, data = next(source, (1, b""))
    for next_number, following in chain(source, [(0, b"")]):
        yield _Block(number, data, before, following[:_AFTER])
        before, number, data = data[-_BEFORE:], next_number, following


@cache
def _complaints() -> Scanner:
    return Scanner(_COMPLAINTS, once=False)


def _gravity(line: bytes) -> int:
    shown = signatures.signs(line)
    if GRAVE.intersection(shown):
        return 6
    volume = max((2 - pattern for pattern, _ in _complaints().scan(line, 8)), default=0)
    return volume + 2 * any(sign is not Sign.LOCAL_SERVICE for sign in shown)


class _Sieve:
    def __init__(self, usual: frozenset[int]) -> None:
        self.counts: Counter[int] = Counter()
        self._usual = usual
        self._kept: list[tuple[int, int, tuple[int, bytes]]] = []  # gravity, kind, passage
        self._crowds_in_a_row = 0
        self._crowded_for = 0  # blocks for which complaints are too many to read one by one
        self._swamped_for = 0  # blocks for which they all differ too, so that only signatures stand out
        self._seen = np.zeros(1 << 16, bool)

    def feed(self, block: _Block) -> None:
        news = []
        for offset in self._suspects(block.data):
            line = block.line(offset)
            its_kind = kind(line)
            self.counts[its_kind] += 1
            if self.counts[its_kind] == 1 and its_kind not in self._usual:
                news.append((_gravity(line), -offset, its_kind))
        taken: list[int] = []
        for gravity, back, its_kind in sorted(news, reverse=True):
            if len(taken) < _PASSAGES_PER_BLOCK and not any(0 <= -back - at < _AFTER // 2 for at in taken):
                taken.append(-back)
                self._kept.append((gravity, its_kind, block.passage(-back)))
        if len(self._kept) > 20 * _PASSAGES:
            self._keep_best(10 * _PASSAGES)
        if len(self.counts) > _MOST_KINDS:
            self.counts = Counter({its_kind: self.counts[its_kind] for _, its_kind, _ in self._kept})

    def passages(self) -> list[tuple[int, bytes]]:
        self._keep_best(_PASSAGES)
        return [passage for _, _, passage in self._kept]

    def leads(self) -> frozenset[int]:
        """The gravest complaints that were made only once, if they are few."""
        single = [(gravity, its_kind) for gravity, its_kind, _ in self._kept if self.counts[its_kind] == 1]
        top = max((gravity for gravity, _ in single), default=0)
        kinds = frozenset(its_kind for gravity, its_kind in single if gravity == top)
        return kinds if top > 0 and len(kinds) <= 3 else frozenset()

    def _keep_best(self, count: int) -> None:
        self._kept.sort(key=lambda kept: (kept[0] - math.log2(self.counts[kept[1]]), kept[2][0]))
        del self._kept[:-count]

    def _suspects(self, data: bytes) -> list[int]:
        """An offset in each line that may be a complaint of a new kind."""
        offsets: list[int]
        if self._swamped_for:
            self._swamped_for -= 1
            offsets, sure = [], False
        elif self._crowded_for:
            self._crowded_for -= 1
            offsets, sure = self._strangers(data)
        else:
            offsets, sure = [end - 1 for _, end in _complaints().scan(data, _CROWD)], False
            self._crowds_in_a_row = self._crowds_in_a_row + 1 if len(offsets) == _CROWD else 0
            if self._crowds_in_a_row:
                self._crowded_for = 2 ** min(self._crowds_in_a_row - 1, 6) - 1
                offsets += self._strangers(data)[0]
        if not sure:
            offsets += [end - 1 for _, end in signatures.scanner().scan(data)]
        if len(offsets) < 2:
            return offsets
        return list({data.rfind(b"\n", max(at - 2000, 0), at) + 1 or at: at for at in offsets}.values())

    def _strangers(self, data: bytes) -> tuple[list[int], bool]:
        """In a flood of complaints: those not seen before, and whether that is surely all of them.

        Lines are told apart by two sums of their letters g to z, which no number or id changes.
        """
        codes = np.frombuffer(data, np.uint8)
        starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
        letters = codes | 32
        letters -= ord("g") - 1
        letters *= (letters <= 20).view(np.uint8)
        letters *= 37
        prints = np.add.reduceat(letters, starts, dtype=np.uint8).astype(np.uint16) << 8
        prints |= np.bitwise_xor.reduceat(np.square(letters, out=letters), starts)
        fresh = np.flatnonzero(~self._seen[prints])
        known = int(np.count_nonzero(self._seen))
        if known > 2000:  # a full table would take every stranger for an old friend
            self._seen[:] = False
        if not len(fresh):
            return [], known < 100 and len(starts) > 100
        self._seen[prints] = True
        firsts = np.sort(fresh[np.unique(prints[fresh], return_index=True)[1]])
        if len(firsts) > _CROWD:
            first_few = [end - 1 for _, end in _complaints().scan(data, _CROWD // 8)]
            solid = len(first_few) == _CROWD // 8 and first_few[-1] < starts[_CROWD // 6]
            self._swamped_for = 32 if solid and len(firsts) > max(len(starts) / 3, 500) else 0
            return first_few, False
        return [int(at) for at in starts[firsts] if _complains(data, at)], False


def _complains(data: bytes, start: int) -> bool:
    return bool(_complaints().scan(data[start : start + _LINE_REACH].partition(b"\n")[0], 1))
