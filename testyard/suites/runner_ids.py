"""Maps the names in a report to the ids that the suite's runner takes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Protocol

from testyard.suites.pytest_plugin import dotted, scopes

_FIELD = re.compile(r"\{(\w*)\}")


class Named(Protocol):
    @property
    def classname(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str | None: ...


def check_pattern(pattern: str) -> str:
    fields = set(_FIELD.findall(pattern))
    if pattern != "pytest" and not (fields and fields <= {"classname", "name", "file"}):
        raise ValueError("write pytest, or a pattern made of {classname}, {name} and {file}")
    return pattern


def runner_id(pattern: str, case: Named) -> str:
    if pattern != "pytest":
        return _FIELD.sub(lambda field: getattr(case, field[1]) or "", pattern).removeprefix("::")
    if not case.classname:
        return _pytest_scope(case.name)  # a file that could not be collected
    return f"{_pytest_scope(case.classname)}::{case.name}"


def without_result(pattern: str, requested: Iterable[str], cases: Iterable[Named]) -> list[str]:
    """The requested ids (of tests, classes or files) that no case answers."""
    spell = dotted if pattern == "pytest" else str
    answered: set[str] = set()
    for case in cases:
        answered |= scopes(spell(runner_id(pattern, case)))
        answered.add(spell(case.file or ""))
    return [test for test in requested if spell(test) not in answered]


@lru_cache(maxsize=4096)
def _pytest_scope(classname: str) -> str:
    """`tests.test_a.TestB` back to `tests/test_a.py::TestB`: classes are the capitalised parts at the end."""
    parts = classname.split(".")
    cut = len(parts)
    while cut > 1 and parts[cut - 1][:1].isupper():
        cut -= 1
    return "::".join(["/".join(parts[:cut]) + ".py", *parts[cut:]])
