"""What the pipeline's steps remember about a batch between calls."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from testyard.batches.states import Outcome


class Ending(BaseModel, frozen=True, defer_build=True):
    """How a batch's work on its machines came to an end, before any report is read."""

    outcome: Outcome | None = None  # None: the command ran to its end, so its reports decide
    reason: str = ""
    machine: str | None = None
    job: str | None = None
    code: int | None = None
    suspects: list[str] = []  # machines that a retry avoids
    rebooted: list[str] = []
    final: bool = False  # an infrastructure error that other machines would not mend

    @property
    def is_clean(self) -> bool:
        return self.outcome in (None, Outcome.PASSED) and not self.code


class StepErrors(BaseModel, frozen=True, defer_build=True):
    since: float
    tries: int


class LoanTerms(BaseModel, frozen=True, defer_build=True):
    reason: str
    seconds: float


class BatchProgress(BaseModel, extra="allow", defer_build=True):
    """The `progress` column, which holds only the fields that have been assigned."""

    tries: int = 0  # the earlier batches that this one retries
    avoid: tuple[str, ...] = ()  # the machines that they suspected
    until_failure: bool = False  # its failure ends the repetitions that it is one of
    delivered: bool = False
    built_in: str | None = None  # a build's working folder
    ready: tuple[str, ...] = ()  # roles
    tests: int | None = None  # the test list that holds this shard's share
    launched: bool = False
    exit: int | None = None
    reports: Mapping[str, list[str]] = {}  # the problems with each archived job's reports
    # For each job whose results are in: how a program died outside any test, "" if in one, or None.
    deaths: Mapping[str, str | None] = {}
    rests: int = 0  # runs of the tests that a crash left out
    rests_until: float | None = None
    ran_before_rest: int | None = None
    unrun: str | None = None  # what is still missing when those runs are over
    reruns: int = 0
    reruns_until: float | None = None
    ending: Ending | None = None
    grace_until: float | None = None  # for a machine that does not answer
    examined: bool = False
    clocks: Mapping[str, tuple[float, str]] = {}  # each machine's lead in seconds, and its zone
    collected: tuple[str, ...] = ()  # machines
    unarchived: tuple[str, ...] = ()  # machines whose files could not be copied
    diagnose_until: float | None = None
    trouble: StepErrors | None = None
    content: str | None = None  # the digest of an upload
    loan: LoanTerms | None = None

    def role_started(self, role: str, now: float) -> float:
        """When the role was first checked for readiness, which is `now` the first time."""
        assert self.model_extra is not None
        return float(self.model_extra.setdefault(f"{role}_started", now))

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={*self.model_fields_set, *(self.model_extra or ())})
