"""Notices a model that goes round in circles."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from diagnosis_agent.tools import Hook, Tool


class Repeats(Hook):
    """Looping is the same call with the same output. Polling something live, or seeing it change, is not.

    It only nudges: the limits end a run, so a wrong guess here costs a sentence.
    """

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def after(self, tool: Tool[Any], arguments: BaseModel, output: str) -> str:
        key = hash((tool.name, arguments.model_dump_json(), output))
        self._seen[key] += 1
        if tool.waits or self._seen[key] == 1:
            return output
        return (
            f"{output}\n[You have made this call {self._seen[key]} times, with the same result. "
            "Try other arguments or another tool, or conclude with what you have.]"
        )
