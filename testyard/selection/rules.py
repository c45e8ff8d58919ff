"""Path rules: which files make up which module, kept in the repository under test."""

import re
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern
from pydantic import AfterValidator, BeforeValidator, model_validator

from testyard.core.fields import Section, Strings
from testyard.selection.diffs import RULES_FILE
from testyard_base.paths_of_tests import RUNNABLE_TESTS
from testyard_base.yaml_files import explained, parse_yaml


def _valid(patterns: list[str]) -> list[str]:
    matching(patterns, [])
    return [
        pattern.strip().removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns
    ]


Patterns = Annotated[Strings, AfterValidator(_valid)]


class Module(Section):
    paths: Patterns  # its sources and its tests
    uses: Strings = []


@dataclass(frozen=True)
class Reach:
    modules: frozenset[str]  # those changed, and those that use them
    uncovered: list[str]
    matters: bool  # false if every changed file is ignored


class Rules(Section):
    modules: dict[
        str, Annotated[Module, BeforeValidator(lambda v: v if isinstance(v, dict) else {"paths": v})]
    ] = {}
    ignore: Patterns = []
    test_files: Patterns = list(RUNNABLE_TESTS)

    @model_validator(mode="after")
    def _known_modules(self) -> Self:
        for name, module in self.modules.items():
            if unknown := set(module.uses) - set(self.modules):
                raise ValueError(f"modules.{name}.uses: there is no module {min(unknown)!r}")
        return self

    def modules_of(self, paths: Collection[str]) -> dict[str, str]:
        """The last module that matches a path has it."""
        ordered = sorted(paths)
        return {path: name for name, each in self.modules.items() for path in matching(each.paths, ordered)}

    def reach(self, paths: Collection[str]) -> Reach:
        paths = sorted(paths)
        ignored = matching(self.ignore, paths) - {RULES_FILE}
        relevant = [path for path in paths if path not in ignored]
        touched = {name: matching(module.paths, relevant) for name, module in self.modules.items()}
        reached = {name for name, files in touched.items() if files}
        while more := {name for name, each in self.modules.items() if reached & set(each.uses)} - reached:
            reached |= more
        covered = set[str]().union(*touched.values())
        return Reach(frozenset(reached), [path for path in relevant if path not in covered], bool(relevant))


def parse_rules(text: str | bytes | None) -> Rules:
    with explained(RULES_FILE):
        return Rules.model_validate(parse_yaml(text or "", RULES_FILE) or {})


def matching(patterns: Iterable[str], paths: Sequence[str]) -> set[str]:
    """Patterns are as in .gitignore, and `paths` are sorted."""
    found: set[str] = set()
    for text in patterns:
        pattern = GitIgnoreSpecPattern(text)
        if pattern.regex:
            hits = filter(pattern.regex.search, _within_reach(text.strip().removeprefix("!"), paths))
            (found.update if pattern.include else found.difference_update)(hits)
    return found


def _within_reach(pattern: str, paths: Sequence[str]) -> Sequence[str]:
    """A pattern with a slash before its end is anchored, so only a run of the sorted paths can match."""
    if "/" not in pattern[:-1]:
        plain = max(re.split(r"\[.*\]|[*?\\/]", pattern), key=len)
        return [path for path in paths if plain in path]
    start = re.split(r"[*?\[\\]", pattern.lstrip("/"))[0]
    return paths[bisect_left(paths, start) : bisect_left(paths, start + chr(sys.maxunicode))]
