"""Follow each changed line to where it stands in the bad revision.

Replaying the diffs blames every file at once, and unlike `git blame` it also places what was removed.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from failure_analysis.suspects.commits import Commit
from failure_analysis.suspects.diffs import Edit

_LAYOUT = str.maketrans("'", '"', " \t\r")
_REMEMBERED = 8  # earlier changes to one line


class Deed(Enum):
    WROTE = auto()
    CUT = auto()  # the lines above this one
    TOUCHED = auto()  # only moved or indented it, or wrote what a later commit rewrote


class Mark(NamedTuple):
    commit: Commit
    edit: Edit
    offset: int  # among the edit's added lines
    deed: Deed


type Marks = tuple[Mark, ...]


def blame(line: list[Commit]) -> Iterator[tuple[str, int, Mark]]:
    """The path and line of each change that is still felt. The line is 0 for a file as a whole."""
    files: dict[str, list[Marks]] = defaultdict(list)
    gone: dict[tuple[str, str], Marks] = {}
    for step in line:
        _replay(step, files, gone)
    undone = {each for step in line if step.undone for each in (step, *step.merged)}
    for path, lines in files.items():
        for number, marks in enumerate(lines):
            yield from ((path, number, mark) for mark in marks if mark.commit not in undone)


def _replay(step: Commit, files: dict[str, list[Marks]], gone: dict[tuple[str, str], Marks]) -> None:
    lifted: dict[str, list[Marks]] = defaultdict(list)
    befores = [files.pop(file.old_path, []) for file in step.files]
    for file, lines in zip(step.files, befores, strict=True):
        reach = file.edits[-1].old_line + len(file.edits[-1].removed) if file.edits else 0
        lines += [()] * (reach + 1 - len(lines))
        for edit in file.edits:
            for number, text in enumerate(edit.removed, edit.old_line):
                lifted[_essence(text)].append(lines[number])
    for same in lifted.values():
        same.reverse()
    authors = _authors(step)
    for file, lines in zip(step.files, befores, strict=True):
        files[file.path] = lines
        if not file.edits:
            by = next((each for each in step.merged if any(file.path == f.path for f in each.files)), step)
            lines[0] += (Mark(by, Edit(file.path, 0, 0, [], [], [], []), 0, Deed.WROTE),)
        for edit in file.edits:
            span = slice(edit.new_line, edit.new_line + len(edit.removed))
            old, new = lines[span], []
            for offset, text in enumerate(map(_essence, edit.added)):
                mark = authors.get((edit.path, "+", text)) or Mark(step, edit, offset, Deed.WROTE)
                past = lifted[text].pop() if lifted.get(text) else gone.pop((edit.path, text), None)
                new.append((mark,) if past is None else _with(past, mark._replace(deed=Deed.TOUCHED)))
            lines[span] = new
            _leave_traces(step, edit, old, lines, authors)
            gone.update(
                ((edit.path, _essence(text)), was) for text, was in zip(edit.removed, old, strict=True)
            )
    for file in step.files:  # What was only moved is not gone.
        for text in (_essence(text) for edit in file.edits for text in edit.removed):
            if not lifted[text]:
                gone.pop((file.path, text), None)


def _leave_traces(
    step: Commit, edit: Edit, old: list[Marks], lines: list[Marks], authors: dict[tuple[str, str, str], Mark]
) -> None:
    """Marks the place of removed lines. A fault may also outlive the rewriting of its line."""
    if not edit.removed:
        return
    earlier = {mark.edit: mark._replace(deed=Deed.TOUCHED) for marks in old for mark in marks}
    if edit.added:
        lines[edit.new_line] = (*tuple(earlier.values())[-_REMEMBERED:], *lines[edit.new_line])
    removed, added = ([*filter(None, map(_essence, side))] for side in (edit.removed, edit.added))
    if len(removed) > len(added) and (lost := sorted(set(removed) - set(added))):
        mark = authors.get((edit.path, "-", max(lost, key=len))) or Mark(step, edit, 0, Deed.CUT)
        lines[edit.new_line] = _with(lines[edit.new_line], mark)


def _with(marks: Marks, mark: Mark) -> Marks:
    """The first mark stays, since it is as a rule the line's author."""
    return (*marks[:1], *marks[1:][-_REMEMBERED:], mark)


def _authors(step: Commit) -> dict[tuple[str, str, str], Mark]:
    """Which commit of a merged branch last added or removed each line. The rest is the merge's own work."""
    found = {}
    for commit in step.merged:
        for edit in (edit for file in commit.files for edit in file.edits):
            for offset, text in enumerate(edit.added):
                found[edit.path, "+", _essence(text)] = Mark(commit, edit, offset, Deed.WROTE)
            for text in edit.removed:
                found[edit.path, "-", _essence(text)] = Mark(commit, edit, 0, Deed.CUT)
    return found


def _essence(line: str) -> str:
    """What no formatter changes."""
    return line.translate(_LAYOUT).rstrip(",;")
