"""What the agent is told about a failure, and the questions that it may ask."""

from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from diagnosis_agent.protocol import Ending, Limits, Reason
from failure_analysis.diagnosis import Citation, Diagnosis, SourceCitation, Verdict

FINAL_TURNS = 2  # one to submit, and one to mend a false citation
SOURCE_QUESTIONS = ("read_source", "search_source", "show_commit", "blame_source")
OUT_OF_BUDGET = (Reason.STEP_LIMIT, Reason.TIME_LIMIT, Reason.COST_LIMIT, Reason.TOKEN_LIMIT)


def _one_line(text: str) -> str:
    if not 0 < len(text) <= 1000 or "\0" in text or "\n" in text:
        raise ValueError("give one line of up to 1,000 characters")
    return text


Text = Annotated[str, AfterValidator(_one_line)]


class Pace(BaseModel, frozen=True):
    """After how many turns or tool calls the agent must converge, and then finalize."""

    converge_turns: int = 10
    converge_calls: int = 20
    finalize_turns: int = 15
    finalize_calls: int = 30

    def limits(self, seconds: float = 600, tokens: int = 500_000, cost_usd: float = 2) -> Limits:
        return Limits(
            turns=self.finalize_turns + FINAL_TURNS, seconds=seconds, tokens=tokens, cost_usd=cost_usd
        )


class SuspectHunk(BaseModel, frozen=True):
    commit: str
    subject: str
    why: str
    path: str
    hunk: str
    proven: bool = False


class Code(BaseModel, frozen=True):
    suspects: list[SuspectHunk] = []  # likeliest first
    test: str = ""  # the failing test's lines, numbered


class Case(BaseModel, frozen=True):
    logs: list[str]  # the deciding one first
    evidence: str  # ranked, with line numbers
    rules: Diagnosis
    code: Code | None = None  # None where the agent may not or cannot see the source
    snapshot: dict[str, Any] = {}
    past_verdicts: list[str] = []
    runbooks: str = ""
    hint: str = ""
    questions: list[str] = []  # those that have an answer here, beyond searching and reading logs
    machines: list[str] = []
    probes: list[str] = []
    pace: Pace = Pace()
    workers: int = 0


class Ask(Protocol):
    """Answers a question by name: `AgentRun.request` under a bridge, `Logs.answer` with files at hand."""

    def __call__(self, name: str, /, **arguments: Any) -> Any: ...


class SearchLogs(BaseModel):
    pattern: str = Field(min_length=1, max_length=500)
    regex: bool = Field(False, description="ripgrep's syntax: no lookaround or backreferences.")
    file: str | None = Field(None, description="Leave out to search every log.")


class ReadLog(BaseModel):
    file: str
    part: Literal["head", "tail", "range"] = "range"
    first: int = Field(1, ge=1)
    last: int | None = Field(None, ge=1)
    lines: int = Field(80, ge=1, description="How many, when `last` is not given.")
    times: bool = Field(False, description="Show time stamps.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last is not None and self.last < self.first:
            raise ValueError("last comes before first")
        return self


class CompareLog(BaseModel):
    file: str


class SearchVerdicts(BaseModel):
    query: str = Field(min_length=1, max_length=1000)


class RunProbe(BaseModel):
    machine: str
    probe: str


class ReadSource(BaseModel):
    path: Text
    first: int = Field(1, ge=1)
    last: int | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last is not None and self.last < self.first:
            raise ValueError("last comes before first")
        return self


class SearchSource(BaseModel):
    pattern: Text
    regex: bool = Field(False, description="Perl's syntax.")
    path: Text | None = Field(None, description="A folder or file.")


class ShowCommit(BaseModel):
    commit: str
    path: Text | None = Field(None, description="Only this folder or file.")


class CheckSource(BaseModel):
    citations: list[SourceCitation]
    commit: str


class CheckedSource(BaseModel):
    true: list[SourceCitation] = []
    commit: str = ""
    commit_title: str = ""
    faults: list[str] = []


class CheckCitations(BaseModel):
    citations: list[Citation]


class Checked(BaseModel):
    true: list[Citation] = []
    faults: list[str] = []


def report_of(ending: Ending, rules: Diagnosis, model: str | None) -> Diagnosis:
    """`model` is the one that answered during the run, if any did."""
    if ending.reason is Reason.FINISHED:
        return Diagnosis.model_validate(ending.result.get("diagnosis"))
    why = ending.summary.partition("\n")[0][:300].rstrip(".")
    if model is None or ending.reason not in OUT_OF_BUDGET:
        return standing(rules, f"{ending.reason} ({why})")
    findings = f"The rules say {rules.verdict.label}: {rules.summary}"
    return rules.model_copy(
        update={
            "verdict": Verdict.INCONCLUSIVE,
            "confidence": 0.0,
            "summary": f"The agent gave no report. {why}. {findings}",
            "missing_evidence": [*rules.missing_evidence, "A report from the agent, within its limits"],
            "model": model,
        }
    )


def standing(rules: Diagnosis, why: str) -> Diagnosis:
    return rules.model_copy(update={"summary": f"{rules.summary} The rule-based diagnosis stands: {why}."})
