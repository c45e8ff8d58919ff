"""Which model to use. Reading this costs nothing: the client is imported only when one is named."""

import os
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from testyard_base.errors import AgentError

Api = Literal["chat", "responses", "anthropic", "gemini", "openrouter"]


class ModelSettings(BaseModel, frozen=True, populate_by_name=True):
    name: str = Field(alias="TESTYARD_MODEL")
    fallback: str | None = Field(None, alias="TESTYARD_MODEL_FALLBACK")
    base_url: str | None = Field(None, pattern=r"(?i)^https?://", alias="OPENAI_BASE_URL")
    api: Api | None = Field(None, alias="TESTYARD_MODEL_API")  # by default, the one that suits the address
    # The client insists on a key, though self-hosted servers often want none.
    api_key: str = Field("none", alias="OPENAI_API_KEY", repr=False)
    timeout: float = Field(120, gt=0, alias="TESTYARD_MODEL_TIMEOUT")
    retries: int = Field(2, ge=0, alias="TESTYARD_MODEL_RETRIES")
    context_tokens: int = Field(64_000, ge=2_000, alias="TESTYARD_MODEL_CONTEXT")
    reply_tokens: int = Field(8_000, gt=0, alias="TESTYARD_MODEL_REPLY_TOKENS")
    # US dollars for a million tokens, for a model that the bundled price list lacks.
    input_price: float | None = Field(None, ge=0, alias="TESTYARD_MODEL_INPUT_PRICE")
    output_price: float = Field(0, ge=0, alias="TESTYARD_MODEL_OUTPUT_PRICE")

    @classmethod
    def from_env(cls) -> Self | None:
        """None unless `TESTYARD_MODEL` names a model."""
        values = model_environment()
        if "TESTYARD_MODEL" not in values:
            return None
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise AgentError(explain(error)) from None

    @property
    def reply_room(self) -> int:
        return min(self.reply_tokens, self.context_tokens // 4)

    @property
    def prompt_room(self) -> int:
        return self.context_tokens - self.reply_room


def model_environment() -> dict[str, str]:
    """The model's variables that are set, to hand on to an agent's process."""
    names = [field.alias for field in ModelSettings.model_fields.values() if field.alias]
    return {name: value for name in names if (value := os.environ.get(name, "").strip())}


def explain(error: ValidationError) -> str:
    """A validation error in a line, without echoing the input."""
    problems = ((".".join(map(str, problem["loc"])), problem["msg"]) for problem in error.errors()[:8])
    return "; ".join(f"{place}: {message}" if place else message for place, message in problems)
