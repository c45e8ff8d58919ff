"""pydantic-ai's model for a dialect. A provider's SDK takes seconds to import, so each loads on first use."""

import re
from typing import assert_never

import httpx2
from pydantic_ai.models import Model

from diagnosis_agent.model_settings import ModelSettings
from diagnosis_agent.providers.dialects import Dialect


def client_for(settings: ModelSettings, name: str, dialect: Dialect, http: httpx2.AsyncClient) -> Model:
    key, url = settings.api_key, settings.base_url
    match dialect.api:
        case "chat":
            from diagnosis_agent.providers.chat import chat_model

            return chat_model(name, url or "https://api.openai.com/v1", key, dialect, http)
        case "responses":
            from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
            from pydantic_ai.providers.openai import OpenAIProvider

            # Unlike Chat Completions, this API keeps every request unless it is told not to.
            unstored = OpenAIResponsesModelSettings(openai_store=False)
            openai = OpenAIProvider(url or "https://api.openai.com/v1", key, http_client=http)
            profile = OpenAIProvider.model_profile(name.rpartition("/")[2])
            return OpenAIResponsesModel(name, provider=openai, profile=profile, settings=unstored)
        case "openrouter":
            from pydantic_ai.models.openrouter import OpenRouterModel
            from pydantic_ai.providers.openrouter import OpenRouterProvider

            router = OpenRouterProvider(api_key=key, base_url=url, http_client=http)
            return OpenRouterModel(name, provider=router)
        case "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            root = _root(url or "https://api.anthropic.com")
            anthropic = AnthropicProvider(api_key=key, base_url=root, http_client=http)
            return AnthropicModel(name, provider=anthropic)
        case "gemini":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            root = _root(url or "https://generativelanguage.googleapis.com")
            return GoogleModel(name, provider=GoogleProvider(api_key=key, base_url=root, http_client=http))
    assert_never(dialect.api)


def _root(url: str) -> str:
    """These SDKs add the version themselves, while the address for OpenAI's client ends with it."""
    return re.sub(r"/v1(beta)?(/openai)?/?$", "", url)
