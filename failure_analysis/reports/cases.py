"""What a report says of one test."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from testyard_base.masking import Masker

MAX_TEXT = 64_000
_SCANNED = 500


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERRORED = "errored"
    SKIPPED = "skipped"


RED = frozenset({Status.FAILED, Status.ERRORED})


@dataclass(slots=True)  # Not frozen, which would triple the cost of making a million.
class Case:
    classname: str
    name: str
    status: Status
    duration: float = 0.0
    file: str | None = None
    message: str = ""
    text: str = ""
    reran: bool = False
    """The runner ran it again after a failure. If it then passed, `message` and `text` are the failure's."""
    also_passed: bool = False
    """One of its attempts passed, whatever its status."""
    suite: str = ""
    """The report's suites around it, outermost first."""
    scope: str = ""
    """The file or suite that tells it from other tests of its name."""
    from_tap: bool = False
    id: str = field(init=False)
    label: str = field(init=False)
    """The id, after the scope if it has one."""

    def __post_init__(self) -> None:
        self.label = self.id = f"{self.classname}::{self.name}"
        if self.scope:
            self.set_scope(self.scope)

    def set_scope(self, scope: str) -> None:
        self.scope, self.label = scope, self.label_in(scope)

    def label_in(self, scope: str) -> str:
        return f"{scope} > {self.id}" if scope else self.id

    @property
    def red(self) -> bool:
        return self.status in RED


@dataclass(frozen=True)
class Counts:
    passed: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Counts:
        counts = Counter([case.status for case in cases])
        return cls(*(counts[status] for status in Status))

    @property
    def red(self) -> int:
        return self.failed + self.errored

    @property
    def total(self) -> int:
        return self.passed + self.red + self.skipped


class BrokenReport(Exception):
    """The file is not a sound report, so its passes cannot be trusted."""


class UnfinishedReport(BrokenReport):
    """The results so far are sound, but the run stopped before its end."""


class NotAReport(BrokenReport):
    """Some other kind of file."""


def masked(cases: Sequence[Case], masker: Masker) -> list[Case]:
    """The cases without secrets, which parameters can put even in a test's name."""
    clean = list(cases)
    for start in range(0, len(clean), _SCANNED):
        some = clean[start : start + _SCANNED]
        # One scan clears hundreds of cases at once, as it nearly always does.
        joined = "\n".join(
            [f"{c.scope}\n{c.suite}\n{c.classname}\n{c.name}\n{c.message}\n{c.text}" for c in some]
        )
        if masker.mask(joined) != joined:
            clean[start : start + _SCANNED] = [_masked(case, masker.mask) for case in some]
    return clean


def _masked(case: Case, mask: Callable[[str], str]) -> Case:
    case = replace(case, classname=mask(case.classname), name=mask(case.name))
    case = replace(case, scope=mask(case.scope), suite=mask(case.suite))
    return replace(case, message=mask(case.message), text=mask(case.text))


def clip(text: str, limit: int = MAX_TEXT) -> str:
    """Cut whole lines from the middle: runners put the error first or last."""
    if len(text) <= limit:
        return text
    if "\n" in text:  # One long value must not cost the lines around it.
        lines = text.split("\n")
        text = "\n".join(line if len(line) <= limit // 16 else f"{line[: limit // 16]}…" for line in lines)
        if len(text) <= limit:
            return text
    keep = limit // 2 - 20
    head, tail = text[:keep], text[-keep:]
    return f"{head.rpartition(chr(10))[0] or head}\n[... cut ...]\n{tail.partition(chr(10))[2] or tail}"


def seconds(value: str | float | None) -> float:
    """A duration as reports write it, or zero."""
    try:
        number = float(value or 0)
    except ValueError:
        # Surefire writes 1,234.5, and runners in some locales write 0,5.
        text = str(value)
        return seconds(text.replace(",", "" if "." in text else ".")) if "," in text else 0.0
    return number if 0 <= number < 1e9 else 0.0
