"""Run git, and look up revisions."""

import os
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from testyard_base.errors import BadInput

if TYPE_CHECKING:
    import psutil

GIT_SECONDS = 1800
SILENT_SECONDS = 30.0
"""How long git may do nothing at all, as it does when a host takes its call and never answers."""


class GitError(BadInput):
    pass


def git(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdin: str | None = None,
    seconds: float = GIT_SECONDS,
) -> str:
    """Runs git without prompts or hooks, and returns its output less the last newline."""
    command = ["git", "-C", str(folder), "-c", f"core.hooksPath={os.devnull}", *arguments]
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})}
    try:
        with TemporaryFile() as given:
            given.write((stdin or "").encode(errors="surrogateescape"))
            given.seek(0)
            with subprocess.Popen(
                command, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
            ) as process:
                output, errors = _output(process, seconds)
    except OSError as error:
        raise GitError(f"git {arguments[0]}: {error}") from None
    if process.returncode:
        raise GitError(f"git {arguments[0]}: {errors.decode(errors='replace').strip()}")
    return output.decode(errors="surrogateescape").removesuffix("\n")


def _output(process: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, bytes]:
    """Waits for as long as git works. It has no limit of its own that covers ssh, git and http alike."""
    began = busy_at = time.monotonic()
    work = None
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=SILENT_SECONDS / 10)
            now, before, work = time.monotonic(), work, _work_done(process.pid)
            busy_at = now if work != before else busy_at
            if now > busy_at + SILENT_SECONDS:
                raise TimeoutError(f"no answer in {SILENT_SECONDS:g} s")
            if now > began + seconds:
                raise TimeoutError(f"not done after {seconds} s")
    except BaseException:
        import psutil

        for each in _family(process.pid):  # its helpers would outlive it, and keep their connections
            with suppress(psutil.Error):
                each.kill()
        raise


def _work_done(pid: int) -> list[tuple[int, int, int]]:
    """The bytes read and written by git and each of its helpers, and their whole seconds of computing."""
    import psutil

    work = []
    for each in _family(pid):
        with suppress(psutil.Error):
            moved = each.io_counters()
            work.append((each.pid, moved.read_chars + moved.write_chars, int(sum(each.cpu_times()[:2]))))
    return work


def _family(pid: int) -> list[psutil.Process]:
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def commit_of(folder: Path, revision: str, env: Mapping[str, str] | None = None) -> str:
    """The full hash of the commit that a branch, tag or hash names."""
    try:
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", env=env)
    except GitError as error:
        raise GitError(f"{folder}: cannot find revision {revision!r} ({error})") from None


def find_commit(folder: Path, revision: str = "HEAD", *, git_folder: str | None = None) -> str | None:
    """With a `git_folder`, git never takes a parent's, and reads a checkout that another user owns."""
    try:
        # That user's settings could name any command as the way to fetch a missing commit.
        foreign = {"GIT_DIR": git_folder, "GIT_ALLOW_PROTOCOL": "none"} if git_folder else None
        return commit_of(folder, revision, foreign)
    except GitError:
        return None
