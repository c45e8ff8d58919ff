"""A project's knowledge. Clients get a reference to what was chosen, and so cannot alter it."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from sqlalchemy import Connection, select

from diagnosis_agent.knowledge.retrieval import model_picker
from testyard.core.actor import Actor, Role
from testyard.core.secrets import hashed
from testyard.core.store import clock
from testyard.core.yard import Yard
from testyard.knowledge.tables import knowledge_references as references
from testyard_base.errors import BadInput

if TYPE_CHECKING:
    from diagnosis_agent.knowledge.retrieval import Knowledge, Picker


@dataclass(frozen=True)
class Entry:
    path: str
    title: str
    how_to: bool
    stale: str


@dataclass(frozen=True)
class KnowledgeReference:
    reference: str
    expires_at: float
    documents: list[Entry]
    problems: list[str]


def find_knowledge(yard: Yard, actor: Actor, question: str, project: str = "default") -> KnowledgeReference:
    """Chooses documents for a question. Pass the reference to a task that you start soon after."""
    actor.require(Role.DEVELOPER, project)
    found = knowledge_for(yard, project, question, pick=_picker() if yard.settings.model else None)
    token = secrets.token_urlsafe(24)
    with yard.store.write() as conn:
        now = clock(conn)
        expires_at = now + yard.settings.code.reference_life
        conn.execute(references.delete().where(references.c.expires_at < now))
        row = {"token_hash": hashed(token), "project": project, "owner": actor.name, "text": found.render()}
        conn.execute(references.insert(), {**row, "expires_at": expires_at})
    entries = [Entry(chosen.path, chosen.title, chosen.how_to, chosen.stale) for chosen in found.documents]
    too_long = [f"{path}: too long to go in whole" for path in found.left_out]
    return KnowledgeReference(token, expires_at, entries, [*found.problems, *too_long])


def referenced_text(conn: Connection, actor: Actor, project: str, reference: str) -> str:
    mine = (references.c.owner == actor.name, references.c.project == project)
    live = (references.c.token_hash == hashed(reference), references.c.expires_at > clock(conn))
    if (text := conn.scalar(select(references.c.text).where(*mine, *live))) is None:
        raise BadInput("knowledge: the reference is unknown or has expired; look for the knowledge again")
    return str(text)


def knowledge_folder(yard: Yard, project: str) -> Path:
    name = quote(project, safe=" ")
    if not name.strip("."):
        raise BadInput(f"{project!r} is not a project's name")
    return yard.settings.path(yard.settings.code.knowledge) / name


def knowledge_for(
    yard: Yard, project: str, question: str, *, pick: Picker | None = None, max_chars: int = 40_000
) -> Knowledge:
    from diagnosis_agent.knowledge.documents import load_library
    from diagnosis_agent.knowledge.retrieval import retrieve

    settings = yard.settings.code
    return retrieve(
        load_library(knowledge_folder(yard, project)),
        question,
        pick=pick,
        experiments=settings.experiments,
        max_chars=max_chars,
        stale_after_days=int(settings.stale_after // 86400),
    )


def contents_for(yard: Yard, project: str, question: str) -> str:
    """The table of contents from which a run's own model picks, at the run's own cost."""
    from diagnosis_agent.knowledge.documents import load_library
    from diagnosis_agent.knowledge.retrieval import contents

    return contents(load_library(knowledge_folder(yard, project)), question, yard.settings.code.experiments)


def _picker() -> Picker | None:
    from diagnosis_agent.model import Model

    return model_picker(model) if (model := Model.from_env()) else None
