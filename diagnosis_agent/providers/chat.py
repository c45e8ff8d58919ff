"""Chat Completions, as gateways and self-hosted servers speak it."""

import json
from typing import Any

import httpx2
from openai.types.chat import ChatCompletion
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from diagnosis_agent.messages import as_json_text, new_call_id
from diagnosis_agent.providers.dialects import Dialect


class _LenientChat(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> Any:
        """Fills in what small servers leave out, and mends the calls that they send."""
        # A reply cut in the middle of an emoji holds half a surrogate pair, which no file or request can.
        text = json.dumps(response.model_dump(exclude_none=True, warnings=False), ensure_ascii=False)
        body = {"id": "", "model": self.model_name} | json.loads(text.encode(errors="replace"))
        for choice in body.get("choices", ()):
            choice.setdefault("index", 0)
            for call in choice.get("message", {}).get("tool_calls", ()):
                call["id"] = new_call_id()
                call["function"]["arguments"] = as_json_text(call["function"].get("arguments"))
        return super().validate_completion(ChatCompletion.construct(**body | {"object": "chat.completion"}))


def chat_model(name: str, url: str, key: str, dialect: Dialect, http: httpx2.AsyncClient) -> OpenAIChatModel:
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,  # that depends on the server, whatever the model's name
        openai_chat_supports_max_completion_tokens=dialect.max_completion_tokens,
        openai_chat_completion_tokens_omit_reasoning="gemini" in name.lower(),
    )
    if not dialect.thoughts:
        profile["openai_chat_send_back_thinking_parts"] = False
    elif dialect.empty_thoughts:
        profile |= OpenAIModelProfile(
            thinking_enabled_by_default=True,
            openai_chat_thinking_field="reasoning_content",
            openai_chat_send_back_thinking_parts="field",
            openai_chat_thinking_requires_field_on_tool_calls=True,
        )
    provider = OpenAICompatibleProvider("chat", base_url=url, api_key=key, http_client=http, profile=profile)
    return _LenientChat(name, provider=provider)
