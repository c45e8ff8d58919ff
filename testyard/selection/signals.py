"""The evidence that a change will break a test: a number per signal and test, mostly from 0 to 1."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from testyard.selection.change import Breakage, Candidate, Change
from testyard.selection.words import Scores, WordIndex, folder_and_name, words

MAX_NAMES = 500  # of a larger change, the rarest names are compared one by one, and the rest in bulk
_BROAD = frozenset(words("integration end cluster server smoke system functional"))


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

    def __init__(self, tests: Sequence[Candidate]) -> None:
        self.tests = tests
        self.positions = {test.id: position for position, test in enumerate(tests)}
        self._places = [folder_and_name(test.path) for test in tests]
        self._name_words = [words(name) for _, name in self._places]
        numbers: dict[str, int] = {}
        self.folders = np.array([numbers.setdefault(folder, len(numbers)) for folder, _ in self._places])
        self._folders = WordIndex([set(words(folder)) for folder in numbers])
        self._names = WordIndex(list(map(set, self._name_words)))
        self._everything = WordIndex(
            [
                {*words(folder), *name, *words(test.scenario)}
                for (folder, _), name, test in zip(self._places, self._name_words, tests, strict=True)
            ]
        )
        self._added = np.array([test.added for test in tests])
        depths = np.array([folder.count("/") for folder in numbers])[self.folders]
        self._constant = {
            "shallow": 1 - np.cumsum(np.bincount(depths))[depths] / len(tests),
            "broad": self._flags(not _BROAD.isdisjoint(name) for name in self._name_words),
            "young": standing(self._added - self._added.min()),
        }

    def signals(self, change: Change, history: Sequence[Breakage]) -> dict[str, Scores]:
        """`history` is oldest first."""
        return {
            "module": self._flags(test.module in change.modules for test in self.tests),
            "reference": self._flags(test.path in change.references for test in self.tests),
            "new": (self._added > max(change.new_after, self._added.min())).astype(float),
            **self._constant,
            **self._likeness(change.files),
            **self._past(_read(change.files), history),
        }

    def _likeness(self, files: tuple[str, ...]) -> dict[str, Scores]:
        folders_by_name = defaultdict(list)
        for folder, name in map(folder_and_name, files):
            folders_by_name[name].append(folder)
        names = {words(name) for name in folders_by_name} - {()}
        rarest = heapq.nlargest(MAX_NAMES, map(frozenset, sorted(names)), key=self._names.weight)
        alike, held = self._names.best_likeness(rarest)
        folders = [set(words(folder)) for each in folders_by_name.values() for folder in each]
        whole = self._everything.mean_likeness([_read(files).words])
        return {
            "changed": self._flags(
                name in folders_by_name and any(_within(folder, other) for other in folders_by_name[name])
                for folder, name in self._places
            ),
            "same_name": self._flags(name in names for name in self._name_words),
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

    def _flags(self, values: Iterable[bool]) -> Scores:
        return np.fromiter(values, float, len(self.tests))


def _within(test_folder: str, file_folder: str) -> bool:
    """Reports leave out parts of a file's path: `org/app` may well be `core/src/test/java/org/app`."""
    parts = iter(file_folder.split("/"))
    return all(part in parts for part in test_folder.split("/") if part)
