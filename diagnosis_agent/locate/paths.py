"""What a file's path says: whether the question names it, and whether it is the product's own code."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from diagnosis_agent.locate.question import Question
from testyard_base.paths_of_tests import belongs_to_tests

_ASIDE = re.compile(
    r"(^|/)(docs?|examples?|samples?|(\w+_)?bench(marks?)?|_?vendor\w*|third_?party|locales?"
    r"|[^/]+\.(dist|egg)-info|\.\w+)/|\.(min\.\w+|pb\.\w+|pyi|d\.ts)$",
    re.IGNORECASE,
)
_NOT_CODE = re.compile(
    r"\.(md|rst|txt|adoc|html?|css|json|jsonl|ipynb|xml|svg|csv|tsv|lock|sum|map|log|pot?|snap|patch|diff|ya?ml"
    r"|toml|cfg|ini)$|(^|/)[A-Z_-]+$"
)
_MAX_NAMESAKES = 3


def prior(path: str) -> float:
    """Tests, manuals and data repeat a question's words, but the answer is seldom in them."""
    aside = belongs_to_tests(path) or _ASIDE.search(path)
    return (0.5 if aside else 1) * (0.5 if _NOT_CODE.search(path) else 1)


def mentioned(question: Question, paths: list[str]) -> Iterator[tuple[str, int | None, float]]:
    """(path, line, weight) for each file, stack frame and module of the question that is in the tree."""
    by_name, by_stem = defaultdict(list), defaultdict(list)
    for path in paths:
        name = path.rpartition("/")[2]
        by_name[name].append(path)
        by_stem[name.partition(".")[0]].append(path)
    depth = 0
    for mention in question.mentions:
        matches = _closest(mention.path, by_name.get(mention.path.rpartition("/")[2], []))
        for path in matches:
            yield path, mention.line, 1 / len(matches) / (1 + depth / 2 if mention.line else 1)
        depth += bool(matches and mention.line)
    for module in sorted(question.modules):
        parts = module.split("/")
        for end in range(2, min(len(parts), 12) + 1):
            tail = "/".join(parts[end - 2 : end])
            matches = [path for path in by_stem.get(parts[end - 1], []) if f"/{tail}." in f"/{path}"]
            yield from ((path, None, 0.5 / len(matches)) for path in matches[:_MAX_NAMESAKES])


def _closest(written: str, namesakes: list[str]) -> list[str]:
    """The files whose folders agree best with a path from another machine."""
    parts = written.removeprefix("./").split("/")[::-1]
    shared = {path: _shared_length(parts, path.split("/")[::-1]) for path in namesakes}
    best = max(shared.values(), default=0)
    # A name alone is not enough when both have a folder and those differ: that is another project's file.
    closest = [p for p in namesakes if shared[p] == best and (best > 1 or len(parts) == 1 or "/" not in p)]
    return closest if len(closest) <= _MAX_NAMESAKES else []


def _shared_length(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))
