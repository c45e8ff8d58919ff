"""Read what many commits changed, in one call of git."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from testyard_base.git import git

# Plumbing, which no user's settings can colour or filter. A larger file counts as binary.
_DIFF = ("-c", "core.bigFileThreshold=2m", "-c", "diff.suppressBlankEmpty=false", "diff-tree", "--stdin")
_OPTIONS = (
    "--always",
    "--root",
    "-r",
    "-p",
    "-M",
    "--no-prefix",
    "--ignore-submodules=none",
    "--format=%x00",
)
_HUNK = re.compile(r"\n@@ -(\d+)(,0)?\S* \+(\d+)(,0)?.*")
_RENAMED = re.compile(r"\nrename from (.+)\nrename to (.+)")
_CONTEXT, _SHOWN, _WIDTH = 3, 16, 200


@dataclass(eq=False, slots=True)
class Edit:
    """A run of changed lines, as the commit made it."""

    path: str
    old_line: int
    new_line: int
    removed: list[str]
    added: list[str]
    before: list[str]
    after: list[str]

    def hunk(self, offset: int, mask: Callable[[str], str]) -> str:
        """As a unified diff. Of a long run, only the part around the added line at `offset`."""
        skipped = max(0, min(offset - _CONTEXT, len(self.added) - _SHOWN))
        added = self.added[skipped : skipped + _SHOWN]
        before, removed = ([], []) if skipped else (self.before, self.removed[:_SHOWN])
        after = self.after if len(added) + len(removed) == len(self.added) + len(self.removed) else []
        kept = len(before) + len(after)
        old = f"{self.old_line - len(before)},{kept + len(removed)}"
        new = f"{self.new_line + skipped - len(before)},{kept + len(added)}"
        parts = ((" ", before), ("-", removed), ("+", added), (" ", after))
        lines = [sign + line.removesuffix("\r") for sign, part in parts for line in part]
        text = mask("\n".join([f"@@ -{old} +{new} @@", *lines]))  # before a cut can halve a secret
        return "\n".join(line[:_WIDTH] for line in text.split("\n"))


@dataclass(frozen=True, slots=True)
class FileDiff:
    old_path: str
    path: str
    edits: list[Edit]  # none for a binary file, or for a change of name or mode alone
    submodule: bool


def read_diffs(repo: Path, steps: Sequence[tuple[str, str]]) -> list[list[FileDiff]]:
    """For each (old, new) pair of commits. The old one is empty for a first commit."""
    asked = "".join(f"{new} {old}".strip() + "\n" for old, new in steps)
    printed = "\n" + git(repo, *_DIFF, *_OPTIONS, stdin=asked)
    return [[*map(_file, diff.split("\ndiff --git ")[1:])] for diff in printed.split("\n\0")[1:]]


def _file(text: str) -> FileDiff:
    header, *hunks = _HUNK.split(text)
    if renamed := _RENAMED.search(header):
        old_path, path = map(_unquoted, renamed.groups())
    else:
        twice = header.partition("\n")[0]
        old_path = path = _unquoted(twice[: len(twice) // 2])
    edits: list[Edit] = []
    for at in range(0, len(hunks), 5):
        old, none_old, new, none_new, body = hunks[at : at + 5]
        # An empty side is numbered by the line before it.
        edits += _edits(path, int(old) + bool(none_old), int(new) + bool(none_new), body)
    return FileDiff(old_path, path, edits, bool(re.search(r"^\w+ .* 160000$", header, re.MULTILINE)))


def _edits(path: str, old: int, new: int, body: str) -> Iterator[Edit]:
    lines = [line for line in body.split("\n") if line and line[0] != "\\"]
    context: list[str] = []
    edit = None
    for unchanged, found in groupby(lines, lambda line: line[0] == " "):
        run = list(found)
        if unchanged:
            context = [line[1:] for line in run]
            old, new = old + len(run), new + len(run)
            if edit:
                edit.after = context[:_CONTEXT]
        else:
            removed, added = ([line[1:] for line in run if line[0] == sign] for sign in "-+")
            yield (edit := Edit(path, old, new, removed, added, context[-_CONTEXT:], []))
            old, new = old + len(removed), new + len(added)


def _unquoted(path: str) -> str:
    """Git writes an unusual name as a C string."""
    if not path.startswith('"'):
        return path
    spelled = codecs.decode(path[1:-1].encode(errors="surrogateescape"), "unicode_escape")
    return spelled.encode("latin-1").decode(errors="surrogateescape")
