"""A bare mirror of each repository under test, kept in the home."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from testyard.core.locks import locked
from testyard.core.yard import Yard
from testyard.forges.connect import git_credentials
from testyard_base.git import GitError, find_commit, git


class FetchFailed(GitError):
    """The repository could not be read at all. Its host may come back."""


def mirror(yard: Yard, url: str, *, having: str | None = None) -> Path:
    """The repository's mirror, brought up to date unless it is already `having` that commit."""
    folder = yard.settings.home / "mirrors" / hashlib.sha256(url.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if not (folder / "HEAD").exists():
            git(folder, "init", "--quiet", "--bare")
            git(folder, "config", "gc.pruneExpire", "never")  # pinned commits outlive their branches
            git(folder, "symbolic-ref", "HEAD", "refs/default")  # or HEAD would mean any branch named master
        if having and find_commit(folder, having):
            return folder
        fetch = ("fetch", "--quiet", "--force", "--prune", "--no-tags", "--update-shallow", "--", url)
        env = git_credentials(yard.settings, url)
        refs = ("refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*", "HEAD:refs/default")
        _from_host(folder, *fetch, *refs, env=env)
        if having and not find_commit(folder, having):
            git(folder, *fetch, f"{having}:refs/pinned/{having}", env=env)  # a merge request's head, say
    return folder


def resolve(yard: Yard, url: str, revision: str | None) -> str:
    """The commit that a branch, tag or hash names now; with None, the tip of the default branch."""
    full_hash = revision if revision and re.fullmatch(r"[0-9a-f]{40}", revision) else None
    folder, name = mirror(yard, url, having=full_hash), revision or "refs/default"
    # git prefers a tag to the branch of the same name, and people who may not push to that branch can tag.
    may_be_branch = not (full_hash or re.match(r"refs/|HEAD($|[~^])", name))
    found = (may_be_branch and find_commit(folder, f"refs/heads/{name}")) or find_commit(folder, name)
    if not found:
        raise GitError(f"{url} has no branch, tag or commit {revision!r}")
    return found


def is_on_branch(yard: Yard, url: str, commit: str, branch: str) -> bool:
    tip = resolve(yard, url, branch)
    return not git(mirror(yard, url, having=commit), "rev-list", "-1", commit, f"^{tip}")


def is_published(yard: Yard, url: str, commit: str) -> bool:
    """Whether a branch or tag holds the commit. A forge serves its forks' commits too, by their hashes."""
    beyond = ("rev-list", "-1", commit, "--not", "--branches", "--tags", "refs/default")
    return any(not git(mirror(yard, url, having=known), *beyond) for known in (commit, None))


def default_branch(yard: Yard, url: str) -> str | None:
    env = git_credentials(yard.settings, url)
    listed = _from_host(yard.settings.home, "ls-remote", "--symref", "--", url, "HEAD", env=env)
    found = re.match(r"ref: refs/heads/(\S+)", listed)
    return found[1] if found else None


def uncommitted_files(url: str | None, commit: str | None, besides: Path) -> list[str]:
    """The edits that a test of `commit` leaves out, if `url` is a working tree that has it checked out."""
    if not url or not (tree := Path(url)).joinpath(".git").exists() or find_commit(tree, "HEAD") != commit:
        return []
    changed = git(tree, "diff", "--name-only", "-z", "HEAD", "--").split("\0")[:-1]
    return [name for name in changed if tree / name != besides.resolve()]


def _from_host(folder: Path, *arguments: str, env: Mapping[str, str]) -> str:
    try:
        return git(folder, *arguments, env=env)
    except GitError as error:
        raise FetchFailed(str(error)) from None
