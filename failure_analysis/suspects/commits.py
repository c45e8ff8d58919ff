"""The commits that lead from a good revision to a bad one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from failure_analysis.suspects.diffs import FileDiff, read_diffs
from testyard_base.errors import BadInput
from testyard_base.git import git

MAX_COMMITS = 10_000


@dataclass(eq=False)
class Commit:
    hash: str
    parents: list[str]
    author: str
    email: str
    message: str
    dropped: bool
    """Only the good revision has it, as after a force-push. `files` then undoes it."""
    files: list[FileDiff] = field(default_factory=list)
    merged: list[Commit] = field(default_factory=list)
    """What a merge brought into the main line, oldest first."""
    undone: bool = False
    """It and another commit cancel out, as a revert does with what it reverts."""


def main_line(repo: Path, good: str, bad: str) -> list[Commit]:
    """Steps whose diffs, applied in order to the good revision, give the bad one."""
    gained, lost = _log(repo, bad, good, dropped=False), _log(repo, good, bad, dropped=True)
    if lost and not gained:
        raise BadInput(f"the bad revision {bad[:10]} is older than the good one, {good[:10]}")
    forward = _chain(gained, good, bad)
    backward = _chain(lost, forward[0][0] if forward else bad, good)
    if lost and not (forward[0][0] and backward[0][0]):
        raise BadInput(f"{good[:10]} and {bad[:10]} share no history here. Is the clone shallow?")
    steps = {each: (each.hash, parent) for parent, each in reversed(backward)}
    steps |= {each: (parent, each.hash) for parent, each in forward}
    line = list(steps)
    for each in _bring_in(gained, [each for _, each in forward]):
        steps[each] = (each.parents[0] if each.parents else "", each.hash)
    for each, files in zip(steps, read_diffs(repo, list(steps.values())), strict=True):
        each.files = files
    _cancel(line)
    return line


def _log(repo: Path, tip: str, known: str, *, dropped: bool) -> dict[str, Commit]:
    """Parents come before their children."""
    form = "--format=%x00%H%n%P%n%aN%n%aE%n%B"
    options = ("--topo-order", "--reverse", "--no-commit-header", "--encoding=UTF-8", f"-{MAX_COMMITS + 1}")
    records = git(repo, "rev-list", *options, form, tip, f"^{known}", "--").split("\0")[1:]
    if len(records) > MAX_COMMITS:
        raise BadInput(f"more than {MAX_COMMITS:,} commits lie between the good revision and the bad one")
    rows = (f"{record}\n".split("\n", 4) for record in records)
    return {
        name: Commit(name, parents.split(), author, email, message.strip(), dropped)
        for name, parents, author, email, message in rows
    }


def _chain(commits: dict[str, Commit], start: str, tip: str) -> list[tuple[str, Commit]]:
    """Each commit after its parent: the first parent, unless only another leads back to `start`."""
    descendants = {start}
    for each in commits.values():
        if not descendants.isdisjoint(each.parents):
            descendants.add(each.hash)
    names = [tip]
    while commit := commits.get(names[-1]):
        names.append(min(commit.parents, key=lambda parent: parent not in descendants, default=""))
    return [(parent, commits[name]) for parent, name in pairwise(reversed(names))]


def _bring_in(commits: dict[str, Commit], line: list[Commit]) -> Iterator[Commit]:
    """Gives each merge the commits that it brought, and yields them."""
    waiting = {name: place for place, name in enumerate(commits)}
    for step in line:
        found, ahead = {}, [step.hash]
        while ahead:
            if (name := ahead.pop()) in waiting:
                found[waiting.pop(name)] = commits[name]
                ahead += commits[name].parents
        step.merged = [found[place] for place in sorted(found) if len(found[place].parents) < 2]
        step.merged = [each for each in step.merged if each is not step]
        yield from step.merged


def _cancel(line: list[Commit]) -> None:
    standing: dict[int, list[Commit]] = defaultdict(list)
    for each in line:
        edits = [edit for file in each.files for edit in file.edits]
        if not edits or not all(file.edits for file in each.files):
            continue
        removed = tuple(sorted((edit.path, text) for edit in edits for text in edit.removed))
        added = tuple(sorted((edit.path, text) for edit in edits for text in edit.added))
        if removed != added and (opposites := standing[hash((added, removed))]):
            each.undone = opposites.pop().undone = True
        else:
            standing[hash((removed, added))].append(each)
