"""The evidence that a change will break a test: a number per signal and test, mostly from 0 to 1."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from testyard.selection.words import (
    Scores,
    WordIndex,
    bags,
    could_be,
    folder_and_name,
    numbered,
    numbering,
    words,
)

MAX_NAMES = 500  # of a larger change, the rarest names are compared one by one, and the rest in bulk
_BROAD = frozenset(words("integration end cluster server smoke system functional"))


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


class _Files(NamedTuple):
    names: frozenset[str]
    words: frozenset[str]


@lru_cache(maxsize=2048)
def _read(files: tuple[str, ...]) -> _Files:
    places = [folder_and_name(file) for file in files]
    found = frozenset(word for place in places for part in place for word in words(part))
    return _Files(frozenset(name for _, name in places), found)


def standing(values: Scores) -> Scores:
    """1 for the highest value, falling with the logarithm of the rank; 0 for a value of 0."""
    _, group, sizes = np.unique(-values.round(9), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return np.where(values > 0, 1 - np.log(ranks) / math.log(len(values) + 1), 0)


class Catalogue:
    """Tests, indexed once for any number of changes."""

    def __init__(self, tests: Sequence[Candidate], modules: Mapping[str, str] | None = None) -> None:
        """`modules` gives the module of a path, for the tests that name none."""
        self.tests = tests
        self.positions = {test.id: position for position, test in enumerate(tests)}
        self.modules = [test.module or (modules or {}).get(test.path, "") for test in tests]
        paths, folders, self._name_numbers, vocabulary = numbering(), numbering(), numbering(), numbering()
        path_of = numbered([test.path for test in tests], paths)
        places = list(map(folder_and_name, paths))
        self.folders = numbered([folder for folder, _ in places], folders)[path_of]
        name_of = numbered([name for _, name in places], self._name_numbers)[path_of]
        self._by_name = np.argsort(name_of)
        self._name_starts = np.cumsum([0, *np.bincount(name_of).tolist()])

        folder_words = bags(folders, vocabulary)
        name_words = bags(self._name_numbers, vocabulary).of(name_of)
        scenario_words = bags([test.scenario for test in tests], vocabulary)
        self._folders = WordIndex(vocabulary, folder_words)
        self._names = WordIndex(vocabulary, name_words)
        self._everything = WordIndex(vocabulary, folder_words.of(self.folders), name_words, scenario_words)

        self._added = np.array([test.added for test in tests])
        depths = np.array([folder.count("/") for folder in folders])[self.folders]
        self._constant = {
            "shallow": 1 - np.cumsum(np.bincount(depths))[depths] / len(tests),
            "broad": np.sign(self._names.mean_likeness([_BROAD])),
            "young": standing(self._added - self._added.min()),
        }

    def _named(self, name: str) -> list[int]:
        if (number := self._name_numbers.get(name)) is None:
            return []
        return list(self._by_name[self._name_starts[number] : self._name_starts[number + 1]].tolist())

    def tests_in(self, files: Iterable[str]) -> set[int]:
        found: set[int] = set()
        for file in files:
            folder, name = folder_and_name(file)
            if file.endswith("_test.go"):  # Go's reports name only the package
                namesakes = self._named(folder_and_name(folder)[1])
                found.update(at for at in namesakes if self.tests[at].path.endswith(folder))
            else:
                namesakes = self._named(name)
                exact = [at for at in namesakes if self.tests[at].path == file]
                found.update(exact or (at for at in namesakes if could_be(self.tests[at].path, file)))
        return found

    def signals(self, change: Change, history: Sequence[Breakage]) -> dict[str, Scores]:
        """`history` is oldest first."""
        return {
            "module": np.fromiter(map(change.modules.__contains__, self.modules), float),
            "changed": self._marks(self.tests_in(change.files)),
            "reference": self._marks(self.tests_in(change.mentions)),
            "new": (self._added > max(change.new_after, self._added.min())).astype(float),
            **self._constant,
            **self._likeness(change.files),
            **self._past(_read(change.files), history),
        }

    def _likeness(self, files: tuple[str, ...]) -> dict[str, Scores]:
        names = {words(name) for name in _read(files).names} - {()}
        rarest = heapq.nlargest(MAX_NAMES, map(frozenset, sorted(names)), key=self._names.weight)
        alike, held = self._names.best_likeness(rarest)
        folders = [set(words(folder)) for folder, _ in map(folder_and_name, files)]
        whole = self._everything.mean_likeness([_read(files).words])
        return {
            "same_name": (alike > 0.9999).astype(float),
            "name": alike,
            "name_standing": standing(alike),
            "name_held": held,
            "folder": self._folders.mean_likeness(folders)[self.folders],
            "path": whole,
            "path_standing": standing(whole),
        }

    def _past(self, now: _Files, history: Sequence[Breakage]) -> dict[str, Scores]:
        often, lately, same_files, like_files = np.zeros((4, len(self.tests)))
        weight = self._everything.weight
        size = weight(now.words)
        for age, breakage in enumerate(reversed(history), 1):
            failed = [self.positions[test] for test in breakage.failed if test in self.positions]
            if not failed:
                continue
            then = _read(breakage.files)
            blame = 1 / math.sqrt(len(breakage.failed))  # a run that fails everything says little of each
            often[failed] += blame
            lately[failed] += blame / age
            if shared := len(now.names & then.names):
                same_files[failed] += blame * shared / math.sqrt(len(now.names) * len(then.names))
            like_files[failed] += blame * weight(now.words & then.words) ** 2 / size / weight(then.words)
        by_folder = (np.bincount(self.folders, often) / (np.bincount(self.folders) + 2))[self.folders]
        return {
            "failed_often": np.log1p(often),
            "failed_lately": standing(lately),
            "failed_with_files": np.sqrt(same_files),
            "kin_failed": np.log(self._everything.lift(np.sqrt(like_files))) / 3,
            "folder_failed": np.sqrt(by_folder / (by_folder.max() + 1e-9)),
        }

    def _marks(self, positions: set[int]) -> Scores:
        marks = np.zeros(len(self.tests))
        marks[list(positions)] = 1
        return marks
