"""Tables that belong to no single feature."""

from sqlalchemy import JSON, Column, Index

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
