"""Rules for a patch. The agent applies them to guide the model, and the control plane again to decide."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec
from unidiff.patch import PatchedFile, PatchSet

from testyard_base.paths_of_tests import belongs_to_tests

DIFF_OPTIONS = ("--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")

_SPECIAL_MODES = {"120000": "a symbolic link", "160000": "a nested repository"}
_TEST_NAME = re.compile(
    r"\b(?:def|func|fn|void|function)\s+((?i:test)\w*)|\b(?:it|test)\s*\(\s*['\"`]([^'\"`]+)"
    r"|\bTEST(?:_[FP])?\(([^)]+)\)"
)
_SKIP = re.compile(
    r"mark\.(?:skip|xfail)|pytest\.(?:skip|xfail|importorskip)|@(?:unittest\.)?(?:skip|expectedFailure)"
    r"|[sS]kipTest|\b(?:it|test|describe)\.(?:skip|only)\b|\bx(?:it|describe)\(|\bt\.Skip"
    r"|@(?:Disabled|Ignore)\b|#\[ignore|, DISABLED_|GTEST_SKIP|--deselect|--ignore[= ]|collect_ignore"
    r"|pytest_collection_modifyitems"
)
_ASSERTION = re.compile(
    r"\b(?:assert\w*|expect|(?:ASSERT|EXPECT)_\w+|require\.\w+|t\.(?:Error|Fatal)f?|pytest\.raises)\b"
)
_TEST_SETUP = re.compile(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|(jest|vitest)\.config\.\w+)$")
_COMMENT = ("#", "//")


@dataclass(frozen=True)
class Patch:
    data: bytes
    listing: str
    """git's own account of it (`diff --raw -z`), so that no odd file name can slip past a rule."""

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def modes(self) -> dict[str, str]:
        """The new mode of each path that it touches."""
        fields = self.listing.split("\0")
        return {path: status.split()[1] for status, path in zip(fields[::2], fields[1::2], strict=False)}


def is_protected(path: str, patterns: Sequence[str]) -> bool:
    """Patterns are as in .gitignore, in any letter case. Git's own folder is always protected."""
    return GitIgnoreSpec.from_lines(p.lower() for p in (*patterns, ".git")).match_file(path.lower())


def violations(patch: Patch, protected_paths: Sequence[str]) -> list[str]:
    """Why the patch may not be pushed."""
    modes = patch.modes()
    return [
        *([] if modes else ["Nothing was changed."]),
        *(f"{path} is protected." for path in modes if is_protected(path, protected_paths)),
        *(f"{path} is {_SPECIAL_MODES[mode]}." for path, mode in modes.items() if mode in _SPECIAL_MODES),
    ]


def weakened_tests(patch: Patch) -> list[str]:
    """What a reviewer must see before trusting a green check. It reads text, so it can miss and can err."""
    # git quotes an unusual name, and unidiff leaves the quotes on.
    named = ((re.sub(r'^"(?:[ab]/)?|"$', "", file.path), file) for file in PatchSet(patch.text))
    return [f"{path}: {flag}" for path, file in named for flag in _flags(path, file)]


def _flags(path: str, file: PatchedFile) -> Iterator[str]:
    lines = [line for hunk in file for line in hunk]
    added = _code(line.value for line in lines if line.is_added)
    removed = _code(line.value for line in lines if line.is_removed)
    yield from (f"skips tests: {line[:160]}" for line in added if _SKIP.search(line) and line not in removed)
    if _TEST_SETUP.search(path):
        yield "changes how tests are run"
    if not belongs_to_tests(path):
        return
    if file.is_removed_file:
        yield "the test file is deleted"
        return
    yield from (f"test {name} is deleted" for name in sorted(_test_names(removed) - _test_names(added)))
    lost = [line for line in removed if _ASSERTION.search(line) and line not in added]
    yield from (f"an assertion is removed or changed: {line[:160]}" for line in lost)
    if (
        any(re.fullmatch(r"return;?", line) for line in added if line not in removed)
        and not file.is_added_file
    ):
        yield "a test may return early"


def _code(lines: Iterable[str]) -> dict[str, None]:
    """Distinct lines without their spacing, less the comments: commenting a line out removes it."""
    stripped = (" ".join(line.split()) for line in lines)
    return dict.fromkeys(line for line in stripped if line.startswith("#[") or not line.startswith(_COMMENT))


def _test_names(lines: Iterable[str]) -> set[str]:
    return {"".join(groups) for line in lines for groups in _TEST_NAME.findall(line)}
