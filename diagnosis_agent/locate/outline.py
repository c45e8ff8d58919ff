"""Cut a source file of any language into pieces that begin at its definitions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

MAX_LINES = 60

_DEFINITION = re.compile(
    r"""\n(?P<indent>[ \t]*+)(?:
        # after a keyword: Python, Go, Rust, Ruby, JavaScript, Kotlin, Swift, Perl, Elixir, types, macros
        (?:(?:pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|export|default|async
             |unsafe|override|open|data|sealed|partial|typedef|local|suspend)[ ])*+
        (?:def|defp|defmodule|class|func|fn|fun|function|sub|struct|enum|trait|interface|impl|module|type
             |record|\#define|macro_rules!)
        [ ](?:\([^)\n]{0,80}\)[ ]|self\.)?(?P<keyword>\w++)
        (?=[ ]?[^\w ,.*]|[ ](?:struct|interface|extends|implements|for|do)\b)
        # a function held in a variable, or a constant
      | (?:export[ ])?(?:const|let|var)[ ](?P<variable>\w++)[ ]=[ ]
        (?:async[ ])?(?:function|\([^)\n]{0,200}\)[^=\n]{0,60}=>)
      | (?<=\n)(?P<constant>[A-Z_][A-Z\d_]{2,}+)[ ]?[:=]
        # a signature and its brace: C, C++, Java, C#, methods in JavaScript, shell
      | (?!(?:if|else|for|foreach|while|switch|catch|return|new|do|try|using|with|elif|assert|match)\b)
        (?:[\w<>\[\],.?:]++[ *&]++){0,6}(?:\w++::)*+(?P<signature>\w++)
        [ ]?\([^;{}()]{0,400}+\)[\w ,.:<>\[\]]{0,80}+\s{0,40}+\{
    )""",
    re.VERBOSE,
)
_LEADS_IN = ("@", "#", "//", "/*", "*", "--")


@dataclass(frozen=True)
class Piece:
    start: int
    end: int
    name: str
    """The definition that it is, or goes on with."""
    owner: str
    """The definition around that one, such as a method's class."""
    text: str


def pieces(text: str) -> Iterator[Piece]:
    lines = text.removesuffix("\n").split("\n")
    starts = [(0, "", ""), *_definitions(text, lines), (len(lines), "", "")]
    for (start, name, owner), (end, _, _) in pairwise(starts):
        parts = -(-(end - start) // MAX_LINES)
        for part in range(parts):
            first, last = (start + (end - start) * n // parts for n in (part, part + 1))
            yield Piece(first + 1, last, name, owner, "\n".join(lines[first:last]))


def _definitions(text: str, lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each definition's first line (from 0, with the comments and decorators above it), name and owner."""
    around: list[tuple[int, str]] = []
    line = position = 0
    for match in _DEFINITION.finditer(f"\n{text}"):
        previous, line = line, line + text.count("\n", position, match.start())
        position = match.start()
        indent, name = len(match["indent"]), match[match.lastindex or 0]
        while around and around[-1][0] >= indent:
            around.pop()
        first = line
        while first > previous + 1 and lines[first - 1].lstrip().startswith(_LEADS_IN):
            first -= 1
        yield first, name, around[-1][1] if around else ""
        around.append((indent, name))
