"""References to the knowledge that was chosen for a question."""

from sqlalchemy import Column

from testyard.core.store.schema import LongText, Name, Time, Word, table

knowledge_references = table(
    "knowledge_references",
    Column("token_hash", Word, primary_key=True),
    Column("project", Name, nullable=False),
    Column("owner", Name, nullable=False),
    Column("text", LongText, nullable=False),
    Column("expires_at", Time, nullable=False, index=True),
)
