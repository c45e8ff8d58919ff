"""Notices a server that drops a part of the prompt and answers all the same, as Ollama does."""

import re
from collections.abc import Sequence

from diagnosis_agent.messages import Message

# Tokenizers split text between these before they merge anything, so each is at least one token.
_WORD = re.compile(r"[^\W_]+")
SMALLEST_CONTEXT = 512  # a count below this says more about the server's counting than about its context


class PromptCounts:
    """The sizes that one model has reported. It errs towards silence, since an alarm can end a run."""

    def __init__(self) -> None:
        self._reported: dict[int, int] = {}

    def shortfall(self, messages: Sequence[Message], form: object, reported: int) -> int | None:
        """The least that the prompt can have had, if fewer were read. `form` is all else that was sent."""
        least = _words(messages)
        replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
        if replies and (before := self._reported.get(hash((form, *messages[: replies[-1]])))):
            # A template may drop the reasoning of earlier replies, but nothing else.
            droppable = sum(messages[index].tokens for index in replies[:-1])
            least = max(least, before - droppable + _words(messages[replies[-1] :]))
        if SMALLEST_CONTEXT <= reported < least * 0.9:
            return least
        self._reported[hash((form, *messages))] = reported
        return None


def _words(messages: Sequence[Message]) -> int:
    return sum(_WORD.subn("", message.text)[1] for message in messages)
