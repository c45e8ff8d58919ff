"""The files of the bad revision, read from git so that a bare mirror will do."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from failure_analysis.suspects.outline import Outline
from testyard_base.git import git
from testyard_base.paths_of_tests import belongs_to_tests

_LARGEST, _SOME = 2 << 20, 2 << 20  # bytes
_SOURCE = re.compile(
    r"\.(pyx?|java|kt|scala|groovy|[cm]?[jt]sx?|vue|go|rs|zig|[ch](pp|xx|\+\+)?|cc|hh|i[np][clp]|cu|cs|fs|rb|php"
    r"|p[lm]|t|tcl|sh|bats|swift|mm?|exs?|erl|hs|ml|clj|dart|lua|sql|yy?|ll?|proto|s?v|vhdl?|[sS]|f90|jl|[rR])$"
)
_PROSE = re.compile(
    r"\.(md|rst|adoc|png|jpe?g|gif|svg|pdf)$|(^|/)docs?/"
    r"|(^|/)(readme|licen[cs]e|copying|notice|authors|contributors|change(s|log)|news|todo|codeowners)(\.txt)?$"
    r"|(^|/)\.(git(ignore|attributes)|mailmap|editorconfig|clang-format|readthedocs\.ya?ml)$",
    re.IGNORECASE,
)
_BESIDE_TESTS = re.compile(
    r"(^|/)(\w*[_-](tests?|specs?)|t|regress|unittests?)/|_(unit|perf)test\.|(^|/)test(util|helper|harness|lib)"
)
_ASIDE = re.compile(
    r"(^|/)(examples|benchmarks?|fuzz)/|^(example|samples|scripts|bench|dist)/|_bench\.|\.min\."
)


class Role(Enum):
    PRODUCT = auto()
    TEST = auto()  # or a test's data
    SUPPORT = auto()  # builds, settings, data, examples and tools
    PROSE = auto()


@lru_cache(maxsize=65536)
def role_of(path: str) -> Role:
    if belongs_to_tests(path) or _BESIDE_TESTS.search(path):
        return Role.TEST
    if _SOURCE.search(path):
        return Role.SUPPORT if _ASIDE.search(path) or _PROSE.search(path) else Role.PRODUCT
    return Role.PROSE if _PROSE.search(path) else Role.SUPPORT


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


class Tree:
    def __init__(self, repo: Path, commit: str) -> None:
        self._repo = repo
        self._blobs: dict[str, str] = {}
        self._outlines: dict[str, Outline] = {}
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.test_folders: dict[str, list[str]] = defaultdict(list)
        self.product: list[str] = []
        for row in git(repo, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]:
            entry, _, path = row.partition("\t")
            _, kind, name = entry.split()
            if kind == "blob":
                self._blobs[path] = name
                self.by_stem[stem(path)].append(path)
                if role_of(path) is Role.PRODUCT:
                    self.product.append(path)
                elif role_of(path) is Role.TEST and is_source(path):
                    self.test_folders[path.rpartition("/")[0]].append(path)

    def find(self, printed: str, hint: str = "") -> str | None:
        """The file that a stack frame means, wherever it was built. `hint` names its package."""
        parts = [part for part in re.split(r"[/\\]", printed)[::-1] if part.strip(".")] or [""]
        hinted = set(re.split(r"[./:]", hint))

        def fit(path: str) -> tuple[int, int, int]:
            own = path.split("/")[::-1]
            shared = next((i for i, (a, b) in enumerate(zip(own, parts, strict=False)) if a != b), None)
            folders = len(hinted.intersection(own[1:]))
            return min(len(own), len(parts)) if shared is None else shared, folders, -len(own)

        best = max(self.by_stem.get(stem(parts[0]), ()), key=fit, default=None)
        # In another folder, a file of the same name is another file.
        return best if best and fit(best)[0] >= min(2, len(parts), best.count("/") + 1) else None

    def load(self, paths: Iterable[str]) -> None:
        """Reads many files in one call of git."""
        self._read(self._sizes(path for path in paths if path not in self._outlines))

    def load_some(self, paths: Iterable[str]) -> list[str]:
        """Reads the first of these files, as many as can be read quickly, and says which."""
        sizes = self._sizes(paths)
        some = [path for path, total in zip(sizes, accumulate(sizes.values()), strict=True) if total <= _SOME]
        self._read({path: sizes[path] for path in some if path not in self._outlines})
        return some

    def _sizes(self, paths: Iterable[str]) -> dict[str, int]:
        known = [path for path in dict.fromkeys(paths) if path in self._blobs]
        return dict(
            zip(known, map(int, self._ask("--batch-check=%(objectsize)", known).split()), strict=True)
        )

    def _read(self, sizes: dict[str, int]) -> None:
        self._outlines |= {path: Outline(path, "") for path, size in sizes.items() if size > _LARGEST}
        small = [path for path, size in sizes.items() if size <= _LARGEST]
        printed, at = self._ask("--batch=", small).encode(errors="surrogateescape"), 1
        for path in small:  # An empty line comes before each, and a line break after it.
            text = printed[at : at + sizes[path]].decode(errors="replace")
            self._outlines[path] = Outline(path, text.replace("\r\n", "\n"))
            at += sizes[path] + 2

    def _ask(self, option: str, paths: list[str]) -> str:
        names = "".join(f"{self._blobs[path]}\n" for path in paths)
        return git(self._repo, "cat-file", "--buffer", option, stdin=names) if paths else ""

    def outline(self, path: str) -> Outline:
        """Empty for a file that is missing or too large."""
        if path not in self._outlines:
            self.load([path])
        return self._outlines.get(path) or self._outlines.setdefault(path, Outline(path, ""))
