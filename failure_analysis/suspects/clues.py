"""What a failure says about the repository: where its stack and its test are, and which words it uses."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from failure_analysis.grouping.signatures import Signature, bare_name
from failure_analysis.suspects.history import History
from failure_analysis.suspects.outline import Block, Outline
from failure_analysis.suspects.tree import Role, Tree, is_source, role_of, stem
from failure_analysis.words import terms

_FRAMES, _CALLERS = 12, 3
_SEARCHED = 100  # files, for a test
_READ = 4000  # characters
_BYSTANDERS = 120


class Place(NamedTuple):
    path: str
    line: int


@dataclass(frozen=True)
class SourceOfTest:
    path: str
    outline: Outline
    block: Block
    line: int = 0  # where it failed

    @property
    def span(self) -> tuple[int, int]:
        """Of a long test, the part that leads up to the failure."""
        first, last = self.block.first, self.block.last
        if self.line:
            return max(first, self.line - 40), min(last, self.line + 8)
        return first, min(last, first + 200)

    @cached_property
    def text(self) -> str:
        return self.outline.text(*self.span)[-2 * _READ :]

    @cached_property
    def names(self) -> set[str]:
        """Those that it uses, itself or through the helpers in its file."""
        used = self.outline.uses(*self.span)
        helpers = [block for name in sorted(used) for block in self.outline.named.get(name, ())]
        for block in [block for block in helpers if block != self.block][:8]:
            used |= self.outline.uses(block.first, min(block.last, block.first + 60))
        return used

    def weighed(self, text: str) -> dict[str, float]:
        return {term: self.outline.rarity(term) for term in terms(text)}


@dataclass
class Clues:
    name: str
    error: str = ""
    output: str = ""
    stack: list[Place] = field(default_factory=list)  # outside the tests, innermost first
    test_stack: list[Place] = field(default_factory=list)
    test: SourceOfTest | None = None
    called: set[str] = field(default_factory=set)  # by the innermost functions of the stack

    @property
    def names(self) -> set[str]:
        return self.called | self.test.names if self.test else self.called

    @cached_property
    def queries(self) -> dict[str, dict[str, float]]:
        test = self.test
        name = f"{self.name} {stem(test.path)} {test.block.name}" if test else self.name
        return {
            "name": dict.fromkeys(terms(name), 1.0),
            "error": dict.fromkeys(terms(self.error), 1.0),
            "source": test.weighed(test.text) if test else {},
            "line": test.weighed(test.outline.text(test.line - 2, test.line + 1))
            if test and test.line
            else {},
        }


def gather(failures: Sequence[Signature], history: History) -> list[Clues]:
    found = [_clues(failure, history) for failure in failures]
    files = [_likely_files(*each, history.tree) for each in zip(failures, found, strict=True)]
    history.tree.load(path for paths in files for path in paths)
    history.tree.load(place.path for clues in found for place in clues.stack[:_CALLERS])
    for failure, clues, paths in zip(failures, found, files, strict=True):
        for path, line in clues.stack[:_CALLERS]:
            outline = history.tree.outline(path)
            clues.called.update(*(outline.uses(block.first, line) for block in outline.around(line)[-1:]))
        clues.test = _by_name(failure, clues, paths, history.tree) or _by_stack(clues, history.tree)
    return found


def bystanders(failing: Sequence[Clues], history: History) -> list[Clues]:
    """A sample of the other tests. A change that is close to all of those says little about a failure."""
    tree = history.tree
    tests = [clues.test for clues in failing if clues.test]
    spread = _spread([path for paths in tree.test_folders.values() for path in paths], _BYSTANDERS)
    changed = [path for path in history.by_path if role_of(path) is Role.TEST and is_source(path)]
    paths = [*(test.path for test in tests), *_spread(changed, _BYSTANDERS), *tree.load_some(spread)]
    failed = {(test.path, test.block.first) for test in tests}
    found = []
    for path in sorted(set(paths)):
        outline = tree.outline(path)
        blocks = outline.tests or ([_whole(path, outline)] if "main" in outline.named else [])
        found += [SourceOfTest(path, outline, block) for block in blocks if (path, block.first) not in failed]
    return [
        Clues(" ".join(block.name for block in test.outline.around(test.block.first)), test=test)
        for test in _spread(found, _BYSTANDERS)
    ]


def _spread[T](items: list[T], most: int) -> list[T]:
    return items[:: math.ceil(len(items) / most) or 1]


def _clues(failure: Signature, history: History) -> Clues:
    case, error = failure.case, failure.error
    places = list(dict.fromkeys(_places(failure, history)))
    said = " ".join([error.message, *error.detail])
    return Clues(
        name=f"{case.classname.rpartition('/')[2]} {case.name[:200]}",
        error=said,
        output=said if error.source else f"{case.message[:_READ]}\n{case.text[:_READ]}",  # less any listing
        stack=[place for place in places if role_of(place.path) is not Role.TEST][:_FRAMES],
        test_stack=[place for place in places if role_of(place.path) is Role.TEST][:_FRAMES],
    )


def _places(failure: Signature, history: History) -> Iterator[Place]:
    for frame in failure.error.frames:
        inside = next((path for path in history.submodules if f"/{path}/" in f"/{frame.path}"), None)
        path = inside or history.tree.find(frame.path, failure.case.classname)
        # Installed and vendored code may be the repository's own, if more than a file's name says so.
        if path and (inside or not frame.in_library or ("/" in path and frame.path.endswith(path))):
            yield Place(path, 0 if inside else frame.line)


def _likely_files(failure: Signature, clues: Clues, tree: Tree) -> list[str]:
    """Those that may define the test, likeliest first."""
    case = failure.case
    named = [place.path for place in reversed(clues.test_stack)]
    named += filter(None, [case.file and tree.find(case.file, case.classname)])
    for part in reversed([*re.split(r"[./:\\]", case.classname), bare_name(case)]):
        paths = [path for path in tree.by_stem.get(part, ()) if role_of(path) is Role.TEST]
        named += sorted(paths, key=lambda path: not is_source(path))[:4]
    if "/" in case.classname:  # a Go package, whose tests share a folder
        parts = case.classname.split("/")
        folders = ("/".join(parts[start:]) for start in range(len(parts) + 1))
        named += next(filter(None, map(tree.test_folders.get, folders)), [])[:_SEARCHED]
    return list(dict.fromkeys(named))


def _by_name(failure: Signature, clues: Clues, paths: list[str], tree: Tree) -> SourceOfTest | None:
    names = (failure.case.name, bare_name(failure.case))
    for path in paths:
        outline = tree.outline(path)
        blocks = [block for name in names for block in outline.named.get(name, ())]
        lines = [place.line for place in clues.test_stack if place.path == path]
        for block in blocks:
            if line := next((line for line in lines if block.first <= line <= block.last), 0):
                return SourceOfTest(path, outline, block, line)
        if blocks:
            suite = failure.case.classname.rpartition(".")[2]
            return SourceOfTest(
                path, outline, min(blocks, key=lambda b: outline.around(b.first)[0].name != suite)
            )
    program = next((path for path in paths if stem(path) == names[1] and not clues.test_stack), None)
    return (
        SourceOfTest(program, tree.outline(program), _whole(program, tree.outline(program)))
        if program
        else None
    )


def _by_stack(clues: Clues, tree: Tree) -> SourceOfTest | None:
    if not clues.test_stack:
        return None
    path, line = clues.test_stack[0]
    blocks = tree.outline(path).around(line)
    return SourceOfTest(
        path, tree.outline(path), blocks[-1] if blocks else Block("", line - 10, line + 3), line
    )


def _whole(path: str, outline: Outline) -> Block:
    return Block(stem(path), 1, len(outline.lines))
