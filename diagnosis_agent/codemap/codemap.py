"""A codemap: the answer to a question, as traces through the code of one commit."""

import json
from pathlib import PurePosixPath
from textwrap import wrap
from typing import Annotated

from pydantic import BaseModel, Field

from diagnosis_agent.protocol import Usage
from testyard_base.markdown import fenced

_LABEL_WIDTH = 26

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$")]
Title = Annotated[str, Field(min_length=1, max_length=200)]
Prose = Annotated[str, Field(max_length=4000)]


class Place(BaseModel):
    id: Id = Field(description="Unique in the map, such as 1a")
    path: str
    start: int = Field(ge=1)
    end: int = Field(ge=1)
    title: Title
    note: Prose = ""


class Location(Place):
    code: str
    """Its first lines, copied from the commit and never from the model."""


class Link(BaseModel):
    """An arrow of the diagram, between two locations."""

    source: Id
    target: Id
    label: str = Field("", max_length=80)


class Guide(BaseModel):
    motivation: Prose = Field("", description="The problem that this code solves")
    details: Prose = Field("", description="How it does so, citing locations as [1a]")


class CodeTrace(BaseModel):
    id: Id
    title: Title
    guide: Guide = Guide()
    locations: list[Location] = []


class Codemap(BaseModel):
    question: str
    commit: str
    title: str = ""
    summary: str = ""
    traces: list[CodeTrace] = []
    links: list[Link] = []
    complete: bool = False
    """False when a limit or a stop ended the exploration."""
    model: str | None = None
    seconds: float = 0
    usage: Usage = Usage()

    def locations(self) -> list[Location]:
        return [location for trace in self.traces for location in trace.locations]

    def dot(self) -> str:
        """The diagram, for Graphviz."""
        lines = ["digraph {", "node [shape=box, style=rounded]"]
        for trace in self.traces:
            title = _quoted(*wrap(trace.title, _LABEL_WIDTH))
            lines.append(f"subgraph {_quoted(f'cluster_{trace.id}')} {{ label={title}")
            for at in trace.locations:
                file = f"{PurePosixPath(at.path).name}:{at.start}"
                label = _quoted(*wrap(f"{at.id} {at.title}", _LABEL_WIDTH), file)
                lines.append(f'{_quoted(at.id)} [label={label}, id="node-{at.id}"]')
            lines.append("}")
        lines += [
            f"{_quoted(k.source)} -> {_quoted(k.target)} [label={_quoted(*wrap(k.label, _LABEL_WIDTH))}]"
            for k in self.links
        ]
        return "\n".join([*lines, "}"])

    def markdown(self) -> str:
        parts = [f"# {self.title}", self.summary, f"As of commit {self.commit}."]
        for trace in self.traces:
            parts += [f"## {trace.title}", trace.guide.motivation, trace.guide.details]
            for at in trace.locations:
                parts += [
                    f"### [{at.id}] {at.title} ({at.path}:{at.start}-{at.end})",
                    at.note,
                    fenced(at.code),
                ]
        if self.links:
            parts += [
                "## Flow",
                "\n".join(f"- {k.source} -> {k.target} {k.label}".rstrip() for k in self.links),
            ]
        return "\n\n".join(filter(None, parts)) + "\n"


def _quoted(*lines: str) -> str:
    return json.dumps("\n".join(" ".join(line.split()) for line in lines), ensure_ascii=False)
