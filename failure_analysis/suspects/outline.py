"""Find the functions, classes and tests of a source file in any language, by openings and indentation."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from failure_analysis.words import NAME, terms

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_STRINGS = re.compile(_STRING)
_TRIPLE = r"(?s:\"\"\".*?\"\"\"|\'\'\'.*?\'\'\')"
# The group is what only looks like a comment.
_SLASHES = re.compile(rf"({_STRING}|`[^`]*+`|//go:.*|\\.)|//.*|(?<![\w*/.])/\*(?s:.*?)(?:\*/|\Z)")
_HASHES = re.compile(rf"^[ \t]*+r?{_TRIPLE}|({_TRIPLE}|{_STRING})|(?<!\S)#.*", re.MULTILINE)
_HASHED = re.compile(r"(\.(pyi?|rb|sh|bats|p[lm]|t|tcl|exs?|r|ya?ml|toml|cfg|cmake|mk)|Makefile|Lists\.txt)$")
_OPENING = re.compile(
    r"""^([ \t]*+)
    (?!(?:if|else|for|while|switch|return|catch|case|do|with|assert|new|throw|elif|go|defer)\b)(?:
      (?:[\w()]+\ ){0,4}?(?:def|fn|fun|sub|proc|function\*?|func(?:\ \([^)]*\))?)\ +([\w$:.]+)
    | (?:\w+\ ){0,3}?(?:class|struct|impl|trait|interface|enum|type|module)\ +(\w++)(?![\ *&]+\w+\()[^;=\n]*$
    | (?:\w+\.)?(?:it|test|describe|context|Run|TEST_CASE|SECTION)[(\ ]\s*["'`{](?P<title>.+?)["'`}]
    | [A-Z_]*TEST[A-Z_]*\((?:\w+,\s*)?(?P<macro>\w+)\)
    | (?:(?:export|const|let|var)\ )*([\w$.]+?)(?:\.prototype\[.*\])?
      \ ?[=:].{0,40}?(?:\bfunction\b|=>\ \{|\bfunc\()
    | (?:[\w:<>,*&\[\]]++[ \t]++){0,8}[*&]*([\w:~]++)\((?:[^;(){}]|\([^;(){}]*+\)){0,600}+\)[^;{}()=]{0,80}+\{
    | (?:(?:export|const|let|var|static)\ )*(?<![ \t]{2})(?<!\t)([\w.]+)(?:\[\w*\])?\ =\ .*[({\[]$
    )""",
    re.MULTILINE | re.VERBOSE,
)


class Block(NamedTuple):
    name: str
    first: int  # lines, counted from 1
    last: int
    is_test: bool = False


class Outline:
    def __init__(self, path: str, text: str) -> None:
        comments = _HASHES if _HASHED.search(path) else _SLASHES
        self._code = comments.sub(_blank, text)
        self.lines = ["", *self._code.split("\n")]
        """Without comments, and counted from 1."""

    @cached_property
    def blocks(self) -> list[Block]:
        """Outer ones come before those within them."""
        return list(self._blocks())

    @cached_property
    def named(self) -> dict[str, list[Block]]:
        found: dict[str, list[Block]] = {}
        for block in self.blocks:
            found.setdefault(block.name, []).append(block)
        return found

    @cached_property
    def tests(self) -> list[Block]:
        """Those that hold no further tests."""
        found = [block for block in self.blocks if block.is_test]
        return [
            block
            for block, after in pairwise([*found, None])
            if block and not (after and after.first <= block.last)
        ]

    def _blocks(self) -> Iterator[Block]:
        code, first, seen = self._code, 1, 0
        for match in _OPENING.finditer(code):
            first, seen = first + code.count("\n", seen, match.start()), match.start()
            end = _closing(len(match[1])).search(code, match.end())
            last = first + code.count("\n", seen, end.start() if end else None)
            title = match["title"] or match["macro"]
            name = title or re.split(r"[:.]", match[match.lastindex or 0])[-1]
            yield Block(name, first, last, bool(title) or name.lower().startswith("test"))

    @cached_property
    def _nests(self) -> list[tuple[Block, ...]]:
        nests: list[tuple[Block, ...]] = [()] * len(self.lines)
        for block in self.blocks:
            nest = (*nests[block.first], block)
            nests[block.first : block.last + 1] = [nest] * (block.last + 1 - block.first)
        return nests

    def around(self, line: int) -> tuple[Block, ...]:
        """The blocks that hold a line, outermost first."""
        return self._nests[line] if line < len(self._nests) else ()

    def uses(self, first: int, last: int) -> set[str]:
        """The names in these lines, outside strings."""
        return set(NAME.findall(_STRINGS.sub("", self.text(first, last))))

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(term for at in range(0, len(self.lines), 20) for term in terms(self.text(at, at + 19)))

    def rarity(self, term: str) -> float:
        """Near 1 for a term that is in one part of the file alone, and near 0 for one that is everywhere."""
        parts = len(self.lines) / 20 + 3
        return math.log(parts / max(self._counts[term], 1)) / math.log(parts)

    def text(self, first: int, last: int) -> str:
        return "\n".join(self.lines[max(first, 1) : last + 1])


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[1] or ">>> " in match[0] else "\n" * match[0].count("\n")  # Doctests are code.


@cache
def _closing(indent: int) -> re.Pattern[str]:
    """The next line that is indented no deeper, unless it goes on with the opening or is a label."""
    return re.compile(rf"\n[ \t]{{0,{indent}}}(?![\s{{)#]|(?!else|try|finally)\w+:[ \t]*\n)")
