"""A bare mirror of each repository under test, kept in the home."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from testyard.core.locks import locked
from testyard.core.yard import Yard
from testyard.git.hosts import HostDown, ask_host
from testyard_base.git import GIT_SECONDS, GitError, find_commit, git

# A pack arrives whole or not at all, whereas a killed fetch may leave a loose commit without its files.
# And git tidies up within the fetch, so that any lock found between two turns is a dead process's.
_SETTINGS = {
    "gc.pruneExpire": "never",  # pinned commits outlive their branches
    "fetch.unpackLimit": "1",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
_LEFT_BY_A_KILL = ("?*.lock", "refs/**/*.lock", "objects/*.lock", "objects/pack/tmp_*")


def mirror(yard: Yard, url: str, *, having: str | None = None) -> Path:
    """The repository's mirror, brought up to date unless it is already `having` that commit."""
    folder = _folder(yard, url)
    if _has(folder, having):  # so work on a known commit never waits for someone else's fetch
        return folder
    with _turn(folder):
        if _has(folder, having):
            return folder
        _make_ready(folder)
        fetch = ("fetch", "--quiet", "--force", "--prune", "--no-tags", "--update-shallow", "--", url)
        refs = ("refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*", "HEAD:refs/default")
        ask_host(yard, url, folder, *fetch, *refs)
        if having and not _has(folder, having):  # a merge request's head, say
            try:
                ask_host(yard, url, folder, *fetch, f"{having}:refs/pinned/{having}")
            except HostDown:
                raise
            except GitError as error:  # the repository can be read, and waiting will not bring the commit
                raise GitError(str(error)) from None
    return folder


def _folder(yard: Yard, url: str) -> Path:
    return yard.settings.home / "mirrors" / hashlib.sha256(url.encode()).hexdigest()[:16]


def _has(folder: Path, commit: str | None) -> bool:
    return bool(commit and folder.is_dir() and find_commit(folder, commit, git_folder="."))


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """One call to a repository's host at a time. All who wait for a call share its outage."""
    folder.mkdir(parents=True, exist_ok=True)
    outage = folder / "last-outage"
    known = _read(outage)
    with locked(folder, GIT_SECONDS):
        if (latest := _read(outage)) != known and latest:
            raise HostDown(latest.partition(" ")[2])
        try:
            yield
        except HostDown as error:
            outage.write_text(f"{uuid.uuid4().hex} {error}", encoding="utf-8")
            raise


def _read(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _make_ready(folder: Path) -> None:
    """Each step can be repeated, since a kill may have come at any point."""
    for pattern in _LEFT_BY_A_KILL:
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    if "refs/default" not in _read(folder / "HEAD"):
        git(folder, "init", "--quiet", "--bare")
        git(folder, "symbolic-ref", "HEAD", "refs/default")  # or HEAD would mean any branch named master
    if "[maintenance]" not in _read(folder / "config"):
        for name, value in _SETTINGS.items():
            git(folder, "config", name, value)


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
    with _turn(_folder(yard, url)):
        listed = ask_host(yard, url, yard.settings.home, "ls-remote", "--symref", "--", url, "HEAD")
    found = re.match(r"ref: refs/heads/(\S+)", listed)
    return found[1] if found else None


def uncommitted_files(url: str | None, commit: str | None, besides: Path | None = None) -> list[str]:
    """The edits that a test of `commit` leaves out, in this folder's clone or in `url`, if it is one."""
    trees = [Path(), *([Path(url)] if Path(url, ".git").exists() else [])] if url and commit else []
    for tree in trees:
        if find_commit(tree) == commit and git(tree, "rev-parse", "--is-inside-work-tree") == "true":
            top = Path(git(tree, "rev-parse", "--show-toplevel"))
            changed = git(top, "diff", "--name-only", "-z", "HEAD", "--").split("\0")[:-1]
            return [name for name in changed if not besides or top / name != besides.resolve()]
    return []
