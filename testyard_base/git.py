"""Run git, and look up revisions."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from testyard_base.errors import BadInput

GIT_SECONDS = 1800


class GitError(BadInput):
    pass


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None, stdin: str | None = None) -> str:
    """Runs git without prompts or hooks, and returns its output less the last newline."""
    command = ["git", "-C", str(folder), "-c", f"core.hooksPath={os.devnull}", *arguments]
    try:
        done = subprocess.run(
            command,
            input=(stdin or "").encode(errors="surrogateescape"),
            capture_output=True,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            timeout=GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git {arguments[0]}: {error}") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")


def commit_of(folder: Path, revision: str, env: Mapping[str, str] | None = None) -> str:
    """The full hash of the commit that a branch, tag or hash names."""
    try:
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", env=env)
    except GitError as error:
        raise GitError(f"{folder}: cannot find revision {revision!r} ({error})") from None


def find_commit(folder: Path, revision: str = "HEAD", *, git_folder: str | None = None) -> str | None:
    """With a `git_folder`, git never takes a parent's, and reads a checkout that another user owns."""
    try:
        return commit_of(folder, revision, {"GIT_DIR": git_folder} if git_folder else None)
    except GitError:
        return None
