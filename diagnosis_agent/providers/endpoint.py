"""One model at one address: its requests, what they cost, and the dialect that it turns out to take."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, UserError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.settings import ModelSettings as RequestSettings
from pydantic_ai.usage import RequestUsage

from diagnosis_agent import messages as wire
from diagnosis_agent.messages import Message, Reply, Shape
from diagnosis_agent.model_errors import ContextFull, ModelError, Rejected, Unavailable
from diagnosis_agent.model_settings import ModelSettings
from diagnosis_agent.protocol import Usage
from diagnosis_agent.providers import dialects, prices, translation
from diagnosis_agent.providers.clients import client_for
from diagnosis_agent.providers.dialects import Dialect
from diagnosis_agent.providers.failures import explained
from diagnosis_agent.providers.truncation import PromptCounts
from diagnosis_agent.tools import Tool

# An SDK raises the last four when a proxy's page or a stray object comes in place of a reply.
FAULTS = (AgentRunError, UserError, ValueError, AttributeError, LookupError, TypeError)


class Endpoint:
    def __init__(self, settings: ModelSettings, name: str, count: Callable[[Usage], None]) -> None:
        self.settings, self.name, self._count = settings, name, count
        self.dialect = dialects.first_dialect(settings, name)
        self._has_called = False
        self._has_only_talked = False
        self._prompts = PromptCounts()

    def complete(self, messages: Sequence[Message], tools: Sequence[Tool[Any]], shape: Shape | None) -> Reply:
        reply = self._in_any_dialect(messages, tools, shape)
        if not (tools and self.dialect.tools) or reply.cut:
            return reply
        self._has_called |= bool(reply.calls)
        if self._has_called:
            return reply
        # Some servers silently drop the tools. A model that was free to talk gets a second chance.
        demanded = self.dialect.forced and self.dialect.api == "chat"
        if not (demanded or self._has_only_talked):
            self._has_only_talked = True
            return reply
        self.dialect = replace(self.dialect, tools=False)
        spelled = self._in_any_dialect(messages, tools, shape)
        return replace(spelled, usage=reply.usage + spelled.usage)

    def _in_any_dialect(
        self, messages: Sequence[Message], tools: Sequence[Tool[Any]], shape: Shape | None
    ) -> Reply:
        """A dialect is kept only once it has worked, so a refusal with another cause spoils nothing."""
        tried = [dialect := self.dialect]
        while True:
            try:
                reply = self._in_dialect(dialect, messages, tools, shape)
            except Rejected as refusal:
                options = dialects.remedies(dialect, refusal.complaint)
                if not (tools and self._has_called and dialect.tools):
                    options.append(dialects.plainer(dialect, bool(tools)))
                if not (untried := [option for option in options if option not in tried]):
                    raise
                tried.append(dialect := untried[0])
            except ModelError as error:
                if dialect.api == self.dialect.api or isinstance(error, Unavailable | ContextFull):
                    raise
                # The model asked for the Responses API, and the gateway before it has none.
                tried.append(dialect := replace(self.dialect, tools=False))
            else:
                self.dialect = dialect
                return reply

    def _in_dialect(
        self, dialect: Dialect, messages: Sequence[Message], tools: Sequence[Tool[Any]], shape: Shape | None
    ) -> Reply:
        if dialect.tools or not tools:
            return self._request(dialect, messages, tools, shape)
        spelled = wire.without_tool_roles(messages, tools)
        return wire.read_call(self._request(dialect, spelled, (), wire.call_shape(tools), lasting=True))

    def _request(
        self,
        dialect: Dialect,
        messages: Sequence[Message],
        tools: Sequence[Tool[Any]],
        shape: Shape | None,
        lasting: bool = False,
    ) -> Reply:
        started = time.monotonic()
        try:
            response = asyncio.run(self._send(dialect, messages, tools, shape, cache=lasting or bool(tools)))
        except FAULTS as error:
            self._count(Usage(requests=1, seconds=time.monotonic() - started))
            raise explained(error, self.name, self.settings) from error
        reply = translation.reply(response, self.name)
        usage = self._usage(response.usage, messages, reply, time.monotonic() - started)
        self._count(usage)
        if response.finish_reason == "content_filter":
            raise ModelError(
                f"{self.name} withheld its reply, by its content filter. "
                "Relax the filter, or set TESTYARD_MODEL_FALLBACK to another model"
            )
        # Paid services refuse what is too long, and some gateways leave cached tokens out of the count.
        if dialect.api == "chat" and not (usage.cost_usd and self.settings.input_price is None):
            self._check_all_was_read(messages, (dialect, *(tool.name for tool in tools)), response.usage)
        return replace(reply, usage=usage)

    async def _send(
        self,
        dialect: Dialect,
        messages: Sequence[Message],
        tools: Sequence[Tool[Any]],
        shape: Shape | None,
        cache: bool,
    ) -> ModelResponse:
        settings = self.settings
        # Writing to a prompt cache costs extra, which only a conversation earns back.
        options = RequestSettings(
            max_tokens=settings.reply_room, timeout=settings.timeout, max_retries=0, cache=cache
        )
        async with httpx2.AsyncClient(timeout=settings.timeout, follow_redirects=True) as http:
            return await model_request(
                client_for(settings, self.name, dialect, http),
                translation.history(messages, self.name, dialect),
                model_settings=options,
                model_request_parameters=translation.parameters(tools, shape, dialect),
            )

    def _usage(
        self, tokens: RequestUsage, messages: Sequence[Message], reply: Reply, seconds: float
    ) -> Usage:
        if not tokens.input_tokens:  # the server counts nothing, and budgets must hold even so
            written = self.settings.reply_room if reply.cut else wire.size([reply.message()])
            tokens = RequestUsage(input_tokens=wire.size(messages), output_tokens=written)
        cost = prices.cost(self.settings, self.name, tokens)
        return Usage(1, tokens.input_tokens, tokens.cache_read_tokens, tokens.output_tokens, cost, seconds)

    def _check_all_was_read(self, messages: Sequence[Message], form: object, tokens: RequestUsage) -> None:
        read = tokens.input_tokens
        least = self._prompts.shortfall(messages, form, read)
        if least and read + tokens.cache_read_tokens < least:
            raise ContextFull(
                f"{self.name} read only {read:,} tokens of a prompt of at least {least:,}. Give the server "
                f"a context of {self.settings.context_tokens:,} (for Ollama, with OLLAMA_CONTEXT_LENGTH), "
                "or set TESTYARD_MODEL_CONTEXT to the one that it has"
            )
