"""What model calls consumed."""

from dataclasses import dataclass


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
