"""Let a model choose from a table of contents."""

from pydantic import BaseModel

from diagnosis_agent.knowledge.retrieval import MAX_PICKS, Picker
from diagnosis_agent.model import Model
from diagnosis_agent.tools import clip

SYSTEM = (
    f"Choose up to {MAX_PICKS} documents that someone must read to deal with the question, the most useful "
    "first, and at most one how-to. Copy their paths exactly. Choose none if none would help."
)


class Picks(BaseModel):
    paths: list[str]


def model_picker(model: Model) -> Picker:
    def pick(question: str, contents: str) -> list[str]:
        return model.ask(SYSTEM, f"Documents:\n{contents}\n\nQuestion:\n{clip(question, 6000)}", Picks).paths

    return pick
