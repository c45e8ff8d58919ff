"""The form of request that a server takes. Behind a gateway, only its refusals tell which that is."""

import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from diagnosis_agent.model_settings import Api, ModelSettings

OWN_HOSTS: dict[str | None, Api] = {
    "api.openai.com": "responses",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "openrouter.ai": "openrouter",
}


@dataclass(frozen=True)
class Dialect:
    api: Api
    tools: bool = True  # otherwise calls are spelled as JSON in the reply's text
    forced: bool = True  # the request demands a tool call
    schema: bool = True  # the server enforces a reply's schema, which is in the prompt either way
    # DeepSeek and Ollama silently ignore `max_completion_tokens`, so only OpenAI's models start with it.
    max_completion_tokens: bool = False
    thoughts: bool = True  # a reply's reasoning goes back with it
    empty_thoughts: bool = False  # every call goes back with `reasoning_content`, even if it had none
    user_after_tool: bool = True


# What servers say, and the change that it asks for. The stand-in in tests/support/providers.py quotes each.
REMEDIES: list[tuple[str, dict[str, Any]]] = [
    (r"/v1/responses", {"api": "responses"}),
    (r"max_tokens.*max_completion_tokens", {"max_completion_tokens": True}),
    (r"max_completion_tokens", {"max_completion_tokens": False}),
    (r"reasoning_content.*(passed back|missing)", {"empty_thoughts": True}),
    (r"reasoning(_content)?\b.*(not permitted|unsupported)", {"thoughts": False}),
    (r"role 'user' after role 'tool'", {"user_after_tool": False}),
    (r"tool.choice", {"forced": False}),
    (r"response_format|json_schema", {"schema": False}),
    (r"thought_signature", {"tools": False}),  # a gateway lost it, so no call can be sent back
]


def first_dialect(settings: ModelSettings, name: str) -> Dialect:
    host = urlsplit(settings.base_url).hostname if settings.base_url else "api.openai.com"
    by_openai = re.match(r"gpt-\d|o\d", name.rpartition("/")[2]) is not None
    return Dialect(settings.api or OWN_HOSTS.get(host, "chat"), max_completion_tokens=by_openai)


def remedies(dialect: Dialect, complaint: str) -> list[Dialect]:
    """The dialects that a refusal asks for."""
    asked = (change for words, change in REMEDIES if re.search(words, complaint, re.IGNORECASE | re.DOTALL))
    return [replace(dialect, **change) for change in asked]


def plainer(dialect: Dialect, with_tools: bool) -> Dialect:
    """The next thing to give up when a refusal names nothing."""
    if not (with_tools and dialect.tools):
        return replace(dialect, schema=False)
    return replace(dialect, forced=False) if dialect.forced else replace(dialect, tools=False)
