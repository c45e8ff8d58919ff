"""Uploaded files: named safely, masked, and limited in size once unpacked."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from failure_analysis.reports.reading import is_report
from testyard_base.errors import BadInput
from testyard_base.file_contents import Contents, contents_of
from testyard_base.masking import Masker
from testyard_base.text_files import chunks, is_gzipped

MAX_FILES = 1000
MAX_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 2_000_000_000


@dataclass(frozen=True)
class SentFile:
    name: str  # as the sender calls it
    path: Path


def sent_file(path: Path) -> SentFile:
    try:
        path.open("rb").close()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    return SentFile(str(path), path)


def reports_in(paths: list[Path]) -> list[SentFile]:
    """The files named, and the reports among the files of the folders named, each once."""
    found: dict[Path, SentFile] = {}
    for path in paths:
        inside = (file for file in sorted(path.rglob("*")) if file.is_file() and is_report(file))
        if not (files := list(inside) if path.is_dir() else [path]):
            raise BadInput(f"{path}: the folder has no JUnit XML, TAP or `go test -json` report")
        found |= {file.resolve(): sent_file(file) for file in files}
    return list(found.values())


def masked_copies(files: list[SentFile], folder: Path) -> list[Path]:
    """Each under its own base name, which tells a report's format, in a numbered folder."""
    copies = []
    room = MAX_UNPACKED_BYTES
    for number, file in enumerate(files, 1):
        name = PurePosixPath(Masker().mask(file.name).replace("\\", "/")).name
        copy = folder / str(number) / (re.sub(r"[^\w.+@ -]", "_", name)[-60:].strip(". ") or "file")
        copy.parent.mkdir(parents=True)
        try:
            room -= _unpacked_size(file.path, room)
            if room < 0:
                raise BadInput(
                    f"{file.name}: unpacked, the files pass the limit of {MAX_UNPACKED_BYTES:,} bytes"
                )
            if contents_of(file.path) is Contents.PACKED:
                shutil.copyfile(file.path, copy)
            else:
                Masker().copy(file.path, copy)
        except BadInput as error:
            raise BadInput(str(error).replace(str(file.path), file.name)) from None
        copies.append(copy)
    return copies


def _unpacked_size(path: Path, enough: int) -> int:
    if not is_gzipped(path):
        return path.stat().st_size
    size = 0
    for chunk in chunks(path):
        size += len(chunk)
        if size > enough:
            break
    return size
