"""Tasks, sessions, attempts and traces. Whoever changes any of them locks the task's row first."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Text,
    UniqueConstraint,
)

from testyard.core.store.schema import Id, LongText, Name, Time, Word, id_column, table

tasks = table(
    "tasks",
    id_column(),
    Column("kind", Word, nullable=False),
    Column("project", Name, nullable=False),
    Column("title", Text, nullable=False),
    Column("spec", JSON, nullable=False),  # the kind's snapshot of the context, taken at creation
    Column("limits", JSON, nullable=False),
    Column("pod_profile", Name),
    Column("owner", Name, nullable=False),
    Column("visibility", Word, nullable=False),
    Column("cluster_id", Id),
    Column("batch_id", Id),
    Column("automatic_key", Word, unique=True),  # admits one automatic run for a cluster at a time
    Column("state", Word, nullable=False),
    Column("version", Integer, nullable=False, default=1),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    Index(None, "project", "id"),
    Index(None, "kind", "id"),
    Index(None, "state", "id"),
    Index(None, "cluster_id", "id"),
    Index(None, "batch_id"),
    Index(None, "created_at"),
)

collaborators = table(
    "task_collaborators",
    Column("task_id", Id, ForeignKey("tasks.id"), primary_key=True),
    Column("name", Name, primary_key=True),
)

sessions = table(
    "task_sessions",
    id_column(),
    Column("task_id", Id, ForeignKey("tasks.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("request", LongText, nullable=False),
    Column("steering", JSON, nullable=False, default=[]),
    Column("started_by", Name, nullable=False),
    Column("state", Word, nullable=False),
    Column("reason", Word),
    Column("summary", LongText, nullable=False, default=""),
    Column("result", JSON),
    Column("created_at", Time, nullable=False),
    Column("ended_at", Time),
    UniqueConstraint("task_id", "number"),
)

attempts = table(
    "attempts",
    id_column(),
    Column("task_id", Id, ForeignKey("tasks.id"), nullable=False, index=True),
    Column("session_id", Id, ForeignKey("task_sessions.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("state", Word, nullable=False),
    Column("reason", Word),
    Column("due_at", Time, nullable=False),
    Column("generation", Integer, nullable=False, default=0),  # of its DAG run
    Column("dispatched_at", Time),
    Column("token_hash", Word),
    Column("lease_until", Time),
    Column("stop_requested_at", Time),
    Column("started_at", Time),
    Column("ended_at", Time),
    # The agent's latest context.json.
    Column("status", Word, nullable=False, default=""),
    Column("step", Integer, nullable=False, default=0),
    Column("tool", Word),
    Column("heartbeat", Time),
    Column("model", Text, nullable=False, default=""),
    Column("requests", Integer, nullable=False, default=0),
    Column("input_tokens", BigInteger, nullable=False, default=0),
    Column("cached_tokens", BigInteger, nullable=False, default=0),
    Column("output_tokens", BigInteger, nullable=False, default=0),
    Column("cost_usd", Double[float](asdecimal=False)),
    Column("seconds", Double[float](asdecimal=False), nullable=False, default=0),
    UniqueConstraint("session_id", "number"),
    Index(None, "state", "due_at"),
)

traces = table(
    "traces",
    id_column(),
    Column("task_id", Id, ForeignKey("tasks.id"), nullable=False),
    Column("session_id", Id, nullable=False),
    Column("attempt_id", Id, ForeignKey("attempts.id"), nullable=False),
    Column("nonce", Word, nullable=False),
    Column("at", Time, nullable=False),
    Column("kind", Word, nullable=False),
    Column("agent", Word, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", LongText, nullable=False),
    Column("data", JSON, nullable=False),
    UniqueConstraint("attempt_id", "nonce"),
    Index(None, "task_id", "id"),
)

# What a running agent asks for. Its supervisor answers, so the API needs no SSH key.
agent_requests = table(
    "agent_requests",
    Column("attempt_id", Id, ForeignKey("attempts.id"), primary_key=True),
    Column("nonce", Word, primary_key=True),
    Column("name", Word, nullable=False),
    Column("arguments", JSON, nullable=False),
    Column("answer", JSON(none_as_null=True)),
)
