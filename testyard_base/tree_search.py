"""Search a tree with ripgrep and read files by line range. Both are capped, and say when they are cut."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from testyard_base.errors import BadInput
from testyard_base.ripgrep import Incomplete, ripgrep


@dataclass(frozen=True)
class Caps:
    files: int = 50
    hits_per_file: int = 10
    line_chars: int = 400
    total_chars: int = 20_000
    seconds: float = 30


@dataclass(frozen=True)
class Line:
    path: str
    number: int
    text: str


@dataclass(frozen=True)
class Lines:
    lines: list[Line]
    cuts: list[str]
    """Each reason why there is more than `lines` holds."""

    def render(self, *, paths: bool = True) -> str:
        """The lines as a model sees them."""
        shown = [_shown(line, paths) for line in self.lines] or ["Nothing found."]
        return "\n".join([*shown, *(f"[incomplete: {cut}]" for cut in self.cuts)])


DEFAULT_CAPS = Caps()
_NOTE_CHARS = 300  # kept free for the notes on what was cut
_CUT_BY_RIPGREP = " [... "


def inside(root: Path, path: str) -> Path:
    """Resolve `path` under `root`, refusing one that leaves it, by `..` or by a link."""
    try:
        target = (root / path).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise BadInput(f"{path!r} is not a usable path.") from error
    if not target.is_relative_to(root.resolve()):
        raise BadInput(f"{path} is outside the workspace.")
    return target


def search(
    root: Path,
    pattern: str,
    *,
    path: str = ".",
    globs: Sequence[str] = (),
    ignore_case: bool = False,
    caps: Caps = DEFAULT_CAPS,
) -> Lines:
    """Lines that match a regular expression."""
    target = inside(root, path)
    if not (target.is_dir() or target.is_file()):
        raise BadInput(f"{path} does not exist.")
    if "\0" in pattern:
        raise BadInput(r"Write a NUL in a pattern as \x00.")
    arguments = [
        *("--null", "--line-number", "--with-filename", f"--max-count={caps.hits_per_file + 1}"),
        *("--no-messages", "--max-columns-preview", f"--max-columns={caps.line_chars}"),
        *["--ignore-case"] * ignore_case,
        *(f"--glob={glob}" for glob in (*globs, "!.git")),
        *(f"--regexp={pattern}", "--", os.path.relpath(target, root.resolve())),
    ]
    cuts: list[str] = []
    with closing(ripgrep(root, arguments, caps.seconds)) as rows:
        lines = _within_caps(_hits(rows, cuts), caps, cuts)
    return Lines(sorted(lines, key=lambda line: (line.path, line.number)), list(dict.fromkeys(cuts)))


def _hits(rows: Iterator[bytes], cuts: list[str]) -> Iterator[Line]:
    try:
        for row in rows:
            name, _, rest = row.decode(errors="replace").partition("\0")
            number, _, text = rest.partition(":")
            if number.isdigit():
                yield Line(name.removeprefix("./"), int(number), text.rstrip("\r\n"))
    except Incomplete as error:
        cuts.append(f"{error}; search a smaller folder")


def _within_caps(hits: Iterator[Line], caps: Caps, cuts: list[str]) -> list[Line]:
    lines: list[Line] = []
    counts: dict[str, int] = {}
    room = caps.total_chars - _NOTE_CHARS
    for hit in hits:
        counts[hit.path] = counts.get(hit.path, 0) + 1
        if len(counts) > caps.files:
            cuts.append(f"more than {caps.files} files match; narrow the pattern or the path")
            break
        if counts[hit.path] > caps.hits_per_file:
            cuts.append(f"only the first {caps.hits_per_file} hits of a file are shown")
            continue
        cut_short = hit.text.endswith("]") and _CUT_BY_RIPGREP in hit.text[-40:]
        text = hit.text.rpartition(_CUT_BY_RIPGREP)[0] if cut_short else hit.text
        line = Line(hit.path, hit.number, _shortened(text, caps, cuts, cut_short))
        room -= len(_shown(line, paths=True)) + 1
        if room < 0:
            cuts.append(f"output is limited to {caps.total_chars} characters; narrow the pattern or the path")
            break
        lines.append(line)
    return lines


def read_lines(
    root: Path, path: str, first: int = 1, last: int | None = None, *, caps: Caps = DEFAULT_CAPS
) -> Lines:
    """Lines `first` to `last` (1-based, inclusive), or to the end. Memory does not grow with the file."""
    if first < 1 or (last is not None and last < first):
        raise BadInput(f"Lines {first} to {last} are no range: lines count from 1, first to last.")
    lines: list[Line] = []
    cuts: list[str] = []
    room = caps.total_chars - _NOTE_CHARS
    with regular_file(root, path).open("rb") as file:
        rows = islice(_line_starts(file, caps.line_chars * 4 + 4), first - 1, last)
        for number, row in enumerate(rows, first):
            line = Line(path, number, _shortened(row.decode(errors="replace").rstrip("\r\n"), caps, cuts))
            room -= len(_shown(line, paths=False)) + 1
            if room < 0:
                cuts.append(f"output is limited to {caps.total_chars} characters; read on from line {number}")
                break
            lines.append(line)
    if not lines and not cuts and first > 1:
        raise BadInput(f"{path} ends at line {count_lines(root, path)}.")
    return Lines(lines, list(dict.fromkeys(cuts)))


def count_lines(root: Path, path: str) -> int:
    with regular_file(root, path).open("rb") as file:
        return sum(1 for _ in _line_starts(file, 1 << 16))


def regular_file(root: Path, path: str) -> Path:
    """The file at `path` under `root`. A pipe or a device is refused, as reading it might never end."""
    target = inside(root, path)
    if not target.is_file():
        raise BadInput(f"{path} is not a file." if target.exists() else f"{path} does not exist.")
    return target


def _line_starts(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes of each line."""
    while start := file.readline(size):
        rest = start
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 20)
        yield start


def _shortened(text: str, caps: Caps, cuts: list[str], cut_short: bool = False) -> str:
    if len(text) <= caps.line_chars and not cut_short:
        return text
    cuts.append(f"lines ending in … are cut at {caps.line_chars} characters")
    return text[: caps.line_chars - 1] + "…"


def _shown(line: Line, paths: bool) -> str:
    return f"{line.path}:{line.number}: {line.text}" if paths else f"{line.number}: {line.text}"
