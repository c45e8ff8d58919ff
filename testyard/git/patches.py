"""Patches as commits in a mirror, and a working tree's changes as a patch."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from testyard_base.errors import BadInput
from testyard_base.git import GitError, commit_of, find_commit, git


class Author(NamedTuple):
    name: str
    email: str
    at: float


def commit_patch(folder: Path, parent: str, patch: str, message: str, author: Author, *options: str) -> str:
    """The same arguments give the same commit. `options` are for `git apply`."""
    identity = {"NAME": author.name, "EMAIL": author.email, "DATE": f"@{int(author.at)} +0000"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    with TemporaryDirectory() as scratch:
        env["GIT_INDEX_FILE"] = f"{scratch}/index"
        git(folder, "read-tree", parent, env=env)
        git(folder, "apply", "--cached", "--whitespace=nowarn", *options, env=env, stdin=patch)
        tree = git(folder, "write-tree", env=env)
    commit = git(
        folder, "commit-tree", "--no-gpg-sign", "-p", parent, tree, env=env, stdin=message.replace("\0", "")
    )
    git(folder, "update-ref", f"refs/testyard/{commit}", commit)
    return commit


def commit_as_saved(folder: Path, parent: str, patch: str, message: str, author: Author) -> str:
    """An editor may have changed the patch's line ends, and plain `diff -u` writes no `a/` and `b/`."""
    patch = patch if patch.endswith("\n") else patch + "\n"
    levels = ["-p1"] if "\n+++ b/" in patch or "diff --git a/" in patch else ["-p0", "-p1"]
    errors = []
    for text in dict.fromkeys([patch, patch.replace("\r\n", "\n")]):
        for level in levels:
            try:
                return commit_patch(folder, parent, text, message, author, level)
            except GitError as error:
                errors.append(str(error).removeprefix("git apply: "))
    raise BadInput(f"the patch does not apply to commit {parent:.12}: {errors[-1]}")


def working_changes(here: Path, repository: str, as_binary: bool = True) -> tuple[str, str]:
    """The newest commit that `repository` has too, and all that the working tree has changed since."""
    tree = _working_tree(here, Path(repository))
    base = commit_of(tree, "HEAD")
    if tree != Path(repository).resolve() and git(tree, "for-each-ref", "--count=1", "refs/remotes"):
        unpushed = git(tree, "rev-list", "--boundary", "--first-parent", "HEAD", "--not", "--remotes").split()
        base = next((line[1:] for line in unpushed if line.startswith("-")), base)
    with TemporaryDirectory() as scratch:
        index, attributes = Path(scratch, "index"), Path(scratch, "attributes")
        (tree / git(tree, "rev-parse", "--git-path", "index")).copy(index, preserve_metadata=True)
        attributes.write_text("* -diff\n" * as_binary)  # as binary, a file in any encoding travels as ASCII
        env = {"GIT_INDEX_FILE": str(index)}
        git(tree, "add", "--all", env=env)
        options = ("-c", f"core.attributesFile={attributes}", "diff-index", "--cached", "--binary")
        if not (patch := git(tree, *options, base, "--", env=env)):
            raise BadInput(f"{tree} has no changes beyond commit {base:.12}")
    return base, patch + "\n"


def _working_tree(here: Path, repository: Path) -> Path:
    """The clone that holds `here`, unless it is another project's and the repository is a working tree."""
    own = (repository / ".git").exists()
    if find_commit(here):
        roots = git(repository, "rev-list", "--max-parents=0", "HEAD").split() if own else []
        if not own or any(find_commit(here, root) for root in roots):
            return Path(git(here, "rev-parse", "--show-toplevel")).resolve()
    if not own:
        raise BadInput(f"{here.resolve()} is not in a clone of the suite's repository")
    return repository.resolve()
