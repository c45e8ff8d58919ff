"""What a profile is made of: tools, and hooks around their calls."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from testyard_base.errors import AgentError


class Refusal(AgentError):
    """A tool or hook declines a call. The model reads the message, so it should say what to do instead."""


@dataclass(frozen=True)
class Finish:
    """Returned by a tool to end the run with a JSON-able result."""

    result: dict[str, Any]
    summary: str = ""


class NoArguments(BaseModel):
    pass


@dataclass(frozen=True)
class Tool[Arguments: BaseModel]:
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Arguments], str | Finish]
    seconds: float | None = None  # in place of `Limits.call_seconds`
    waits: bool = False  # it watches something live, so asking again is waiting and not looping

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.arguments.model_json_schema()


@dataclass
class Progress:
    """How many turns and tool calls one loop has completed."""

    turns: int = 0
    calls: int = 0


class Hook:
    """Deterministic code around the model. Override what you need."""

    def advise(self, progress: Progress) -> str | None:
        """Before each turn: a message for the model."""
        return None

    def offer(self, tools: Sequence[Tool[Any]], progress: Progress) -> Sequence[Tool[Any]]:
        """Before each turn: the tools that the model may use. Changing them costs the prompt cache."""
        return tools

    def before(self, tool: Tool[Any], arguments: BaseModel, progress: Progress) -> None:
        """Raise `Refusal` to keep the call from running."""

    def after(self, tool: Tool[Any], arguments: BaseModel, output: str) -> str:
        """What the model sees of a call's output or error."""
        return output


@dataclass(frozen=True)
class Profile:
    name: str  # shown on its traces
    system: str  # keep it the same for every run, so that servers can cache it
    prompt: str
    tools: Sequence[Tool[Any]]
    hooks: Sequence[Hook] = field(default=())
    turns: int | None = None  # a share of `Limits.turns`, where several loops make one run


def clip(text: str, limit: int) -> str:
    """At most about `limit` bytes: the start and the end, in whole lines if it can, with the cut stated."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    keep = max(limit - 80, 0) // 2
    start, end = data.rfind(b"\n", keep // 2, keep + 1), data.find(b"\n", -keep - 1, len(data) - keep // 2)
    gap = data[keep if start < 0 else start + 1 : len(data) - keep if end < 0 else end]
    head, tail = data[: keep if start < 0 else start], data[len(data) - keep if end < 0 else end + 1 :]
    cut = f"{len(gap):,} of {len(data):,} bytes left out here"
    numbers = [int(number) for number in re.findall(rb"^(\d{1,12}): ", gap, re.MULTILINE)]
    if min(start, end) >= 0 and numbers and numbers == sorted(numbers) and gap[:1].isdigit():
        cut = f"lines {numbers[0]} to {numbers[-1]} left out here; ask for that range"
    return f"{head.decode(errors='ignore')}\n[truncated: {cut}]\n{tail.decode(errors='ignore')}"


class LoopDetector(Hook):
    """Looping is the same call with the same output. Polling something live, or seeing it change, is not.

    It only nudges: the limits end a run, so a wrong guess here costs a sentence.
    """

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def after(self, tool: Tool[Any], arguments: BaseModel, output: str) -> str:
        key = hash((tool.name, arguments.model_dump_json(), output))
        self._seen[key] += 1
        if tool.waits or self._seen[key] == 1:
            return output
        return (
            f"{output}\n[You have made this call {self._seen[key]} times, with the same result. "
            "Try other arguments or another tool, or conclude with what you have.]"
        )
