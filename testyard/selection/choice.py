"""The outcome of a selection."""

from dataclasses import dataclass, field
from typing import Self

from testyard.suites.runners.pytest_plugin import scopes


@dataclass(frozen=True)
class Chosen:
    id: str
    module: str
    seconds: float
    reason: str


@dataclass(frozen=True)
class Selection:
    tests: list[Chosen]  # changed tests, and then the likeliest to fail
    requests: list[str] | None  # what to ask the runner for; None is the whole suite
    total: int  # tests in the catalogue
    seconds: float = 0
    modules: list[str] = field(default_factory=list)
    widened: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_everything(cls, total: int, why: str) -> Self:
        return cls([], None, total, widened=True, notes=[f"The whole suite runs: {why}."])

    @property
    def summary(self) -> str:
        return "every test" if self.requests is None else f"{len(self.tests):,} of {self.total:,} tests"

    @property
    def count(self) -> int:
        return self.total if self.requests is None else len(self.tests)

    def runs(self, test_id: str) -> bool:
        return self.requests is None or not scopes(test_id).isdisjoint(self.requests)
