"""Moves a build's outputs to another working folder. CMake and linkers store the old one's absolute path."""

import io
import mmap
import os
import posixpath
import re
import tarfile
from pathlib import Path

_ELF = b"\x7fELF"


def relocated(outputs: Path, old: str, new: str, scratch: Path) -> Path:
    """A tar file like `outputs`, in which text files, links and programs name `new` in place of `old`."""
    before, after = os.fsencode(old), os.fsencode(new)
    with outputs.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        if whole.find(before) < 0:
            return outputs
        with tarfile.open(outputs) as source, tarfile.open(moved := scratch / "moved.tar", "w") as target:
            libraries = {posixpath.dirname(name) for name in source.getnames() if ".so" in name}
            for member in source:
                member.linkname = member.linkname.replace(old, new)
                content = source.extractfile(member) if member.isfile() else None
                end = member.offset_data + member.size
                if content and whole.find(before, member.offset_data, end) >= 0:
                    changed = _moved(content.read(), member.name, before, after, libraries)
                    content, member.size = io.BytesIO(changed), len(changed)
                target.addfile(member, content)
    return moved


def _moved(content: bytes, name: str, old: bytes, new: bytes, libraries: set[str]) -> bytes:
    if not content.startswith(_ELF):
        return content if b"\0" in content else content.replace(old, new)
    # Nothing in a program may change its place, so a path keeps its length.
    if len(new) <= len(old):
        return content.replace(old, new.rjust(len(old), b"/"))

    def from_origin(search_path: re.Match[bytes]) -> bytes:
        folders = search_path[0].split(b":")
        for at, folder in enumerate(folders):
            inner = os.fsdecode(folder.removeprefix(old)).removeprefix("/")
            if folder.startswith(old) and inner in libraries:
                folders[at] = os.fsencode(f"$ORIGIN/{posixpath.relpath(f'/{inner}', f'/{name}/..')}")
        joined = b":".join(folders)
        return (
            joined.ljust(len(search_path[0]), b"\0") if len(joined) <= len(search_path[0]) else search_path[0]
        )

    return re.sub(re.escape(old) + rb"[^\0]{0,4000}", from_origin, content)
