"""The model as the agent uses it: tool calls, typed replies, retries, a fallback and accounting."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from diagnosis_agent import messages as wire
from diagnosis_agent.messages import Message, Reply, Shape
from diagnosis_agent.model_errors import ModelError, Throttled, Unavailable
from diagnosis_agent.model_settings import ModelSettings, explain
from diagnosis_agent.protocol import Usage
from diagnosis_agent.providers.endpoint import Endpoint
from diagnosis_agent.tools import Tool

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30


class Model:
    """A main and a fallback model at one address. `usage` totals every call; threads may share it."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.usage = Usage()
        self.budgeted_usd = 0.0  # the cost, with an assumed price for each request that has none
        self.name = settings.name  # the model that answered last
        self.deadline: float | None = None  # by the monotonic clock, for waiting out a rate limit
        names = filter(None, [settings.name, settings.fallback])
        self.endpoints = {name: Endpoint(settings, name, self._count) for name in names}
        self._lock = threading.Lock()

    @classmethod
    def from_env(cls) -> Self | None:
        settings = ModelSettings.from_env()
        return cls(settings) if settings else None

    def ask[Answer: BaseModel](
        self, system: str, prompt: str, shape: type[Answer], replies: list[str] | None = None
    ) -> Answer:
        """A reply of the given shape. One that does not fit is sent back once. `replies` gets each raw."""
        schema = shape.model_json_schema()
        # Servers that enforce the schema by grammar never show it to the model.
        system += f"\n\nReply with one JSON object of this schema:\n{json.dumps(schema)}"
        messages = [wire.system(system), wire.user(prompt)]
        for _ in range(2):
            reply = self._complete(messages, (), Shape(shape.__name__, schema))
            if replies is not None:
                replies.append(reply.text)
            try:
                return shape.model_validate_json(wire.unfenced(reply.text))
            except ValidationError as error:
                problem = explain(error)
            if reply.cut:
                raise ModelError(self.out_of_room())
            messages += [reply.message(), wire.user(f"That does not fit ({problem}). Reply again.")]
        raise ModelError(
            f"{self.name} twice gave a reply that is no valid {shape.__name__}. "
            f"Set TESTYARD_MODEL to a more capable model ({problem})"
        )

    def act(self, messages: Sequence[Message], tools: Sequence[Tool[Any]]) -> Reply:
        """The model's next tool calls."""
        return self._complete(messages, tools, None)

    def out_of_room(self) -> str:
        """What to tell a person whose model's replies are cut short."""
        settings = self.settings
        also = "" if settings.reply_tokens * 4 < settings.context_tokens else " and TESTYARD_MODEL_CONTEXT"
        return (
            f"{self.name} used up its {settings.reply_room:,} tokens for a reply before it had answered. "
            f"Raise TESTYARD_MODEL_REPLY_TOKENS{also}, or use a model that thinks less"
        )

    def without_calls(self) -> str:
        """What to tell a person whose model only talks."""
        return (
            f"{self.name} answers in prose, and calls no tool. "
            "Set TESTYARD_MODEL to a model that can call tools, and turn that on in its server"
        )

    def _complete(
        self, messages: Sequence[Message], tools: Sequence[Tool[Any]], shape: Shape | None
    ) -> Reply:
        """Tries the model that answered last first, so that a dead one is waited for only once."""
        failures: dict[str, ModelError] = {}
        names = list(dict.fromkeys([self.name, *self.endpoints]))
        for name in names:
            # With a fallback, a rate limit is waited out only after both models have had their turn.
            patient = len(self.endpoints) == 1 or name in failures
            try:
                request = partial(self.endpoints[name].complete, messages, tools, shape)
                reply = self._with_retries(request, patient)
            except ModelError as error:
                failures[name] = error
                if isinstance(error, Throttled) and not patient:
                    names.append(name)
            else:
                self.name = name
                return reply
        first = next(iter(failures.values()))
        raise type(first)("; ".join(map(str, failures.values())))

    def _with_retries(self, request: Callable[[], Reply], patient: bool) -> Reply:
        deadline = self.deadline or time.monotonic() + self.settings.timeout

        def stop(state: RetryCallState) -> bool:
            failure = _failure(state)
            throttled = isinstance(failure, Throttled)
            # A second is left for the run to end with this cause, and not with its time limit.
            if (throttled or failure.retry_after) and time.monotonic() + state.upcoming_sleep + 1 > deadline:
                return True
            return not (throttled and patient) and state.attempt_number > self.settings.retries

        return Retrying(retry=retry_if_exception_type(Unavailable), wait=_pause, stop=stop, reraise=True)(
            request
        )

    def _count(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage
            self.budgeted_usd += usage.budgeted_usd


def _failure(state: RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error


def _pause(state: RetryCallState) -> float:
    """What the server asks for, doubled each time that it proves too short."""
    first = _failure(state).retry_after or FIRST_PAUSE
    return max(first, min(first * 2.0 ** min(state.attempt_number - 1, 20), LONGEST_PAUSE))
