"""What a code task adds to a task."""

from sqlalchemy import JSON, Boolean, Column, ForeignKey, Index, Integer, Text

from testyard.core.store.schema import Id, LongText, Name, Time, Word, table

# A code task's branch and pull request.
changes = table(
    "code_changes",
    Column("task_id", Id, ForeignKey("tasks.id"), primary_key=True, autoincrement=False),
    Column("start", Word, nullable=False),  # the commit that the latest session was given
    Column("head", Word),  # the last commit that Testyard pushed
    Column("before", JSON(none_as_null=True)),  # the check on the base
    Column("pull_number", Integer),
    Column("pull_url", Text),
    Column("pull_state", Word),
    Column("changed_by_others", Boolean, nullable=False, default=False),
    Column("opened_at", Time),
    Column("looked_at", Time),
    Index(None, "pull_state", "looked_at"),
)

# What a session left, on its way to the pull request. The patch itself is in the session's result.
patches = table(
    "code_patches",
    Column("session_id", Id, ForeignKey("task_sessions.id"), primary_key=True, autoincrement=False),
    Column("task_id", Id, ForeignKey("tasks.id"), nullable=False, index=True),
    Column("attempt_id", Id, nullable=False),
    Column("stage", Word, nullable=False, index=True),
    Column("start", Word, nullable=False),
    Column("commit", Word),
    Column("flags", JSON, nullable=False, default=[]),
    Column("problem", LongText, nullable=False, default=""),
    Column("suite_before", Id),  # submissions
    Column("suite_after", Id),
    Column("approved_by", Name),  # who let this commit have the suite's secrets
    Column("created_at", Time, nullable=False),
)
