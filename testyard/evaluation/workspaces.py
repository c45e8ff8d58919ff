"""One checkout for each commit, which all of its cases read and none writes to."""

import shutil
import time
from pathlib import Path

from testyard.core.locks import locked
from testyard.core.yard import Yard
from testyard.git import repositories
from testyard.git.checkouts import checkout
from testyard_base.errors import BadInput
from testyard_base.git import GitError, find_commit, git

KEPT_SECONDS = 7 * 86400


class Workspaces:
    def __init__(self, yard: Yard) -> None:
        self._yard, self._root = yard, yard.settings.home / "cache" / "workspaces"
        self._ready: dict[tuple[str, str], Path | str] = {}

    def of(self, repository: str, commit: str) -> Path:
        """A clean checkout, named by its commit's full hash."""
        if (key := (repository, commit)) not in self._ready:
            try:
                self._ready[key] = self._check_out(repository, commit)
            except GitError as error:
                self._ready[key] = f"commit: {commit} cannot be had from {repository} ({error})"
        if isinstance(ready := self._ready[key], str):
            raise BadInput(ready)
        return ready

    def _check_out(self, repository: str, named: str) -> Path:
        commit = repositories.resolve(self._yard, repository, named)
        if not commit.startswith(named):
            raise GitError("it is the name of a branch or a tag")
        folder = self._root / commit
        self._root.mkdir(parents=True, exist_ok=True)
        with locked(self._root):
            if not _is_at(folder, commit):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                checkout(self._yard, repository, commit, folder)
            folder.touch()
            for other in self._root.glob("[0-9a-f]*"):
                if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
        return folder


def _is_at(folder: Path, commit: str) -> bool:
    try:
        head = find_commit(folder, git_folder=".git")
        return head == commit and not git(folder, "status", "--porcelain", "--ignored")
    except GitError:
        return False
