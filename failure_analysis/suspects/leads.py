"""The direct links from a failure to a changed spot. Each comes with the words that tell of it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from failure_analysis.suspects.blame import Deed
from failure_analysis.suspects.changes import Changes, Spot
from failure_analysis.suspects.clues import Clues
from failure_analysis.suspects.tree import Role, stem
from failure_analysis.words import NAME, words

SENTENCES = {
    "stack line": "It changed {about}, which is on the failure's stack.",
    "stack function": "It changed {place}, which is on the failure's stack.",
    "stack file": "It changed {path}, which is on the failure's stack.",
    "called": "It changed {place}, and the failing test uses that name.",
    "reached": "It changed {place}, to which the failing test can lead through {about}.",
    "namesake": "It changed {path}, whose name is like that of the failing test.",
    "quoted": "It changed a line of {path} that has the failure's words “{about}”.",
    "failing line": "It changed {about}, where the test fails.",
    "test": "It changed the failing test in {path}.",
    "test file": "It changed {path}, which holds the failing test.",
    "test data": "It changed {path}, which the failing test or its output names.",
    "test quoted": "It changed a line of {path} that has the failure's words “{about}”.",
    "broke before": "It changed {path}, as did a commit that broke these tests before.",
}
_STRING = re.compile(r"""(["'`])(.*?)\1""")
_PLACEHOLDER = re.compile(r"%\S+|\$?\{[^}]*\}|\\.")
_FAINT = 0.3  # of a lead, if the commit only moved the lines or they have been rewritten since
_LONGEST = 400  # lines of a function that are searched for calls


class Lead(NamedTuple):
    kind: str
    spot: Spot
    strength: float  # up to 1
    about: str = ""
    line: int = 0

    @property
    def sentence(self) -> str:
        return SENTENCES[self.kind].format(about=self.about, place=self.spot.place, path=self.spot.path)


class Leads:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._by_function: dict[str, list[Spot]] = defaultdict(list)
        self._by_stem: dict[frozenset[str], list[Spot]] = defaultdict(list)
        self._by_data: dict[str, list[Spot]] = defaultdict(list)
        self._by_quote: dict[str, dict[str, list[Spot]]] = defaultdict(lambda: defaultdict(list))
        for path, spots in changes.by_path.items():
            name = frozenset(words(stem(path)))
            for spot in spots:
                if spot.role is Role.PRODUCT:
                    self._by_stem[name].append(spot)
                    for block in spot.blocks:
                        self._by_function[block.name].append(spot)
                elif spot.role is Role.TEST:
                    self._by_data[stem(path)].append(spot)
                for quote in _quotes(spot):
                    self._by_quote[max(NAME.findall(quote), key=len, default="")][quote].append(spot)

    def of(self, clues: Clues) -> Iterator[Lead]:
        for find in (self._on_stack, self._in_test, self._by_calls, self._by_name, self._quoted):
            for lead in find(clues):
                yield lead if lead.spot.fresh else lead._replace(strength=lead.strength * _FAINT)

    def _on_stack(self, clues: Clues) -> Iterator[Lead]:
        for depth, (path, line) in enumerate(clues.stack):
            spots, share = self._changes.by_path.get(path, ()), 1 / (1 + depth / 2)
            function = self._changes.tree.outline(path).around(line)[-1:] if spots else ()
            for spot in spots:
                yield Lead("stack file", spot, share)
                if function and function[0] in spot.blocks:
                    nearest = min(spot.lines, key=lambda other: abs(other - line))
                    yield Lead("stack function", spot, share / (1 + abs(nearest - line) / 30), "", nearest)
                if line in spot.lines and spot.mark.deed is Deed.WROTE:
                    yield Lead("stack line", spot, share, f"{path}:{line}", line)

    def _in_test(self, clues: Clues) -> Iterator[Lead]:
        for path, line in clues.test_stack[:1]:
            for spot in self._changes.by_path.get(path, ()):
                if line in spot.lines and spot.mark.deed is Deed.WROTE:
                    yield Lead("failing line", spot, 1, f"{path}:{line}", line)
        if clues.test:
            path, block, _ = clues.test
            for spot in self._changes.by_path.get(path, ()):
                yield Lead("test file", spot, 1)
                if any(block.first <= line <= block.last for line in spot.lines):
                    yield Lead("test", spot, 1)
        text = f"{clues.source} {clues.said}"
        framed = {place.path for place in clues.test_stack} | {clues.test and clues.test.path}
        for name in sorted(self._by_data.keys() & NAME.findall(text)):
            for spot in self._by_data[name]:
                if spot.path not in framed and spot.path.rpartition("/")[2] in text:
                    yield Lead("test data", spot, 1)

    def _by_calls(self, clues: Clues) -> Iterator[Lead]:
        for name in sorted(clues.names & self._by_function.keys()):
            for spot in self._by_function[name]:
                if spot.blocks[-1].name == name:
                    yield Lead("called", spot, 1)
        for name in sorted(clues.names & self._reach.keys()):
            for function, steps in self._reach[name].items():
                yield from (Lead("reached", spot, 1 / steps, name) for spot in self._by_function[function])

    @cached_property
    def _reach(self) -> dict[str, dict[str, int]]:
        """For each function of the changed files, the changed ones that it leads to, with the distance."""
        callers: dict[str, set[str]] = defaultdict(set)
        for path, spots in self._changes.by_path.items():
            if any(spot.role is Role.PRODUCT for spot in spots):
                outline = self._changes.tree.outline(path)
                for name, first, last in outline.blocks:
                    for used in set(NAME.findall(outline.text(first, min(last, first + _LONGEST)))):
                        callers[used].add(name)
        reach: dict[str, dict[str, int]] = defaultdict(dict)
        for function in self._by_function:
            names = {function}
            for steps in (1, 2, 3):
                names = {caller for name in names for caller in callers.get(name, ())}
                if len(names) > 50:  # A name that so much code uses points nowhere.
                    break
                for name in names - {function}:
                    reach[name].setdefault(function, steps)
        return reach

    def _by_name(self, clues: Clues) -> Iterator[Lead]:
        own = words(stem(clues.test.path)) if clues.test else set()
        for name, spots in self._by_stem.items():
            if shared := len(name & own):
                yield from (Lead("namesake", spot, shared / len(name | own)) for spot in spots)

    def _quoted(self, clues: Clues) -> Iterator[Lead]:
        error = clues.failure.error
        said = " ".join([error.message, *error.detail]) if error.source else clues.said
        for name in sorted(self._by_quote.keys() & NAME.findall(said)):
            for quote, spots in self._by_quote[name].items():
                if quote in said:
                    strength = min(1, len(quote) / 30) / len({spot.commit for spot in spots})
                    for spot in spots:
                        yield Lead(
                            "test quoted" if spot.role is Role.TEST else "quoted", spot, strength, quote
                        )


def _quotes(spot: Spot) -> set[str]:
    """The strings in its lines, less their placeholders, and the whole lines of data files."""
    if not spot.blocks and spot.role is Role.TEST:
        pieces = spot.text
    else:
        strings = (text for line in spot.text for _, text in _STRING.findall(line))
        pieces = [piece for text in strings for piece in _PLACEHOLDER.split(text)]
    return {piece for piece in map(str.strip, pieces) if 8 <= len(piece) <= 120}
