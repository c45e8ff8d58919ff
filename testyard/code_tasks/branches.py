"""The control plane's git work for a task. It happens in the bare mirror, so no patch is checked out."""

from contextlib import suppress
from pathlib import Path

from diagnosis_agent.code.patches import DIFF_OPTIONS, Patch
from testyard.code_tasks.stages import CodeSpec
from testyard.core.yard import Yard
from testyard.forges.connect import git_credentials
from testyard.git import patches
from testyard.git.repositories import mirror
from testyard_base.errors import Conflict
from testyard_base.git import GitError, git


def tip(folder: Path, branch: str) -> str | None:
    with suppress(GitError):
        return git(folder, "show-ref", "--verify", "--hash", f"refs/heads/{branch}")
    return None


def commit_patch(yard: Yard, folder: Path, parent: str, patch: bytes, message: str, at: float) -> str:
    """The same arguments give the same commit, so a retry pushes nothing twice."""
    author = patches.Author(yard.settings.code.author, yard.settings.code.author_email, at)
    try:
        text = patch.decode(errors="surrogateescape")
        return patches.commit_patch(folder, parent, text, message, author, "--allow-empty")
    except GitError as error:
        raise Conflict(f"The patch does not apply. {error}") from None


def difference(folder: Path, revisions: str) -> Patch:
    """`revisions` is a range. The prefixes are spelled out because a user's git settings can change them."""
    diff = ("diff", *DIFF_OPTIONS, "--src-prefix=a/", "--dst-prefix=b/", "--ignore-submodules=none")
    text = git(folder, *diff, revisions, "--") + "\n"
    return Patch(text.encode(errors="surrogateescape"), git(folder, *diff, "--raw", "-z", revisions, "--"))


def push(yard: Yard, spec: CodeSpec, start: str, commit: str) -> None:
    """Moves the task's branch from `start` to its child `commit`. Other people's commits are never lost."""
    folder = mirror(yard, spec.repository)
    now = tip(folder, spec.branch)
    if now and git(folder, "rev-list", "--count", commit, f"^{now}") == "0":
        return  # an earlier try got this far
    if now not in (None, start):
        raise Conflict(f"Someone pushed to {spec.branch} meanwhile. A follow-up starts from their commit.")
    ref = f"refs/heads/{spec.branch}"
    options = ("--no-follow-tags", f"--force-with-lease={ref}:{now or ''}")
    env = git_credentials(yard.settings, spec.repository) | {"LC_ALL": "C"}
    try:
        git(folder, "push", *options, "--", spec.repository, f"{commit}:{ref}", env=env)
    except GitError as error:
        if "[remote rejected]" in str(error):
            raise Conflict(f"The repository refused the branch. {error}") from None
        raise
