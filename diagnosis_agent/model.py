"""The client for any OpenAI-compatible endpoint: tool calls, typed replies, fallbacks and accounting."""

import json
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import openai
from openai.types.chat import ChatCompletion
from pydantic import BaseModel, ValidationError

from diagnosis_agent import messages as wire
from diagnosis_agent.messages import Call, Message, Reply
from diagnosis_agent.model_settings import ModelSettings, explain
from diagnosis_agent.protocol import Usage, estimate_tokens
from diagnosis_agent.tools import Tool
from testyard_base.errors import AgentError

# OpenAI and vLLM say "context length", llama.cpp "context size", Anthropic "prompt is too long".
TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long", re.IGNORECASE)


class ModelError(AgentError):
    """No model gave a usable answer."""


class ContextFull(ModelError):
    """The server refused the prompt for its length."""


class Rejected(ModelError):
    """The server is up, but does not take this form of request."""


class Model:
    """One endpoint with a main and a fallback model. `usage` totals every call; threads may share it."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.usage = Usage()
        self.name = settings.name  # the model that answered last
        self._calls_tools: dict[str, bool] = {}
        self._lock = threading.Lock()
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=settings.api_key,
            timeout=settings.timeout,
            max_retries=settings.retries,
        )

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
            text = self._complete(messages, response_format=wire.response_format(shape.__name__, schema)).text
            if replies is not None:
                replies.append(text)
            try:
                return shape.model_validate_json(wire.unfenced(text))
            except ValidationError as error:
                problem = explain(error)
            messages += [Reply(text).message(), wire.user(f"That does not fit ({problem}). Reply again.")]
        raise ModelError(f"{self.name} twice gave a reply that is no valid {shape.__name__}: {problem}")

    def act(self, messages: Sequence[Message], tools: Sequence[Tool[Any]]) -> Reply:
        """The model's next tool calls, as JSON-schema replies where the server has no tool calling."""
        spent = Usage()
        if self._calls_tools.get(self.name, True):
            try:
                reply = self._complete(messages, tools=wire.declarations(tools), tool_choice="required")
            except Rejected:
                if self.name in self._calls_tools:
                    raise
            else:
                if reply.calls or self._calls_tools.get(self.name):
                    self._calls_tools[self.name] = True
                    return reply
                spent = reply.usage
            self._calls_tools[self.name] = False
        reply = self._complete(
            wire.without_tool_roles(messages, tools),
            response_format=wire.response_format("call", wire.call_schema(tools)),
        )
        return replace(wire.read_call(reply), usage=spent + reply.usage)

    def _complete(self, messages: Sequence[Message], **options: Any) -> Reply:
        """Tries the model that answered last first, so that a dead one is waited for only once."""
        failures: list[ModelError] = []
        for name in dict.fromkeys(filter(None, [self.name, self.settings.name, self.settings.fallback])):
            try:
                reply = self._request(name, messages, options)
            except ModelError as error:
                failures.append(error)
            else:
                self.name = name
                return reply
        raise type(failures[0])("; ".join(map(str, failures)))

    def _request(self, name: str, messages: Sequence[Any], options: dict[str, Any]) -> Reply:
        started = time.monotonic()
        try:
            completion = self._client.chat.completions.create(
                model=name, messages=messages, max_completion_tokens=self.settings.reply_room, **options
            )
            reply = _read(completion)
        except (openai.OpenAIError, ValueError) as error:
            self._count(Usage(requests=1, seconds=time.monotonic() - started))
            # Some servers quote the key that they refuse.
            raise _kind_of(error)(f"{name}: {self._hide_key(str(error))[:500]}") from error
        usage = self._priced(name, _tokens(completion, messages, reply))
        usage = replace(usage, requests=1, seconds=time.monotonic() - started)
        self._count(usage)
        return replace(reply, usage=usage)

    def _hide_key(self, text: str) -> str:
        return text.replace(self.settings.api_key, "***") if len(self.settings.api_key) >= 8 else text

    def _count(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage

    def _priced(self, name: str, usage: Usage) -> Usage:
        if self.settings.input_price is not None:
            cost = usage.input_tokens * self.settings.input_price
            cost += usage.output_tokens * self.settings.output_price
            return replace(usage, cost_usd=cost / 1e6)
        import genai_prices  # a large table, needed only here

        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
        )
        try:
            return replace(usage, cost_usd=float(genai_prices.calc_price(tokens, name).total_price))
        except LookupError, ValueError:
            return usage


def _kind_of(error: Exception) -> type[ModelError]:
    if not isinstance(error, openai.APIStatusError):
        return ModelError
    if error.status_code == 413 or TOO_LONG.search(error.message):
        return ContextFull
    # llama.cpp without --jinja refuses tools with a 500.
    refuses_tools = error.status_code == 500 and "tools" in error.message
    return Rejected if error.status_code in (400, 422) or refuses_tools else ModelError


def _read(completion: ChatCompletion) -> Reply:
    """The client does not validate responses, so a proxy's page or an empty object arrives here as is."""
    try:
        message = completion.choices[0].message
        calls = tuple(
            Call(_text(call.function.name), _text(wire.as_json_text(call.function.arguments)))
            for call in message.tool_calls or ()
            if call.type != "custom"
        )
        return Reply(_text(message.content), calls)
    except AttributeError, IndexError, TypeError:
        raise ValueError("the server's response is not a chat completion") from None


def _text(value: object) -> str:
    """A reply cut in the middle of an emoji holds half a surrogate pair, which no file or request can."""
    return str(value or "").encode(errors="replace").decode()


def _tokens(completion: ChatCompletion, messages: Sequence[Message], reply: Reply) -> Usage:
    if (reported := completion.usage) is None:  # budgets must hold even so
        sent, received = json.dumps(list(messages)), json.dumps(reply.message())
        return Usage(input_tokens=estimate_tokens(sent), output_tokens=estimate_tokens(received))
    details = reported.prompt_tokens_details
    return Usage(
        input_tokens=reported.prompt_tokens or 0,
        cached_tokens=(details and details.cached_tokens) or 0,
        output_tokens=reported.completion_tokens or 0,
    )
