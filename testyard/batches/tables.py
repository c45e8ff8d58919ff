"""Submissions, their batches, and the files that batches leave."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Text, true

from testyard.core.store.schema import Id, Name, OrderedJson, Time, Word, id_column, table

# One request to run a suite, or one run of a plan.
submissions = table(
    "submissions",
    id_column(),
    Column("key", Word, unique=True),  # a digest of the caller's idempotency key
    Column("project", Name, nullable=False),
    Column("plan", Name),
    Column("origin", Word, nullable=False),
    Column("submitted_by", Name, nullable=False),
    Column("submitted_at", Time, nullable=False),
    Column("deadline", Time),
    Index(None, "plan", "id"),
    Index(None, "deadline"),
)

batches = table(
    "batches",
    id_column(),
    Column("submission_id", Id, ForeignKey("submissions.id"), nullable=False, index=True),
    Column("project", Name, nullable=False),
    Column("suite", Name, nullable=False),
    Column("title", Text, nullable=False),  # "unit [python=3.12] 2/4"
    Column("owner", Name),
    Column("origin", Word, nullable=False),
    Column("is_build", Boolean, nullable=False, default=False),
    Column("spec", OrderedJson),  # the suite as it was at submission; null for uploaded results
    Column("cell", JSON, nullable=False, default={}),
    Column("configuration", Word, nullable=False, default=""),  # a digest of the cell and environment
    Column("shard", Integer, nullable=False, default=1),
    Column("shards", Integer, nullable=False, default=1),
    Column("test_list_id", Id, ForeignKey("test_lists.id")),
    Column("repository", Text),
    Column("branch", Name),
    Column("commit", Word),
    Column("pool", Name),
    Column("priority", Integer, nullable=False, default=0),
    Column("trusted", Boolean, nullable=False, default=True),  # false: sandboxed on the local pool
    Column("gets_secrets", Boolean, nullable=False, default=True),
    Column("build_id", Id, index=True),
    Column("build_key", Word, unique=True),  # on a build, for as long as others may reuse it
    # After an infrastructure error a new batch takes over, and only the last one of the chain counts.
    Column("retry_of", Id),
    Column("retried_by", Id),
    Column("state", Word, nullable=False),
    Column("step", Word, nullable=False),
    Column("outcome", Word),
    Column("reason", Text, nullable=False, default=""),
    Column("counts", JSON),
    Column("progress", JSON, nullable=False, default={}),  # what the steps remember between calls
    Column("version", Integer, nullable=False, default=1),
    Column("submitted_by", Name, nullable=False),
    Column("submitted_at", Time, nullable=False),
    Column("first_wait", Time),
    Column("started_at", Time),
    Column("finished_at", Time),
    Column("cancelled_by", Name),
    Column("cancel_reason", Text),
    Column("expired", Boolean, nullable=False, default=False),  # its files are past retention
    Column("driver", Word, nullable=False, default="worker"),
    Column("driven_at", Time),
    Column("asked_at", Time),  # when a worker last called Airflow about its run
    Column("lease_token", Word),
    Column("lease_until", Time),
    Column("generation", Integer, nullable=False, default=0),
    Column("dag_id", Name),
    Column("dag_run_id", Name),
    Index(None, "step"),
    Index(None, "state", "id"),
    Index(None, "project", "id"),
    Index(None, "suite", "id"),
    Index(None, "branch", "id"),
    Index(None, "commit"),
    Index(None, "finished_at"),
    Index(None, "expired", "finished_at"),
)

# Shared by the shards of one suite, so that all of them split the same tests in the same way.
test_lists = table(
    "test_lists",
    id_column(),
    Column("requested", JSON),  # the runner's ids; null for the whole suite
    Column("durations", JSON, nullable=False),  # JSON null until the first shard starts
)

artifacts = table(
    "artifacts",
    id_column(),
    Column("batch_id", Id, ForeignKey("batches.id"), nullable=False, index=True),
    Column("machine", Name, nullable=False),
    Column("role", Name, nullable=False),
    # log (job output, kernel logs, and text files that the suite names), report, artifact, probe or outputs
    Column("kind", Word, nullable=False),
    Column("name", Text, nullable=False),  # "local-1/test.log": unique in its batch, and what citations use
    Column("key", Text),  # in the archive; null when the file was too large to copy
    Column("size", BigInteger, nullable=False),
    Column("is_main", Boolean, nullable=False, default=False),  # the log of the job that decided the outcome
    Column("masked", Boolean, nullable=False, server_default=true()),  # false if it may hold secrets
)

# The end of a running batch's output, kept fresh only while someone looks at it.
live_logs = table(
    "live_logs",
    Column("batch_id", Id, primary_key=True, autoincrement=False),
    Column("asked_at", Time, nullable=False),
    Column("copied_at", Time),
    Column("logs", JSON, nullable=False),
)
