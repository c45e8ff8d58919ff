"""Results that share a name are either attempts of one test, or different tests."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from os.path import commonprefix

from failure_analysis.reports.cases import Case, Status

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|file:")
# What a path has from the folder on that surely lies inside the checkout, by falling certainty.
_INSIDE = (
    re.compile(r".*/((?:packages|crates)/[^/]+/(?:[^/]+/){0,4}[^/]+)$"),
    re.compile(r".*/((?:tests?|__tests__|specs?)/(?:[^/\d]+/){0,2}[^/]+)$"),
    re.compile(r".*/([^/\d]+/(?:index|main|mod|test)\.[^/]+)$"),
)
_IN_FOLDER = re.compile(r"((?:[^/]*/){3,})(?!tmp)([^/\d]+)/[^/]+")
_FUNCTION = re.compile(r"\w+(?:\(\))?|Test\w*/\S+")
_STAMP = re.compile(r"\d{4,}[\d:.TZ+-]*")


def by_name(cases: Sequence[Case]) -> list[list[Case]]:
    """The groups of cases that share an id."""
    if len({case.id for case in cases}) == len(cases):
        return []
    groups = defaultdict(list)
    for case in cases:
        groups[case.id].append(case)
    return [group for group in groups.values() if len(group) > 1]


def one_test(attempts: Sequence[Case], *, forgiven: bool = False) -> Case:
    """A failure stands, unless the runner is known to have `forgiven` it for the last attempt's pass."""
    passed = [case for case in attempts if case.status is Status.PASSED]
    failed = next((case for case in attempts if case.red), None)
    if failed is None:
        return (passed or attempts)[-1]
    status = Status.PASSED if forgiven else failed.status
    return replace(failed, status=status, reran=True, also_passed=bool(passed))


def blank_attempts(group: list[Case]) -> dict[int, Case | None]:
    """By its id(), each attempt that was listed as a pass, with None for "drop it"."""
    blanks = [case for case in group[:-1] if case.status is Status.PASSED]
    for case in group:
        case.reran = case.reran or bool(blanks)
    return dict.fromkeys(map(id, blanks))


def failed_attempts(group: list[Case]) -> dict[int, Case | None]:
    """A retry follows a failure. Only a function's name is sure to be one test's: a title may be reused."""
    first, last = group[0], group[-1]
    if not (all(case.red for case in group[:-1]) and _FUNCTION.fullmatch(first.name)):
        return {}
    if first.name == first.classname or first.classname == "test" or "org.testng." in first.text:
        return {}  # Titles after all, or TestNG's rows of data under their method's name.
    if last.status is Status.SKIPPED or last.message.startswith("failed on teardown"):
        return {}
    return {**dict.fromkeys(map(id, group)), id(first): one_test(group)}


def tell_apart(cases: Sequence[Case]) -> None:
    """Gives a scope to the cases that share a name but not a file or a suite."""
    for group in by_name(cases):
        files = {case.file for case in group if case.file}
        places = {file: place(file) for file in files}
        if len(set(places.values())) < len(files):
            parts = {file: re.split(r"[/\\]", file) for file in files}
            shared = len(commonprefix(list(parts.values())))  # noqa: RUF071  (of lists, not of characters)
            places = {file: "/".join(parts[file][shared:]) for file in files}
        suites = defaultdict(set)
        for case in group:
            suites[case.file].add(_STAMP.sub("", case.suite))
        for case in group:
            by_suite = bool(case.scope) or len(suites[case.file]) > 1
            if by_suite or len(files) > 1:
                case.set_scope(scope(places.get(case.file or "", ""), case.suite if by_suite else ""))


def scope(where: str, suite: str) -> str:
    return " > ".join(filter(None, (where, _STAMP.sub("", suite).strip())))


@lru_cache(maxsize=4096)
def place(file: str | None) -> str:
    """A test's file, less the part of its path that may change with the machine or the run."""
    path = (file or "").replace("\\", "/")
    if not _ABSOLUTE.match(path):
        return re.sub(r"^(?:\.\.?/)+", "", path)
    inside = (match[1] for pattern in _INSIDE if (match := pattern.match(path[-500:])))
    return next(inside, path.rpartition("/")[2])


def with_folder(file: str | None) -> str:
    return "/".join(re.split(r"[/\\]", file or "")[-2:])


@lru_cache(maxsize=4096)
def may_be_one_file(one: str | None, other: str | None) -> bool:
    """Whether two reports, perhaps from checkouts in different places, could mean the same file."""
    first, second = (_IN_FOLDER.fullmatch((file or "").replace("\\", "/")) for file in (one, other))
    if first and second and first[1] == second[1] and first[2] != second[2]:
        return False  # They lie in sibling folders.
    shorter, longer = sorted((place(one), place(other)), key=len)
    return not shorter or f"/{longer}".endswith(f"/{shorter}")
