"""What changed between a good revision and a bad one, arranged to be matched against many failures."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from failure_analysis.suspects.blame import Deed, Mark, blame
from failure_analysis.suspects.commits import Commit, main_line
from failure_analysis.suspects.outline import Block
from failure_analysis.suspects.tree import Role, Tree, is_source, role_of
from failure_analysis.words import terms
from testyard_base.git import commit_of

Vector = NDArray[np.float32]

_COMMENT = re.compile(r"\s*(//|/?\*( |\*|/|$)|# |#$|$)")


@dataclass(eq=False, slots=True)
class Spot:
    """One edit's lines within one function, where they stand in the bad revision."""

    commit: int  # its place in `Changes.commits`
    path: str
    blocks: tuple[Block, ...]  # around it, outermost first
    role: Role  # prose, if it changed only comments
    mark: Mark
    lines: dict[int, int]  # by line, the offset in the edit
    text: list[str]

    @property
    def fresh(self) -> bool:
        return self.mark.deed is not Deed.TOUCHED

    @property
    def place(self) -> str:
        return f"{self.blocks[-1].name} in {self.path}" if self.blocks else self.path


class Index:
    """BM25 over sets of terms, one for each commit."""

    def __init__(self, bags: Sequence[Set[str]]) -> None:
        having = defaultdict(list)
        for place, bag in enumerate(bags):
            for term in bag:
                having[term].append(place)
        self._having = dict(having)
        self._arrays: dict[str, NDArray[np.intp]] = {}
        sizes = np.array([len(bag) for bag in bags], np.float32)
        self._filled = max(1, np.count_nonzero(sizes))
        self._brevity = 2.2 / (1 + 1.2 * (0.25 + 0.75 * sizes * self._filled / max(sizes.sum(), 1)))

    def rarity(self, term: str) -> float:
        count = len(self._having.get(term, ()))
        return math.log(1 + (self._filled - count + 0.5) / (count + 0.5))

    def scores(self, query: Iterable[str]) -> Vector:
        found = np.zeros(len(self._brevity), np.float32)
        for term in sorted(self._having.keys() & query):
            if term not in self._arrays:
                self._arrays[term] = np.array(self._having[term])
            found[self._arrays[term]] += self.rarity(term)
        return np.asarray(found * self._brevity, np.float32)


class Changes:
    """Read it once for a range. `repo` may be bare. Raises `BadInput` for a range that cannot be read."""

    def __init__(self, repo: Path, good: str, bad: str) -> None:
        self.good, self.bad = commit_of(repo, good), commit_of(repo, bad)
        self.line = main_line(repo, self.good, self.bad)
        self.landings = {each: step for step in self.line for each in (*step.merged, step)}
        self.commits: list[Commit] = list(self.landings)
        """Oldest first."""
        self.submodules = {file.path for each in self.line for file in each.files if file.submodule}
        self.tree = Tree(repo, self.bad)
        self.spots = self._spots()
        self.by_path: dict[str, list[Spot]] = defaultdict(list)
        self.by_commit: list[list[Spot]] = [[] for _ in self.commits]
        for spot in self.spots:
            self.by_commit[spot.commit].append(spot)
            if spot.role is not Role.PROSE:
                self.by_path[spot.path].append(spot)

    def _spots(self) -> list[Spot]:
        marks = list(blame(self.line))
        self.tree.load(path for path, _, _ in marks if is_source(path))
        places = {each: place for place, each in enumerate(self.commits)}
        spots: dict[object, Spot] = {}
        for path, line, mark in marks:
            role, blocks = role_of(path), tuple[Block, ...]()
            text = (
                mark.edit.removed if mark.deed is Deed.CUT else mark.edit.added[mark.offset : mark.offset + 1]
            )
            if path in self.submodules:
                role = Role.PRODUCT
            elif line and is_source(path):
                outline = self.tree.outline(path)
                blocks = outline.around(line) or outline.around(line - (mark.deed is Deed.CUT))
                if mark.deed is Deed.WROTE and line < len(outline.lines) > 2:
                    text = [outline.lines[line]]
                text = [each for each in text if not _COMMENT.match(each)]
                role = role if text else Role.PROSE
            key = (mark.edit, mark.deed, path, blocks, role)
            if key not in spots:
                spots[key] = Spot(places[mark.commit], path, blocks, role, mark, {}, [])
            spots[key].lines[line] = mark.offset
            spots[key].text += text
        return list(spots.values())

    @cached_property
    def indexes(self) -> dict[str, Index]:
        texts: dict[str, list[set[str]]] = defaultdict(list)
        for commit, spots in zip(self.commits, self.by_commit, strict=True):
            code = [spot for spot in spots if spot.role is Role.PRODUCT and spot.fresh]
            tests = [spot for spot in spots if spot.role is Role.TEST and spot.fresh]
            texts["code"].append(terms(" ".join(line for spot in code for line in spot.text)))
            texts["places"].append(terms(" ".join(map(_names, code))))
            texts["tests"].append(terms(" ".join(f"{_names(spot)} {' '.join(spot.text)}" for spot in tests)))
            texts["message"].append(terms(commit.message[:1000]) if code else set())
        return {name: Index(texts[name]) for name in ("code", "places", "tests", "message")}


def _names(spot: Spot) -> str:
    return " ".join([spot.path.rpartition(".")[0] or spot.path, *(block.name for block in spot.blocks)])
