"""Bisections, each with every run that it has made."""

from sqlalchemy import JSON, Boolean, Column, Index, Integer, Text, UniqueConstraint

from testyard.core.store.schema import Id, Name, Time, Word, id_column, table

bisections = table(
    "bisections",
    id_column(),
    Column("project", Name, nullable=False),
    Column("cluster_id", Id, nullable=False),
    Column("batch_id", Id, nullable=False),  # the first bad one, whose suite and matrix cell are run again
    Column("number", Integer, nullable=False),  # among its cluster's, so that two cannot start at once
    Column("good", Word, nullable=False),
    Column("bad", Word, nullable=False),
    Column("tests", JSON, nullable=False),  # empty for a failure of the batch as a whole
    Column("state", Word, nullable=False),
    Column("reason", Text, nullable=False, default=""),
    Column("runs", JSON, nullable=False, default=[]),
    Column("submission_id", Id),  # the runs under way
    Column("suspects", JSON, nullable=False, default=[]),
    Column("started_by", Name, nullable=False),
    Column("started_at", Time, nullable=False),
    Column("ended_at", Time),
    Column("version", Integer, nullable=False, default=1),
    Column("on_budget", Boolean, nullable=False, server_default="0"),
    UniqueConstraint("cluster_id", "number"),
    Index(None, "state"),
    Index(None, "project", "id"),
)
