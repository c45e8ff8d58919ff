"""What a question says about code: its words, identifiers, phrases and paths."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from testyard_base.bm25 import tokenize

MAX_CHARS = 100_000
TITLE_WEIGHT = 3.0

WORD = re.compile(r"\w+")
_BOILERPLATE = re.compile(
    r"<!--.{0,2000}?-->"  # an issue template's instructions
    r"|^[-* \t]*[\w.-]{1,40}(?:[: \t]++|==)(?:v?\d+\.\d[\w.+-]*|None)[ \t]*$"  # a list of installed versions
    r"|(?:^[-* ]*[\w -]{1,20}: [^\n]{1,150}\n\n?){6,}"  # a description of the reporter's machine
    r"|(?<=\n)(?:#{2,6} [^\n]{1,60}|\*\*[\w ?:]{1,60}\*\*:? *)$"  # a template's headings
    r"|</?(?:details|summary)>",
    re.DOTALL | re.MULTILINE,
)
_URL = re.compile(r"https?://\S+")
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_CODE_LIKE = re.compile(r"(?<=\w\.)\w+|\b\w+(?=[(.]\w|\()|\b(?=\w*(?:_|[a-z][A-Z]))\w+")
_MEMBER = re.compile(r"\b(?=(\w+)(?:\.|::|#|->)(\w+))")
_PATH = re.compile(
    r"(?<![\w./-])(?P<path>[\w./-]+\.[A-Za-z]\w{0,5})\b(?:(?:\", line |:|#L|\(|:line )(?P<line>\d{1,7}))?"
)
_DOTTED = re.compile(r"\b\w+(?:(?:\.|::)\w+)+")
_OUTERMOST_FIRST = re.compile(r"most recent call last|\.py\b")


@dataclass(frozen=True)
class Mention:
    path: str
    line: int | None


@dataclass(frozen=True)
class Question:
    terms: dict[str, float]
    """Stems, weighted by where and how often they occur."""
    names: dict[str, float]
    """Words that may name something in the code, weighted by how much they look like it."""
    members: set[tuple[str, str]]
    """`Owner.member` pairs."""
    phrases: set[tuple[str, ...]]
    """Runs of words, to find a quoted message or line of code."""
    mentions: list[Mention]
    modules: set[str]
    """Dotted names, as paths."""


def parse_question(text: str) -> Question:
    if len(text) > MAX_CHARS:  # a pasted log: the request is at one end and the failure at the other
        text = f"{text[: MAX_CHARS // 2]}\n{text[-MAX_CHARS // 2 :]}"
    text = _BOILERPLATE.sub(" ", "\n".join(text.splitlines())).replace("\\", "/").strip()
    prose = _URL.sub(" ", text)
    title = prose.partition("\n")[0][:300]
    terms = {term: 1 + math.log(count) for term, count in Counter(tokenize(prose)).items()}
    for term in set(tokenize(title)) & terms.keys():
        terms[term] += TITLE_WEIGHT
    names = _names(prose)
    for name, weight in _names(title).items():
        names[name] = names.get(name, 0) + TITLE_WEIGHT * weight
    modules = {re.sub(r"\.|::", "/", name) for name in _DOTTED.findall(prose)}
    return Question(
        terms, names, set(_MEMBER.findall(prose)), phrases(WORD.findall(prose)), _mentions(text), modules
    )


def phrases(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:], words[3:], strict=False))


def _names(text: str) -> dict[str, float]:
    names = dict.fromkeys(WORD.findall(text), 0.2)
    names |= dict.fromkeys(WORD.findall(" ".join(_CODE.findall(text))), 0.5)
    return names | dict.fromkeys(_CODE_LIKE.findall(text), 1.0)


def _mentions(text: str) -> list[Mention]:
    """Files that the text names, with the frames of a stack trace from the error outwards."""
    found = [(match["path"], match["line"]) for match in _PATH.finditer(text)]
    if _OUTERMOST_FIRST.search(text):
        found.reverse()
    return [Mention(path, int(line) if line else None) for path, line in dict.fromkeys(found)]
