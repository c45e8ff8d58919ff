"""What a request cost, in US dollars."""

import re
from contextlib import suppress

import genai_prices
from pydantic_ai.usage import RequestUsage

from diagnosis_agent.model_settings import ModelSettings

# An Ollama tag, as in `deepseek-r1:32b`, or a file of weights.
SELF_HOSTED = re.compile(r":(latest$|e?[\d.x]+[bm]\b)|gguf", re.IGNORECASE)


def cost(settings: ModelSettings, name: str, usage: RequestUsage) -> float | None:
    """None when no price is known."""
    if settings.input_price is not None:
        return (usage.input_tokens * settings.input_price + usage.output_tokens * settings.output_price) / 1e6
    with suppress(LookupError, ValueError):
        if settings.base_url:
            return float(genai_prices.calc_price(usage, name, provider_api_url=settings.base_url).total_price)
    if SELF_HOSTED.search(name):
        return 0.0
    # A gateway puts the vendor before the name, as in `openai/gpt-6-sol`.
    for model, provider in ((name.rpartition("/")[2], None), (name, "openrouter"), (name, "aws")):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    return None
