"""The outbox's tables."""

from sqlalchemy import JSON, Column, Index, Integer, String, Text, UniqueConstraint

from testyard.core.store.schema import Name, Time, Word, id_column, table

DESTINATION_LENGTH = 400

# A row for each destination of an event, so that each is retried by itself.
outbox_events = table(
    "outbox_events",
    id_column(),
    Column("event_key", String(350), nullable=False),
    Column("destination", String(DESTINATION_LENGTH), nullable=False),
    Column("kind", Word, nullable=False),
    Column("project", Name, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("state", Word, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("due_at", Time, nullable=False),
    Column("tries", Integer, nullable=False, default=0),
    Column("error", Text),
    Column("version", Integer, nullable=False, default=1),
    UniqueConstraint("event_key", "destination"),
    Index(None, "state", "destination", "due_at"),
    Index(None, "state", "id"),
)

# Consumers claim a destination, not an event: one writer at a time keeps a comment from being made twice.
outbox_claims = table(
    "outbox_claims",
    Column("destination", String(DESTINATION_LENGTH), primary_key=True),
    Column("token", Word),
    Column("free_at", Time, nullable=False),  # the end of a lease, or of a rest after a failure
    Column("failures", Integer, nullable=False, default=0),
)
