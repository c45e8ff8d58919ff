"""People's names, services' tokens, browsers' sessions, and the requests that callers may repeat."""

from sqlalchemy import JSON, Column, Index

from testyard.core.store.schema import LongText, Name, Time, Word, id_column, table

people = table(
    "people",
    Column("subject", Word, primary_key=True),  # a digest of the provider's id for them
    Column("name", Name, nullable=False, unique=True),
)

tokens = table(
    "tokens",
    id_column(),
    Column("name", Name, nullable=False, unique=True),
    Column("digest", Word, nullable=False, unique=True),
    Column("role", Word, nullable=False),
    Column("projects", JSON, nullable=False),
    Column("created_by", Name, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("expires_at", Time),
    Column("revoked_at", Time),
)

browser_sessions = table(
    "browser_sessions",
    Column("digest", Word, primary_key=True),
    Column("token_digest", Word, nullable=False),  # of the token that it signed in with
    Column("expires_at", Time, nullable=False),
)

keyed_requests = table(
    "keyed_requests",
    Column("caller_key", Word, primary_key=True),  # a digest of the caller and their idempotency key
    Column("request", Word, nullable=False),
    Column("reply", LongText),
    Column("at", Time, nullable=False),
    Index(None, "at"),
)
