"""What the ranking works on: a change, the tests that could run, and the changes that broke tests before."""

from dataclasses import dataclass
from typing import NamedTuple


class Candidate(NamedTuple):
    id: str
    path: str  # its file or, where reports give none, its class
    module: str = ""
    scenario: str = ""
    seconds: float = 0.0
    added: float = 0.0  # when it joined the catalogue


@dataclass(frozen=True)
class Change:
    files: tuple[str, ...]  # both names of a renamed file, and deleted files too
    modules: frozenset[str] = frozenset()
    mentions: tuple[str, ...] = ()  # files that name what it changes
    new_after: float = float("inf")  # tests added after this are new with the change


@dataclass(frozen=True)
class Breakage:
    files: tuple[str, ...]
    failed: tuple[str, ...]
