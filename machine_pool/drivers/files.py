"""Copying files from a machine."""

import hashlib
import os
import posixpath
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryFile

from machine_pool.drivers.link import Link

OUTSIDE = "_root"
"""Where files from outside the working folder land, under their full path."""

# File systems take 255 bytes in a name, and S3 takes 1,024 in a whole key.
LONGEST_NAME, LONGEST_PATH = 240, 600

_CLOSED = "is in a folder that cannot be read"
_PROBLEMS = {"f": "", "l": "is a broken link", "p": "is a pipe, not a file"}
_COMPLAINT = re.compile(rb"find: '(.+)': (.+)")
_HARMLESS = re.compile(rb"find: File system loop detected|.*: No such file or directory$")


@dataclass(frozen=True)
class RemoteFile:
    path: str
    """Relative if it is in the working folder, else absolute."""
    size: int
    mtime: float
    """By the machine's clock, like a job's start."""
    problem: str = ""
    """Why it cannot be copied, in words that follow its name."""

    @property
    def label(self) -> str:
        """The path as one line of text that any database can hold."""
        text = os.fsencode(self.path).decode(errors="backslashreplace")
        return re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\x{ord(found[0]):02x}", text)

    @property
    def name(self) -> str:
        """A relative path that any archive can hold, and that no other file gets."""
        prefix = OUTSIDE if self.path.startswith("/") else ""
        parts = (prefix + self.label).split("/")
        parts = [part if len(part.encode()) <= LONGEST_NAME else part[-50:] for part in parts]
        name = "/".join(parts)
        if len(name.encode()) > LONGEST_PATH:
            name = parts[-1]
        if name == prefix + self.path and self.path.partition("/")[0] != OUTSIDE:
            return name
        return f"_{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]}/{name}"

    def place_in(self, folder: Path) -> Path:
        return folder / self.name


@dataclass(frozen=True)
class Fetched:
    copied: dict[Path, RemoteFile]
    """By where each copy is."""
    oversized: list[RemoteFile]
    unreadable: list[RemoteFile]
    """Each with its `problem`. A closed folder that may hold a match is listed as `folder/*`."""


def matching(link: Link, workdir: str, patterns: Sequence[str], timeout: float) -> list[RemoteFile]:
    """All that the patterns name, or may name. A folder stands for all in it, and `**` for any depth."""
    if not patterns:
        return []
    wanted = [posixpath.normpath(pattern) for pattern in patterns]
    requests = sorted({request for pattern in wanted for request in _requests(pattern)})
    listing = link.ask("list", workdir, *requests, timeout=timeout)
    shapes = [posixpath.normpath(posixpath.join(_literal(workdir), each)).split("/") for each in wanted]
    files = {}
    for name, size, mtime, problem in _entries(listing):
        path = posixpath.normpath(posixpath.join(workdir, name))
        if any(_matches(shape, path.split("/"), problem == _CLOSED) for shape in shapes):
            path = posixpath.join(path, "*") if problem == _CLOSED else path
            files[path] = RemoteFile(path.removeprefix(workdir + "/"), size, mtime, problem)
    return [files[path] for path in sorted(files)]


def _requests(pattern: str) -> Iterator[str]:
    """What the script's `list` must do. sh knows no `**`: it expands what comes before, and find the rest."""
    folder = "/" if pattern.startswith("/") else "."
    for part in pattern.strip("/").split("/"):
        if "**" in part:
            break
        yield f"x{folder}"
        if re.search(r"[*?\[]", part):
            yield f"r{folder}"
        folder = posixpath.join(folder, part)
    yield f"f{folder}"


def _entries(listing: bytes) -> Iterator[tuple[str, int, float, str]]:
    """Each path with its size, its time and its problem."""
    for record in listing.split(b"\0")[:-1]:
        kind, size, mtime, text = os.fsdecode(record).split(" ", 3)
        if kind == "!":
            lines = os.fsencode(text).split(b"\n")
            yield from (_complaint(line) for line in lines if not _HARMLESS.match(line))
        else:
            problem = _CLOSED if kind == "?" else _PROBLEMS.get(kind, "is not a regular file")
            yield text, int(size), float(mtime), problem


def _complaint(line: bytes) -> tuple[str, int, float, str]:
    """find quotes a path as C does. A complaint without one casts doubt on everything."""
    if not (found := _COMPLAINT.fullmatch(line)):
        return ".", 0, 0, _CLOSED
    path = os.fsdecode(found[1].decode("unicode_escape").encode("latin-1"))
    return path, 0, 0, _PROBLEMS["l"] if b"symbolic links" in found[2] else _CLOSED


def _literal(path: str) -> str:
    return "".join(f"[{char}]" if char in "*?[" else char for char in path)


def _matches(shape: Sequence[str], parts: Sequence[str], closed: bool) -> bool:
    """A `closed` folder matches if anything in it could."""
    if not shape:
        return True
    if shape[0] == "**":
        return closed or any(_matches(shape[1:], parts[skip:], closed) for skip in range(len(parts)))
    if not parts:
        return closed
    same = parts[0] == shape[0] or fnmatchcase(parts[0], shape[0])
    return same and _matches(shape[1:], parts[1:], closed)


def copy(
    link: Link, workdir: str, files: Iterable[RemoteFile], into: Path, timeout: float
) -> dict[Path, RemoteFile]:
    """Copy files in one stream. Only what was asked for is written, whatever the machine sends."""
    wanted = {"." + posixpath.join(workdir, file.path): file for file in files}
    copied: dict[Path, RemoteFile] = {}
    if not wanted:
        return copied
    into.mkdir(parents=True, exist_ok=True)
    with TemporaryFile() as names, TemporaryFile(dir=into) as packed:
        names.write(b"\0".join(map(os.fsencode, wanted)))
        link.stream("pack", stdin=names, stdout=packed, timeout=timeout)
        # A long list makes xargs run tar several times, one archive after another.
        with tarfile.open(fileobj=packed, mode="r:", ignore_zeros=True) as archive:
            for member in archive:
                if (file := wanted.get(member.name)) and (content := archive.extractfile(member)):
                    place = file.place_in(into)
                    place.parent.mkdir(parents=True, exist_ok=True)
                    with place.open("wb") as target:
                        shutil.copyfileobj(content, target)
                    os.utime(place, (file.mtime, file.mtime))
                    copied[place] = file
    return copied
