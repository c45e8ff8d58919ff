"""Copying files from a machine."""

import os
import posixpath
import shutil
import tarfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryFile

from machine_pool.drivers.link import Link

OUTSIDE = "_root"
"""Where files from outside the working folder land, under their full path."""


@dataclass(frozen=True)
class RemoteFile:
    path: str
    """Relative if it is in the working folder, else absolute."""
    size: int
    mtime: float
    """By the machine's clock, like a job's start."""

    def place_in(self, folder: Path) -> Path:
        return folder / (OUTSIDE + self.path if self.path.startswith("/") else self.path)


@dataclass(frozen=True)
class Fetched:
    copied: dict[Path, RemoteFile]
    """By where each copy is."""
    oversized: list[RemoteFile]
    unreadable: list[RemoteFile]


def matching(link: Link, workdir: str, patterns: Sequence[str], timeout: float) -> list[RemoteFile]:
    """The files that the patterns name. A folder stands for all in it, and `**` for any depth."""
    if not patterns:
        return []
    wanted = [posixpath.normpath(pattern) for pattern in patterns]
    # sh knows no `**`: it expands what comes before, and the rest is matched here.
    stems = {
        pattern[: pattern.split("**")[0].rfind("/") + 1] if "**" in pattern else pattern for pattern in wanted
    }
    listing = link.ask("list", *sorted(posixpath.join(".", stem) for stem in stems), timeout=timeout)
    shapes = [posixpath.normpath(posixpath.join(_literal(workdir), each)).split("/") for each in wanted]
    files = {}
    for line in os.fsdecode(listing).split("\n")[:-1]:
        size, mtime, name = line.split(" ", 2)
        path = posixpath.normpath(posixpath.join(workdir, name))
        if any(_matches(shape, path.split("/")) for shape in shapes):
            files[path] = RemoteFile(
                path.removeprefix(workdir + "/"), int(size), float(mtime.replace(",", "."))
            )
    return [files[path] for path in sorted(files)]


def _literal(path: str) -> str:
    return "".join(f"[{char}]" if char in "*?[" else char for char in path)


def _matches(shape: Sequence[str], parts: Sequence[str]) -> bool:
    if not shape:
        return True
    if shape[0] == "**":
        return any(_matches(shape[1:], parts[skip:]) for skip in range(len(parts)))
    if not parts:
        return False
    return (parts[0] == shape[0] or fnmatchcase(parts[0], shape[0])) and _matches(shape[1:], parts[1:])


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
