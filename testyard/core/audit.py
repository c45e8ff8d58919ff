"""The audit trail: who did what to which thing, written in the transaction that did it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, Column, Connection, Index, select

from testyard.core.actor import Actor
from testyard.core.store import clock
from testyard.core.store.schema import Name, Time, Word, id_column, table

audit_trail = table(
    "audit_trail",
    id_column(),
    Column("at", Time, nullable=False),
    Column("actor", Name, nullable=False),
    Column("action", Word, nullable=False),
    Column("subject", Name, nullable=False),
    Column("project", Name),
    Column("detail", JSON, nullable=False),
    Index(None, "subject", "id"),
    Index(None, "project", "id"),
)


@dataclass(frozen=True)
class Entry:
    id: int
    at: float
    actor: str
    action: str
    subject: str
    project: str | None
    detail: dict[str, Any]


def record(
    conn: Connection, actor: Actor, action: str, subject: str, project: str | None, /, **detail: object
) -> None:
    """`action` reads like `batch.cancelled`, and `subject` like `batch:12`."""
    row = {"actor": actor.name, "action": action, "subject": subject, "project": project, "detail": detail}
    conn.execute(audit_trail.insert(), {**row, "at": clock(conn)})


def history(conn: Connection, subject: str, limit: int = 200) -> list[Entry]:
    """A thing's latest entries, oldest first."""
    query = select(audit_trail).where(audit_trail.c.subject == subject)
    rows = conn.execute(query.order_by(audit_trail.c.id.desc()).limit(limit)).mappings().all()
    return [Entry(**row) for row in reversed(rows)]
