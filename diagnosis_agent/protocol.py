"""Everything that passes between an agent and the control plane."""

import secrets
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field

TraceKind = Literal["prompt", "reply", "tool", "test", "state", "steering", "summary"]

# US dollars for a million tokens. A model with no known price spends its budget as a dear one would.
ASSUMED_INPUT_PRICE, ASSUMED_CACHED_PRICE, ASSUMED_OUTPUT_PRICE = 5, 0.5, 25


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0  # the part of `input_tokens` that the server read from its prompt cache
    output_tokens: int = 0
    cost_usd: float | None = None  # None when no price is known, which is not the same as free
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def budgeted_usd(self) -> float:
        if self.cost_usd is not None:
            return self.cost_usd
        read: float = (self.input_tokens - self.cached_tokens) * ASSUMED_INPUT_PRICE
        read += self.cached_tokens * ASSUMED_CACHED_PRICE
        return (read + self.output_tokens * ASSUMED_OUTPUT_PRICE) / 1e6

    def __add__(self, other: Usage) -> Usage:
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
            self.seconds + other.seconds,
        )


# Tokenizers differ by model and need downloads. Prose runs near four bytes a token and logs near three.
BYTES_PER_TOKEN = 3


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def _nonce() -> str:
    return secrets.token_hex(12)


class Limits(BaseModel, frozen=True, extra="forbid"):
    turns: int = Field(50, gt=0)
    seconds: float = Field(1800, gt=0)
    tokens: int = Field(2_000_000, gt=0)
    cost_usd: float = Field(5, gt=0)
    call_seconds: float = Field(30, gt=0)
    call_bytes: int = Field(128 * 1024, ge=1024)
    run_bytes: int = Field(1024 * 1024, ge=1024)


class Job(BaseModel, frozen=True):
    profile: Literal["diagnose", "code", "codemap"]
    input: dict[str, Any]
    limits: Limits = Limits()


class Reason(StrEnum):
    """Why a run ended."""

    FINISHED = "finished"
    STOPPED = "stopped"
    STEP_LIMIT = "step limit"
    TIME_LIMIT = "time limit"
    COST_LIMIT = "cost limit"
    TOKEN_LIMIT = "token limit"
    CONTEXT_FULL = "context full"
    NO_MODEL = "no model answered"
    REFUSED = "refused"
    CRASHED = "crashed"
    # The rest are seen from outside, by the supervisor or the reconciler.
    OUT_OF_MEMORY = "out of memory"
    BAD_IMAGE = "bad image"
    UNSCHEDULABLE = "unschedulable"
    NOT_STARTED = "could not start"
    LOST = "lost"


class Ending(BaseModel, frozen=True):
    reason: Reason
    summary: str = ""  # for a person, and for a follow-up session
    result: dict[str, Any] = {}


class Context(BaseModel, frozen=True):
    """Where a run stands: `context.json`."""

    status: str = Field("starting", max_length=32)
    step: int = 0
    tool: str | None = Field(None, max_length=64)
    heartbeat: float = Field(default_factory=time.time)
    model: str = Field("", max_length=200)
    usage: Usage = Usage()


class Trace(BaseModel, frozen=True):
    """One line of `traces.jsonl`."""

    nonce: str = Field(default_factory=_nonce, max_length=32)
    at: float = Field(default_factory=time.time)
    kind: TraceKind
    agent: str = Field("", max_length=64)
    title: str = Field(max_length=200)
    body: str = ""
    data: dict[str, Any] = {}


class Request(BaseModel, frozen=True):
    """Something that only the control plane can do, such as reading the archive or probing a machine."""

    nonce: str = Field(default_factory=_nonce, pattern=r"^[0-9a-f]{24}$")
    name: str = Field(max_length=64)
    arguments: dict[str, Any] = {}


class Answer(BaseModel, frozen=True):
    value: Any = None
    error: str | None = None


class Update(BaseModel, frozen=True):
    """From the bridge. Sending one twice changes nothing."""

    context: Context | None = None
    traces: list[Trace] = []
    requests: list[Request] = []  # all that still lack an answer
    ending: Ending | None = None


class Control(BaseModel, frozen=True):
    """What people want of a run: `control.json`."""

    stop: bool = False
    steering: list[str] = []  # all of the session's, oldest first


class Orders(BaseModel, frozen=True):
    """The reply to an update."""

    control: Control = Control()
    answers: dict[str, Answer] = {}
