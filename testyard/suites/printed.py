"""A suite's own patterns for a harness that prints its results."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from testyard.core.fields import Section, Strings
from testyard.suites.runners.runner import Runner

if TYPE_CHECKING:
    from failure_analysis.reports.cases import Case


class Printed(Section, validate_by_name=True, serialize_by_alias=True):
    start: Strings = []
    passed: Strings = Field(alias="pass", min_length=1)
    fail: Strings = Field(min_length=1)
    skip: Strings = []
    error: Strings = []
    group: Strings = []

    @field_validator("*")
    @classmethod
    def _name_a_test(cls, patterns: list[str], info: ValidationInfo) -> list[str]:
        for pattern in patterns:
            try:
                groups = re.compile(pattern).groups
            except re.error as error:
                raise ValueError(f"{pattern[:60]!r} is not a regular expression: {error}") from None
            if not groups and info.field_name not in ("error", "group"):
                raise ValueError(f"{pattern[:60]!r} names no test; put (parentheses) around the name")
        return patterns

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if set(self.passed) & set(self.fail):
            raise ValueError("pass and fail: have the same pattern")
        return self

    @property
    def has_classes(self) -> bool:
        return bool(self.group) or any("(?P<classname>" in pattern for pattern in self.passed)


class OwnHarness(Runner):
    """A harness that Testyard knows only by what the suite says of it."""

    def __init__(self, printed: Printed | None, suite: str = "") -> None:
        self.suite = suite
        # A line that fits two kinds is the graver one: `ok (.+)` also fits `not ok 2`.
        order = ("error", "fail", "skip", "pass", "start", "group")
        self.printed = {kind: printed.model_dump()[kind] for kind in order} if printed else {}

    def read(self, lines: Iterable[str]) -> Iterator[Case]:
        """A harness often runs one name under several settings, and those are not retries."""
        seen = Counter[str]()
        for case in super().read(lines):
            seen[case.id] += 1
            name = case.name if seen[case.id] == 1 else f"{case.name} ({seen[case.id]})"
            yield replace(case, classname=case.classname or self.suite, name=name)

    def died_in(self, case: Case) -> bool:
        return bool(self.printed) and case.status == "errored"
