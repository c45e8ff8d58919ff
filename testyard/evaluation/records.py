"""What a run writes down. A trial is one answer to one case."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from diagnosis_agent.protocol import Usage
from failure_analysis.diagnosis import Diagnosis
from testyard.core.sections.evaluation import Judge
from testyard.evaluation.regions import Region


class Config(BaseModel, frozen=True):
    id: int
    label: str = ""
    project: str
    started_at: float
    model: str | None  # None: locate, BM25 and the rules answer
    judges: list[Judge] = []
    agent: str  # a digest of the agent's prompts and tools
    agent_settings: dict[str, Any] = {}
    pods: bool = False
    workers: int = 1
    repeat: int = 1
    held_out: bool = False
    cases: list[str]
    key: str | None = None  # of the Airflow run that started it


class Answer(BaseModel, frozen=True):
    """An output in the form that is scored. Each kind of case fills its own part."""

    error: str | None = None
    model: str | None = None  # the one that answered, which may be the fallback
    task_id: int | None = None
    usage: Usage = Usage()
    seconds: float = 0

    text: str = ""
    regions: list[Region] = []

    documents: list[str] = []
    invalid_paths: list[str] = []
    previous_run: int | None = None
    previous_documents: list[str] = []

    diagnosis: Diagnosis | None = None
    rules: Diagnosis | None = None
    citations: tuple[int, int] = (0, 0)  # those that hold, of all that were offered
    rules_citations: tuple[int, int] = (0, 0)


class Vote(BaseModel, frozen=True):
    leaf: str
    judge: str
    status: Literal["scored", "judge_error"]
    score: int | None = None
    reasoning: str = ""
    evidence: list[str] = []
    error: str = ""
    replies: list[str] = []  # as they came
    usage: Usage = Usage()


class Result(BaseModel, frozen=True, allow_inf_nan=False):
    case: str
    repeat: int
    kind: str
    fingerprint: str
    error: str | None = None
    judge_errors: int = 0
    metrics: dict[str, float] = {}
    leaves: dict[str, float] = {}  # the judges' mean, where any gave a score
    generation: Usage = Usage()
    judging: Usage = Usage()
    seconds: float = 0  # to answer, without judging


class Mark(BaseModel, frozen=True):
    """A person's score for a leaf."""

    case: str
    repeat: int
    leaf: str
    person: str
    score: int


class Spread(BaseModel, frozen=True, allow_inf_nan=False):
    """Over a run's repeats, of each one's mean over the cases."""

    mean: float
    minimum: float
    deviation: float | None  # None with one repeat


class Cost(BaseModel, frozen=True, allow_inf_nan=False):
    prompt_tokens: int
    cached_tokens: int
    uncached_tokens: int
    completion_tokens: int
    calls: int
    dollars: float | None  # None when no price is known, which is not the same as free
    seconds: float

    @classmethod
    def of(cls, usage: Usage, seconds: float) -> Self:
        return cls(
            prompt_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            uncached_tokens=usage.input_tokens - usage.cached_tokens,
            completion_tokens=usage.output_tokens,
            calls=usage.requests,
            dollars=usage.cost_usd if usage.tokens else 0.0,
            seconds=seconds,
        )


class Agreement(BaseModel, frozen=True):
    """Between the judges and people, on leaves that both have scored."""

    leaves: int
    share: float
    kappa: float | None  # Cohen's; None when everyone gave one and the same score


class Overview(BaseModel, frozen=True):
    config: Config
    trials: int
    done: int
    failed: int
    judge_errors: int
    metrics: dict[str, Spread]
    generation: Cost
    judging: Cost
    agreement: Agreement | None = None

    @property
    def finished(self) -> bool:
        return self.done == self.trials


class Summary(Overview, frozen=True):
    """A baseline is one of these, in a file of its own."""

    results: list[Result]
