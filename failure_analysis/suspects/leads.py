"""The direct links from a failure to changed spots."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from failure_analysis.suspects.clues import Clues
from failure_analysis.suspects.history import History, Spot
from failure_analysis.suspects.outline import Outline
from failure_analysis.suspects.tree import Role, stem
from failure_analysis.words import NAME, words

KINDS = (
    "stack line", "stack function", "stack file", "quoted", "called", "namesake", "imported",
    "failing line", "test", "test data",
)  # fmt: skip
OF_TESTS = KINDS[-3:]
"""These lead to a change of the tests, which tells on the rest of its commit too."""

_STRING = re.compile(r"""(["'`])(.*?)\1""")
_PLACEHOLDER = re.compile(r"%\S+|\$?\{[^}]*\}|\\.")
_IMPORT = re.compile(r"import|include|require|\buse\b")


class Lead(NamedTuple):
    kind: str
    spots: Sequence[int]  # their numbers
    strength: float  # up to 1
    about: str = ""
    line: int = 0


class Leads:
    def __init__(self, history: History) -> None:
        self._history = history
        self._by_path = {path: [spot.number for spot in spots] for path, spots in history.by_path.items()}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_word: dict[str, set[str]] = defaultdict(set)  # of the product's files' names
        self._by_function: dict[str, list[int]] = defaultdict(list)
        self._by_quote: dict[str, dict[str, list[Spot]]] = defaultdict(lambda: defaultdict(list))
        for path, spots in history.by_path.items():
            self._by_stem[stem(path)].append(path)
            if spots[0].role is Role.PRODUCT:
                for word in words(stem(path)):
                    self._by_word[word].add(path)
                for spot in spots:
                    self._by_function[spot.blocks[-1].name if spot.blocks else ""].append(spot.number)
                    for quote in _quotes(spot):
                        self._by_quote[max(NAME.findall(quote), key=len, default="")][quote].append(spot)
        self._at_frame, self._by_test_file = cache(self._frame_leads), cache(self._file_leads)

    def of(self, clues: Clues) -> Iterator[Lead]:
        for depth, (path, line) in enumerate(clues.stack):
            for lead in self._at_frame(path, line):
                yield lead._replace(strength=lead.strength / (1 + depth / 2))
        yield from self._quoted(clues.output)
        yield from self._in_test(clues)
        if test := clues.test:
            yield from self._by_test_file(test.path, test.outline)
            for name in sorted(test.names & self._by_function.keys()):
                yield Lead("called", self._by_function[name], (1 + test.outline.rarity(name.lower())) / 2)

    def _frame_leads(self, path: str, line: int) -> list[Lead]:
        if path not in self._by_path:
            return []
        found = [Lead("stack file", self._by_path[path], 1)]
        function = self._history.tree.outline(path).around(line)[-1:]
        place = f"{function[0].name} in {path}" if function else path
        for spot in self._history.by_path[path]:
            if path in self._history.submodules or (function and function[0] in spot.blocks):
                nearest = min(spot.marks, key=lambda other: abs(other - line))
                strength = 30 / (30 + abs(nearest - line))
                found.append(Lead("stack function", [spot.number], strength, place, nearest))
            if line and spot.wrote(line):
                found.append(Lead("stack line", [spot.number], 1, "", line))
        return found

    def _file_leads(self, path: str, outline: Outline) -> list[Lead]:
        own, found = words(stem(path)), []
        for other in sorted({other for word in own for other in self._by_word.get(word, ())}):
            name = words(stem(other))
            found.append(Lead("namesake", self._by_path[other], len(name & own) / len(name | own), path))
        imported = NAME.findall(" ".join(filter(_IMPORT.search, outline.lines[:80])))
        others = [other for name in sorted(self._by_stem.keys() & imported) for other in self._by_stem[name]]
        return found + [Lead("imported", self._by_path[other], 1, path) for other in others]

    def _in_test(self, clues: Clues) -> Iterator[Lead]:
        by_path, test = self._history.by_path, clues.test
        for path, line in clues.test_stack[:1]:
            yield Lead(
                "failing line", [s.number for s in by_path.get(path, ()) if s.wrote(line)], 1, "", line
            )
        for spot in by_path.get(test.path, ()) if test else ():
            if test and (
                line := next((n for n in spot.marks if test.block.first <= n <= test.block.last), 0)
            ):
                yield Lead("test", [spot.number], 1, "", line)
        text = f"{test.text if test else ''} {clues.output}"
        framed = {place.path for place in clues.test_stack} | {test and test.path}
        for name in sorted(self._by_stem.keys() & NAME.findall(text)):
            for path in self._by_stem[name]:
                if by_path[path][0].role is Role.TEST and path not in framed and path.split("/")[-1] in text:
                    yield Lead("test data", self._by_path[path], 1)

    def _quoted(self, said: str) -> Iterator[Lead]:
        for name in sorted(self._by_quote.keys() & NAME.findall(said)):
            for quote, spots in self._by_quote[name].items():
                if quote in said:
                    strength = min(1, len(quote) / 30) / len({spot.commit for spot in spots})
                    yield Lead("quoted", [spot.number for spot in spots], strength, quote)


def _quotes(spot: Spot) -> set[str]:
    """The strings in its lines, less their placeholders."""
    strings = (text for line in spot.text.values() for _, text in _STRING.findall(line[:400]))
    pieces = (piece.strip() for text in strings for piece in _PLACEHOLDER.split(text))
    return {piece for piece in pieces if 8 <= len(piece) <= 120}
