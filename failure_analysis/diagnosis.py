"""The report on a failure, in one form whether rules or a model wrote it."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from failure_analysis.crashes.crash import CrashReport


class Verdict(StrEnum):
    PRODUCT_BUG = "product_bug"
    TEST_BUG = "test_bug"
    FLAKY = "flaky"
    INFRASTRUCTURE = "infrastructure"
    INCONCLUSIVE = "inconclusive"

    @property
    def label(self) -> str:
        return self.replace("_", " ")


class Citation(BaseModel):
    """Lines of a file that support the verdict."""

    file: str = Field(description="The file's name, exactly as it was shown.")
    first: int = Field(ge=1, description="The first line, counted from 1.")
    last: int = Field(ge=1, description="The last line, inclusive.")
    note: str = Field(default="", description="What these lines show.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last < self.first:
            raise ValueError(f"last ({self.last}) comes before first ({self.first})")
        return self


class SourceCitation(Citation):
    """Lines of a source file, at the tested commit."""

    lines: SkipJsonSchema[list[str]] = []  # filled in by the check, never by a model


class MachineAdvice(BaseModel):
    """What to do with the machines that are still in the failed state."""

    action: Literal["release", "preserve"] = Field(
        default="release", description="Preserve only for a definite finding that cleaning would destroy."
    )
    reason: str = ""


class Diagnosis(BaseModel):
    """Why the tests failed, and who should do what about it."""

    verdict: Verdict = Field(description="Say inconclusive when the evidence does not decide.")
    confidence: float = Field(default=0.0, ge=0, le=1, description="From 0 to 1.")
    summary: str = Field(description="One or two sentences.")
    root_cause: str = ""
    evidence: list[Citation] = Field(default_factory=list, description="Lines of logs, best first.")
    source: list[SourceCitation] = Field(
        default_factory=list, description="The code at fault, if you saw it."
    )
    commit: str = Field(default="", description="The hash of the commit at fault, if its diff shows that.")
    commit_title: SkipJsonSchema[str] = ""  # filled in by the check
    missing_evidence: list[str] = Field(default_factory=list, description="What would decide the verdict.")
    next_steps: list[str] = Field(default_factory=list)
    machine: MachineAdvice = Field(default_factory=MachineAdvice)
    needs_test_owner: bool = Field(default=False, description="Whether the test's owner needs to look.")
    needs_maintainer: bool = Field(
        default=False, description="Whether the platform's maintainer needs to look."
    )
    crash: SkipJsonSchema[CrashReport | None] = None  # read by the rules, never written by a model
    # None when no model was involved. A model never sees this field: whoever called it fills it in.
    model: SkipJsonSchema[str | None] = None
