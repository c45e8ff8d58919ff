"""The example's past: a first commit whose unit tests pass, and a day of commits, two of which break them."""

import os
from pathlib import Path
from typing import NamedTuple

from testyard_base.git import git

# The user's git settings, such as commit signing, must not get in the way.
_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_ALONE |= {f"GIT_{who}_NAME": "Testyard demo" for who in ("AUTHOR", "COMMITTER")}
_ALONE |= {f"GIT_{who}_EMAIL": "demo@localhost" for who in ("AUTHOR", "COMMITTER")}


class Edit(NamedTuple):
    subject: str
    path: str
    before: str
    after: str  # as the example has it


DAY = (
    Edit("Say what the figures are of", "pantry/stats.py", "Figures.", "Latency figures."),
    Edit("Give the cache more rounds", "pantry/search.py", "2_000_000", "3_000_000"),
    Edit("Read a length as one expression", "pantry/codec.py", "data[1:3]", "data[1:2]"),
    Edit("Explain the example", "README.md", "A store", "A small key-value store"),
    Edit("Try longer values", "tests/unit/test_codec.py", "1100", "2100"),
    Edit(
        "Simplify percentile",
        "pantry/stats.py",
        "min(int(len(ordered) * percent / 100), len(ordered) - 1)",
        "int(len(ordered) * percent / 100)",
    ),
    Edit("Write the marker in hexadecimal", "pantry/codec.py", "LONG = 255", "LONG = 0xFF"),
)


def commit_yesterday(project: Path) -> None:
    for edit in DAY:
        _replace(project / edit.path, edit.after, edit.before)
    git(project, "init", "--initial-branch=main", env=_ALONE)
    git(project, "add", ".", env=_ALONE)
    git(project, "commit", "--message=Add Pantry", env=_ALONE)


def commit_today(project: Path) -> None:
    for edit in DAY:
        _replace(project / edit.path, edit.before, edit.after)
        git(project, "commit", f"--message={edit.subject}", edit.path, env=_ALONE)


def _replace(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new, 1))
