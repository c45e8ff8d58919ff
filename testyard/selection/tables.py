"""What selection knows of tests beyond the catalogue, what it has learnt, and how well it has done."""

from sqlalchemy import JSON, Column, Index, Integer, Text, UniqueConstraint

from testyard.core.store.schema import Id, Name, Time, Word, id_column, table

test_notes = table(
    "test_notes",
    Column("test_id", Id, primary_key=True, autoincrement=False),
    Column("module", Name, nullable=False),
    Column("scenario", Text, nullable=False),
)

breakages = table(
    "breakages",
    id_column(),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("commit", Word, nullable=False),
    Column("files", JSON, nullable=False),
    Column("failed", JSON, nullable=False),  # the runner's ids
    UniqueConstraint("project", "suite", "commit"),
    Index(None, "project", "suite", "id"),
)

selection_weights = table(
    "selection_weights",
    Column("project", Name, primary_key=True),
    Column("suite", Name, primary_key=True),
    Column("signals", JSON, nullable=False),  # their names: a release with others starts afresh
    Column("weights", JSON, nullable=False),
    Column("certainty", JSON, nullable=False),
)

# A whole run of a suite on a branch, beside what selection would have run for the commits since the last.
selection_checks = table(
    "selection_checks",
    id_column(),
    Column("submission_id", Id, nullable=False),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("branch", Name, nullable=False),
    Column("at", Time, nullable=False),
    Column("commit", Word, nullable=False),
    Column("last_test_id", Id, nullable=False),  # tests after it joined the catalogue later
    Column("base", Word),  # null if there was no change to measure
    Column("files", Integer, nullable=False, default=0),
    Column("selected", Integer, nullable=False, default=0),
    Column("total", Integer, nullable=False, default=0),
    Column("broken", Integer, nullable=False, default=0),
    Column("missed", Integer, nullable=False, default=0),
    Column("missed_tests", JSON, nullable=False, default=[]),
    UniqueConstraint("submission_id", "suite", "branch"),
    Index(None, "suite", "branch", "submission_id"),
    Index(None, "project", "id"),
)
