"""Choose the documents that a question needs."""

import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel

from diagnosis_agent.knowledge.documents import Document, Library
from diagnosis_agent.tools import clip
from testyard_base import bm25
from testyard_base.errors import YardError

if TYPE_CHECKING:
    from diagnosis_agent.model import Model

Picker = Callable[[str, str], list[str]]
"""Given a question and a table of contents, the paths worth reading, best first."""

SHORTLIST = 60
MAX_PICKS = 5
_SHARE_OF_BEST = 0.5  # with no model, a document must score this much of the best one's BM25


@dataclass(frozen=True)
class Chosen:
    path: str
    title: str
    text: str
    how_to: bool
    stale: str
    """Whom to ask and since when, if the document is old; else empty."""


@dataclass(frozen=True)
class Knowledge:
    documents: list[Chosen] = field(default_factory=list)
    invalid_paths: list[str] = field(default_factory=list)
    """What the model picked that is not in its table of contents."""
    left_out: list[str] = field(default_factory=list)
    """Chosen, but too long to go in whole."""
    problems: list[str] = field(default_factory=list)
    picker_error: str = ""

    def render(self) -> str:
        """The documents as they go into a prompt."""
        return "\n\n".join(
            f"<document path={chosen.path!r}>\n{chosen.stale}\n{chosen.text}\n</document>"
            for chosen in self.documents
        )


def retrieve(
    library: Library,
    question: str,
    *,
    pick: Picker | None = None,
    experiments: Collection[str] = (),
    max_chars: int = 40_000,
    stale_after_days: int = 365,
) -> Knowledge:
    """At most one how-to, then what it cites and the references, by priority and then relevance.

    BM25 chooses when there is no `pick`, or when it fails.
    """
    visible = _visible(library, experiments)
    ranked = _by_bm25(list(visible.values()), question)
    paths = [d.path for d, score in ranked if score > _SHARE_OF_BEST * ranked[0][1]]
    picker_error = ""
    if pick and visible:
        try:
            picks = pick(question, _listed(ranked))
            paths = list(dict.fromkeys(map(posixpath.normpath, picks)))
        except YardError as error:
            picker_error = str(error)
    chosen, left_out = [], []
    for document in _arranged([visible[path] for path in paths if path in visible], visible):
        if len(document.body) > max_chars:
            left_out.append(document.path)
        else:
            max_chars -= len(document.body)
            chosen.append(_chosen(document, stale_after_days))
    invalid = [path for path in paths if path not in visible]
    return Knowledge(chosen, invalid, left_out, library.problems, picker_error)


def contents(library: Library, question: str, experiments: Collection[str] = ()) -> str:
    """The table of contents that `retrieve` shows its picker."""
    return _listed(_by_bm25(list(_visible(library, experiments).values()), question))


def _visible(library: Library, experiments: Collection[str]) -> dict[str, Document]:
    return {d.path: d for d in library.documents if d.about.experiment in ("", *experiments)}


def _listed(ranked: list[tuple[Document, float]]) -> str:
    """A line a document, in path order so that the prompt stays the same from question to question."""
    shortlist = sorted((document for document, _ in ranked[:SHORTLIST]), key=lambda d: d.path)
    return "\n".join(
        f"- {d.path} ({'how-to' if d.is_how_to else 'reference'}): {_blurb(d)[:300]}" for d in shortlist
    )


def _blurb(document: Document) -> str:
    return " ".join(
        " ".join([f"{document.title}.", document.about.description, *document.about.tags]).split()
    )


def _by_bm25(documents: list[Document], question: str) -> list[tuple[Document, float]]:
    """What a document says that it is about counts as much as all of its text."""
    scores = bm25.Index(f"{d.path} {_blurb(d)}" for d in documents).scores(question)
    scores += bm25.Index(d.body for d in documents).scores(question)
    return sorted(zip(documents, scores.tolist(), strict=True), key=lambda pair: -pair[1])


def _arranged(picked: list[Document], visible: dict[str, Document]) -> list[Document]:
    how_to = [d for d in picked if d.is_how_to][:1]
    references = [d for d in picked if not d.is_how_to][: MAX_PICKS - len(how_to)]
    cited = [visible[path] for d in how_to for path in d.cited_paths() if path in visible]
    rest = sorted([*references, *cited], key=lambda d: -d.about.priority)
    return list({d.path: d for d in [*how_to, *rest]}.values())


def _chosen(document: Document, stale_after_days: int) -> Chosen:
    stale = ""
    if document.is_stale(datetime.now(UTC).date(), stale_after_days):
        about = document.about
        stale = f"May be stale: last updated on {about.updated}, owned by {about.owner or 'nobody'}."
    return Chosen(document.path, document.title, document.body, document.is_how_to, stale)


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
