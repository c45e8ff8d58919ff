"""Read a slice of a log. Lines are counted from 1."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

from failure_analysis.logs.lines import Line, clean, split
from testyard_base.errors import BadInput
from testyard_base.text_files import blocks


def head(path: Path, count: int) -> list[Line]:
    return read_range(path, 1, count) if count > 0 else []


def tail(path: Path, count: int) -> list[Line]:
    kept: deque[tuple[int, bytes]] = deque()
    for number, block in blocks(path):
        if kept and number == kept[-1][0] and b"\n" not in block:
            continue  # the middle of a very long line
        kept.append((number, block))
        while len(kept) > 1 and kept[1][0] < number - count:
            kept.popleft()
    if not kept:
        return []
    last = _last_number(*kept[-1])
    return list(_lines(kept, last - count + 1, last))


def read_range(path: Path, first: int, last: int) -> list[Line]:
    """Lines `first` to `last`, or as many of them as the log has."""
    if not 1 <= first <= last:
        raise BadInput(f"{path.name}: {first}-{last} is not a range of lines; they are counted from 1")
    return list(_lines(blocks(path), first, last))


def count_lines(path: Path) -> int:
    return sum(_last_number(*block) for block in deque(blocks(path), maxlen=1))


def _last_number(number: int, block: bytes) -> int:
    return number + block.count(b"\n", 0, -1)


def _lines(source: Iterable[tuple[int, bytes]], first: int, last: int) -> Iterator[Line]:
    for (start, block), (following, _) in pairwise(chain(source, [(last, b"")])):
        if start > last:
            return
        if following < first:
            continue
        for number, raw in enumerate(split(block), start):
            if first <= number <= last:
                yield Line(number, clean(raw))
                first = number + 1
