"""Find the functions, classes and tests of a source file in any language, by openings and indentation."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_SLASHES = re.compile(rf"({_STRING})|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_HASHES = re.compile(rf"^[ \t]*+r?(?s:\"\"\".*?\"\"\"|'''.*?''')|({_STRING})|(?<!\S)#.*", re.MULTILINE)
_HASHED = re.compile(r"(\.(pyi?|rb|sh|bats|p[lm]|t|tcl|exs?|r|ya?ml|toml|cfg|cmake|mk)|Makefile|Lists\.txt)$")
_OPENING = re.compile(
    r"""^([ \t]*+)
    (?!(?:if|else|for|while|switch|return|catch|case|do|with|assert|new|throw|elif|go|defer)\b)(?:
      (?:[\w()]+\ ){0,4}?(?:def|fn|fun|sub|proc|function\*?|func(?:\ \([^)]*\))?)\ +([\w$:.]+)
    | (?:\w+\ ){0,3}?(?:class|struct|impl|trait|interface|enum|type|module)\ +(\w+)[^;\n]*$
    | (?:\w+\.)?(?:it|test|describe|context|Run|TEST_CASE|SECTION)[(\ ]\s*["'`{](.+?)["'`}]
    | [A-Z_]*TEST[A-Z_]*\((?:\w+,\s*)?(\w+)\)
    | (?:(?:export|const|let|var)\ )*([\w$.]+)(?:\[.*\])?\ ?[=:].{0,40}?(?:\bfunction\b|=>\ \{|\bfunc\()
    | (?:[\w:<>,*&\[\]]++[ \t]++){0,8}[*&]*([\w:~]++)\((?:[^;(){}]|\([^;(){}]*+\)){0,600}+\)[^;{}()=]{0,80}+\{
    | (?:(?:export|const|let|var|static)\ )*(?<![ \t]{2})(?<!\t)([\w.]+)(?:\[\w*\])?\ =\ .*[({\[]$
    )""",
    re.MULTILINE | re.VERBOSE,
)


class Block(NamedTuple):
    name: str
    first: int  # lines, counted from 1
    last: int


class Outline:
    def __init__(self, path: str, text: str) -> None:
        comments = _HASHES if _HASHED.search(path) else _SLASHES
        self._code = comments.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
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

    def _blocks(self) -> Iterator[Block]:
        code, first, seen = self._code, 1, 0
        for match in _OPENING.finditer(code):
            first, seen = first + code.count("\n", seen, match.start()), match.start()
            end = _closing(len(match[1])).search(code, match.end())
            last = first + code.count("\n", seen, end.start() if end else None)
            name = match[match.lastindex or 0]
            yield Block(name if match[4] else re.split(r"[:.]", name)[-1], first, last)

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

    def text(self, first: int, last: int) -> str:
        return "\n".join(self.lines[max(first, 1) : last + 1])


@cache
def _closing(indent: int) -> re.Pattern[str]:
    """The next line that is indented no deeper, unless it goes on with the opening or is a label."""
    return re.compile(rf"\n[ \t]{{0,{indent}}}(?![\s{{)#]|(?!else|try|finally)\w+:[ \t]*\n)")
