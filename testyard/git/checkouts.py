"""A commit's files, with its submodules, taken from the mirrors."""

import hashlib
import os
import posixpath
import re
import shutil
import subprocess
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from testyard.core.fields import without_credentials
from testyard.core.locks import locked
from testyard.core.yard import Yard
from testyard.git.repositories import mirror
from testyard_base.git import GIT_SECONDS, GitError, git

MOST_SUBMODULES = 200

_REMOTE = re.compile(r"(https?|ssh|git)://|[^/:]+:(?!:|//)")


class SubmoduleRefused(GitError):
    """Trying again will not help."""


class _Part(NamedTuple):
    url: str
    commit: str
    folder: Path


def checkout(yard: Yard, url: str, commit: str, folder: Path) -> None:
    """Makes `folder` a shallow clone at the commit, with no remote and no credentials.

    HEAD is set last, so a checkout that was cut short is never taken for a whole one.
    """
    todo, done = deque([_Part(url, commit, folder.resolve())]), list[_Part]()
    while todo:
        part = todo.popleft()
        _write_files(yard, part)
        done.append(part)
        for submodule in _submodules(yard, part):
            todo.append(submodule)
            if len(done) + len(todo) > MOST_SUBMODULES + 1:
                raise SubmoduleRefused(f"{url} has more than {MOST_SUBMODULES} submodules at {commit[:12]}")
    for part in reversed(done):
        git(part.folder, "update-ref", "--no-deref", "HEAD", part.commit)


def checkout_tar(yard: Yard, url: str, commit: str) -> Path:
    """A checkout as a tar file, made once for all the machines that test the commit."""
    repository = hashlib.sha256(url.encode()).hexdigest()[:16]  # submodules depend on the address
    path = yard.settings.home / "cache" / "checkouts" / f"{commit}-{repository}.tar"
    with suppress(FileNotFoundError):
        os.utime(path)
        return path
    (bench := path.with_name(repository)).mkdir(parents=True, exist_ok=True)
    with locked(bench, GIT_SECONDS):
        if not path.exists():
            for left in bench.glob("tmp*"):  # by a process that was killed
                shutil.rmtree(left, ignore_errors=True)
            with TemporaryDirectory(dir=bench) as scratch:
                tree, draft = Path(scratch, "tree"), Path(scratch, "tree.tar")
                tree.mkdir()
                checkout(yard, url, commit, tree)
                subprocess.run(["tar", "-cf", draft, "-C", tree, "."], check=True, timeout=GIT_SECONDS)
                draft.replace(path)
    return path


def _write_files(yard: Yard, part: _Part) -> None:
    source = mirror(yard, part.url, having=part.commit)
    shallow = ("--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    git(part.folder, "init", "--quiet", "--template=")
    git(part.folder, "fetch", *shallow, str(source), part.commit)
    git(part.folder, "read-tree", "--reset", "-u", "--no-recurse-submodules", part.commit)


def _submodules(yard: Yard, parent: _Part) -> Iterator[_Part]:
    """Those that `git submodule update` would fetch, each at the commit that the parent pins."""
    if not (parent.folder / ".gitmodules").exists():
        return
    entries = _entries(parent.folder, parent.commit)
    declared = {entry.get("path"): entry for entry in entries if entry.get("update") != "none"}
    for line in git(parent.folder, "ls-files", "--stage", "-z").split("\0"):
        if (link := re.fullmatch(r"160000 (\w+) 0\t(.+)", line, re.DOTALL)) and link[2] in declared:
            commit, path = link.groups()
            folder = parent.folder / path
            try:
                if folder.resolve() != folder:
                    raise ValueError("its folder is reached through a symbolic link")
                url = _address(yard, parent, declared[path].get("url", ""))
            except ValueError as error:
                raise SubmoduleRefused(f"submodule {path} of {parent.url}: {error}") from None
            try:
                mirror(yard, url, having=commit)
            except GitError as error:
                raise type(error)(f"submodule {path} cannot be had at {commit[:12]}: {error}") from None
            yield _Part(url, commit, folder)


def _entries(folder: Path, commit: str) -> list[dict[str, str]]:
    listing = git(folder, "config", "--no-includes", "-z", "--list", f"--blob={commit}:.gitmodules")
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    for name, key, value in re.findall(r"submodule\.([^\0\n]+)\.(\w+)\n([^\0]*)", listing):
        entries[name][key] = value
    return list(entries.values())


def _address(yard: Yard, parent: _Part, declared: str) -> str:
    """Testyard fetches with its own rights, so the commit, which anyone may have written, has no say."""
    url = without_credentials(declared)
    if declared.startswith(("./", "../")):
        url = _beside(parent.url, declared)
    if not _REMOTE.match(url) and (_REMOTE.match(parent.url) or not url.startswith(("/", "file://"))):
        raise ValueError(f"{declared!r} is not an http, https, ssh or git address")
    for having in (parent.commit, None):  # the mirror is brought up to date only if need be
        if declared in _reviewed(mirror(yard, parent.url, having=having)):
            return url
    raise ValueError(
        f"the default branch has never named {declared}, so it is not fetched; "
        "merge its entry in .gitmodules there first"
    )


def _beside(url: str, relative: str) -> str:
    """As in git, a relative address in a local clone starts from that clone's origin."""
    if Path(url).is_dir():
        url = git(Path(url), "config", "--default", url, "remote.origin.url")
    host = found[0] if (found := re.match(r"\w+://[^/]*|[^/]+:", url)) else ""
    return host + posixpath.normpath(f"{url.removeprefix(host)}/{relative}")


def _reviewed(folder: Path) -> Iterator[str]:
    """The addresses that the default branch has ever named, the latest first."""
    for commit in git(folder, "rev-list", "--first-parent", "refs/default", "--", ".gitmodules").split():
        with suppress(GitError):  # this commit deleted the file, or broke it
            yield from (entry["url"] for entry in _entries(folder, commit) if "url" in entry)
