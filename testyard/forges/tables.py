"""Merge requests, each with the run for its latest commit. `merge_requests` writes them."""

from sqlalchemy import JSON, Boolean, Column, Index, Integer, Text, UniqueConstraint

from testyard.core.store.schema import Id, Name, Time, Word, id_column, table

merge_requests = table(
    "merge_requests",
    id_column(),
    Column("forge", Name, nullable=False),
    Column("number", Integer, nullable=False),
    Column("project", Name, nullable=False),
    Column("url", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("target_branch", Text, nullable=False),
    Column("from_fork", Boolean, nullable=False),
    Column("head", Word, nullable=False),
    Column("base", Word),  # the target's tip when tests were selected
    Column("stage", Word, nullable=False),
    Column("summary", Text, nullable=False, default=""),
    Column("approved_commit", Word),
    Column("approved_by", Name),
    Column("submission_id", Id),
    Column("selections", JSON, nullable=False, default=[]),
    Column("updated_at", Time, nullable=False),
    Column("version", Integer, nullable=False, default=1),
    Column("state", Word, nullable=False, server_default="open"),  # on the forge, when it was last read
    Column("before_retest", JSON(none_as_null=True)),  # the result that the latest retest set aside
    Column(
        "queued", Boolean, nullable=False, server_default="0"
    ),  # its entry in a merge queue has its own row
    Column("verdict", JSON(none_as_null=True)),  # as its comment has it, whatever the target does since
    UniqueConstraint("forge", "number", "queued"),
    Index(None, "stage", "id"),
    Index(None, "project", "id"),
)
