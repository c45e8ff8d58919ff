"""Tools that only look at a tree. Code tasks and codemaps share them."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from diagnosis_agent.code.sandbox import WORKSPACE
from diagnosis_agent.locate.ranking import locate
from diagnosis_agent.tools import Tool
from testyard_base.tree_search import Caps, read_lines, search

_READ_CAPS = Caps(line_chars=2000, total_chars=30_000)


class Locate(BaseModel):
    question: str = Field(description="Words, identifiers, an error message or a stack trace")


class Search(BaseModel):
    pattern: str = Field(description="A regular expression, in ripgrep's syntax")
    path: str = "."
    glob: str | None = Field(None, description="Only files like this, such as *.py")
    ignore_case: bool = False


class Read(BaseModel):
    path: str
    first: int = 1
    last: int | None = None


def relative(path: str) -> str:
    """Commands print paths under the sandbox's workspace, and the model passes them back."""
    return f"{path}/".removeprefix(f"{WORKSPACE}/").rstrip("/") or "."


def likely_regions(tree: Path, question: str) -> str:
    regions = locate(tree, question, limit=12)
    return "\n".join(f"{r.path}:{r.start}-{r.end} {r.name}".rstrip() for r in regions) or "Nothing found."


def reading_tools(tree: Path) -> list[Tool[Any]]:
    def find(call: Search) -> str:
        globs = [call.glob] if call.glob else []
        return search(
            tree, call.pattern, path=relative(call.path), globs=globs, ignore_case=call.ignore_case
        ).render()

    def read(call: Read) -> str:
        return read_lines(tree, relative(call.path), call.first, call.last, caps=_READ_CAPS).render(
            paths=False
        )

    return [
        Tool(
            "locate",
            "Rank regions of code for a question.",
            Locate,
            lambda c: likely_regions(tree, c.question),
        ),
        Tool("search", "Find lines that match a pattern.", Search, find),
        Tool("read", "Read a file, or a range of its lines.", Read, read),
    ]
