"""What a failure says about the repository: where its stack and its test are, and which words it uses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from failure_analysis.grouping.signatures import Signature, bare_name
from failure_analysis.suspects.changes import Changes
from failure_analysis.suspects.outline import Block
from failure_analysis.suspects.tree import Role, Tree, role_of, stem
from failure_analysis.words import NAME, terms

_FRAMES, _SEARCHED, _READ = 12, 100, 4000


class Place(NamedTuple):
    path: str
    line: int


class TestSource(NamedTuple):
    path: str
    block: Block
    line: int  # where it failed, or 0


@dataclass
class Clues:
    failure: Signature
    tree: Tree
    stack: list[Place]
    """Outside the tests, innermost first."""
    test_stack: list[Place]
    test: TestSource | None = None

    @cached_property
    def said(self) -> str:
        case = self.failure.case
        return f"{case.message[:_READ]}\n{case.text[:_READ]}"

    @cached_property
    def source(self) -> str:
        """Of the failing test. Of a long one, the part that leads up to the failure."""
        if not self.test:
            return ""
        path, (_, first, last), line = self.test
        first, last = (
            (max(first, line - 40), min(last, line + 8)) if line else (first, min(last, first + 200))
        )
        return self.tree.outline(path).text(first, last)[-2 * _READ :]

    @cached_property
    def names(self) -> set[str]:
        """Those that the test uses, itself or through the helpers in its file."""
        used = set(NAME.findall(self.source))
        if self.test:
            outline = self.tree.outline(self.test.path)
            helpers = [block for block in outline.blocks if block.name in used and block != self.test.block]
            for block in helpers[:8]:
                used.update(NAME.findall(outline.text(block.first, min(block.last, block.first + 60))))
        return used

    @cached_property
    def queries(self) -> dict[str, set[str]]:
        case, error = self.failure.case, self.failure.error
        file = stem(self.test.path) if self.test else ""
        suite = case.classname.rpartition("/")[2]
        return {
            "name": terms(f"{suite} {case.name[:200]} {file}"),
            "error": terms(" ".join([error.message, *error.detail])),
            "source": terms(self.source),
        }


def gather(failures: Sequence[Signature], changes: Changes) -> list[Clues]:
    tree, found = changes.tree, []
    for failure in failures:
        places = list(dict.fromkeys(_places(failure, changes)))
        stack = [place for place in places if role_of(place.path) is not Role.TEST]
        tests = [place for place in places if role_of(place.path) is Role.TEST]
        found.append(Clues(failure, tree, stack[:_FRAMES], tests[:_FRAMES]))
    files = [_likely_files(clues) for clues in found]
    tree.load(path for paths in files for path in paths)
    for clues, paths in zip(found, files, strict=True):
        clues.test = _by_name(clues, paths) or _by_stack(clues)
    return found


def _places(failure: Signature, changes: Changes) -> Iterator[Place]:
    for frame in failure.error.frames:
        inside = next((path for path in changes.submodules if f"/{path}/" in f"/{frame.path}"), None)
        path = inside or changes.tree.find(frame.path, failure.case.classname)
        # Installed and vendored code may be the repository's own, if more than a file's name says so.
        if path and (inside or not frame.in_library or ("/" in path and frame.path.endswith(path))):
            yield Place(path, frame.line)


def _likely_files(clues: Clues) -> list[str]:
    """Those that may define the test, likeliest first."""
    case, tree = clues.failure.case, clues.tree
    named = [place.path for place in reversed(clues.test_stack)]
    named += filter(None, [case.file and tree.find(case.file, case.classname)])
    for part in reversed([*re.split(r"[./:\\]", case.classname), bare_name(case)]):
        paths = [path for path in tree.by_stem.get(part, ()) if role_of(path) is Role.TEST]
        named += sorted(paths, key=lambda path: ("." + path.rpartition(".")[2]) in (".out", ".expected"))[:4]
    if "/" in case.classname:  # a Go package, whose tests share a folder
        package = f"/{case.classname}"
        folders = {folder for folder in tree.test_folders if package.endswith(f"/{folder}")}
        named += tree.test_folders.get(max(folders, key=len, default=""), [])[:_SEARCHED]
    return list(dict.fromkeys(named))


def _by_name(clues: Clues, paths: list[str]) -> TestSource | None:
    case = clues.failure.case
    names = (case.name, bare_name(case))
    for path in paths:
        outline = clues.tree.outline(path)
        blocks = [block for name in names for block in outline.named.get(name, ())]
        lines = [place.line for place in clues.test_stack if place.path == path]
        for block in blocks:
            if line := next((line for line in lines if block.first <= line <= block.last), 0):
                return TestSource(path, block, line)
        if blocks:
            suite = case.classname.rpartition(".")[2]
            block = min(blocks, key=lambda block: outline.around(block.first)[0].name != suite)
            return TestSource(path, block, 0)
    whole = next((path for path in paths if stem(path) == names[1] and not clues.test_stack), None)
    return TestSource(whole, Block(names[1], 1, len(clues.tree.outline(whole).lines)), 0) if whole else None


def _by_stack(clues: Clues) -> TestSource | None:
    if not clues.test_stack:
        return None
    path, line = clues.test_stack[0]
    blocks = clues.tree.outline(path).around(line)
    return TestSource(path, blocks[-1] if blocks else Block("", line - 10, line + 3), line)
