"""The first release's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
BY_CASE: dict[str, Any] = {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}


def upgrade() -> None:
    op.create_table(
        "holds",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("asker", sa.String(length=64), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("cluster", sa.String(length=190), nullable=True),
        sa.Column("length", sa.Double(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("remind_at", sa.Double(), nullable=True),
        sa.Column("limited_by", sa.BigInteger(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("extensions", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_holds")),
        sa.UniqueConstraint("cluster", name=op.f("uq_holds_cluster")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_holds_state_id"), "holds", ["state", "id"])
    op.create_table(
        "machine_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("machine", sa.String(length=190), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("holder", sa.BigInteger(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_machine_events")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_machine_events_machine_at"), "machine_events", ["machine", "at"])
    op.create_index(op.f("ix_machine_events_pool_at"), "machine_events", ["pool", "at"])
    op.create_table(
        "machine_loans",
        sa.Column("id", sa.String(length=64), nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("machine", sa.String(length=190), nullable=False),
        sa.Column("open_calls", sa.Integer(), nullable=False),
        sa.Column("calls_end", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_machine_loans")),
        **BY_CASE,
    )
    op.create_table(
        "machine_runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("machine", sa.String(length=190), nullable=False),
        sa.Column("reservation", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("build", sa.String(length=190), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("sick", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_machine_runs")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_machine_runs_machine_at"), "machine_runs", ["machine", "at"])
    op.create_index(op.f("ix_machine_runs_pool_at"), "machine_runs", ["pool", "at"])
    op.create_index(op.f("ix_machine_runs_sick"), "machine_runs", ["sick"])
    op.create_index(op.f("ix_machine_runs_suite_at"), "machine_runs", ["suite", "at"])
    op.create_table(
        "machines",
        sa.Column("name", sa.String(length=190), nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("cpus", sa.Integer(), nullable=False),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("leaving", sa.String(length=64), nullable=True),
        sa.Column("fault", sa.String(length=64), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("holder", sa.BigInteger(), nullable=True),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("loan", sa.String(length=64), nullable=True),
        sa.Column("lent_address", sa.Text(), nullable=True),
        sa.Column("until", sa.Double(), nullable=True),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("trusted_since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_machines")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_machines_holder"), "machines", ["holder"])
    op.create_index(op.f("ix_machines_loan"), "machines", ["loan"])
    op.create_index(op.f("ix_machines_pool_state"), "machines", ["pool", "state"])
    op.create_table(
        "pools",
        sa.Column("name", sa.String(length=190), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("declared", sa.String(length=64), nullable=True),
        sa.Column("declared_in", sa.Text(), nullable=True),
        sa.Column("declared_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_pools")),
        **BY_CASE,
    )
    op.create_table(
        "reservations",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("pool", sa.String(length=190), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("needs", sa.JSON(), nullable=False),
        sa.Column("time_limit", sa.Double(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("history_keys", sa.JSON(), nullable=False),
        sa.Column("avoid", sa.JSON(), nullable=False),
        sa.Column("first_wait", sa.Double(), nullable=False),
        sa.Column("promised_start", sa.Double(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=True),
        sa.Column("roles", sa.JSON(), nullable=False),
        sa.Column("granted_at", sa.Double(), nullable=True),
        sa.Column("work_until", sa.Double(), nullable=True),
        sa.Column("release_by", sa.Double(), nullable=True),
        sa.Column("ran_until", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reservations")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_reservations_pool_ran_until"), "reservations", ["pool", "ran_until"])
    op.create_index(op.f("ix_reservations_pool_state"), "reservations", ["pool", "state"])
    op.create_table(
        "audit_trail",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.String(length=190), nullable=False),
        sa.Column("action", sa.String(length=64), nullable=False),
        sa.Column("subject", sa.String(length=190), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=True),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_trail")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_audit_trail_project_id"), "audit_trail", ["project", "id"])
    op.create_index(op.f("ix_audit_trail_subject_id"), "audit_trail", ["subject", "id"])
    op.create_table(
        "bisections",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("good", sa.String(length=64), nullable=False),
        sa.Column("bad", sa.String(length=64), nullable=False),
        sa.Column("tests", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("runs", sa.JSON(), nullable=False),
        sa.Column("submission_id", ID, nullable=True),
        sa.Column("suspects", sa.JSON(), nullable=False),
        sa.Column("started_by", sa.String(length=190), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bisections")),
        sa.UniqueConstraint("cluster_id", "number", name=op.f("uq_bisections_cluster_id_number")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_bisections_project_id"), "bisections", ["project", "id"])
    op.create_index(op.f("ix_bisections_state"), "bisections", ["state"])
    op.create_table(
        "breakages",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("commit", sa.String(length=64), nullable=False),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.Column("failed", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_breakages")),
        sa.UniqueConstraint("project", "suite", "commit", name=op.f("uq_breakages_project_suite_commit")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_breakages_project_suite_id"), "breakages", ["project", "suite", "id"])
    op.create_table(
        "cluster_branches",
        sa.Column("cluster_id", ID, autoincrement=False, nullable=False),
        sa.Column("branch", sa.String(length=190), nullable=False),
        sa.Column("mark", sa.String(length=64), nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("first_bad_batch_id", ID, nullable=False),
        sa.Column("first_bad_commit", sa.String(length=64), nullable=True),
        sa.Column("last_good_commit", sa.String(length=64), nullable=True),
        sa.Column("fixed_commit", sa.String(length=64), nullable=True),
        sa.Column("fixed_batch_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("cluster_id", "branch", name=op.f("pk_cluster_branches")),
        **BY_CASE,
    )
    op.create_table(
        "cluster_locks",
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("project", name=op.f("pk_cluster_locks")),
        **BY_CASE,
    )
    op.create_table(
        "clusters",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("key", sa.String(length=64), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("why", sa.Text(), nullable=False),
        sa.Column("first_seen", sa.Double(), nullable=False),
        sa.Column("first_batch_id", ID, nullable=False),
        sa.Column("last_seen", sa.Double(), nullable=False),
        sa.Column("last_batch_id", ID, nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=True),
        sa.Column("tests", sa.Integer(), nullable=False),
        sa.Column("excused", sa.Boolean(), nullable=False),
        sa.Column("mark", sa.String(length=64), nullable=True),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("episode", sa.Integer(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("reopened", sa.Boolean(), nullable=False),
        sa.Column("diagnosis_id", ID, nullable=True),
        sa.Column("verdict", sa.String(length=64), nullable=True),
        sa.Column("source", sa.String(length=64), nullable=True),
        sa.Column("known_issue_id", ID, nullable=True),
        sa.Column("ticket", sa.Text(), nullable=True),
        sa.Column("claimed_by", sa.String(length=190), nullable=True),
        sa.Column("curated", sa.Boolean(), nullable=False),
        sa.Column("merged_into", ID, nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clusters")),
        sa.UniqueConstraint("project", "key", name=op.f("uq_clusters_project_key")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_clusters_claimed_by_rank"), "clusters", ["claimed_by", "rank"])
    op.create_index(op.f("ix_clusters_known_issue_id"), "clusters", ["known_issue_id"])
    op.create_index(op.f("ix_clusters_merged_into"), "clusters", ["merged_into"])
    op.create_index(op.f("ix_clusters_project_rank"), "clusters", ["project", "rank"])
    op.create_index(op.f("ix_clusters_rank"), "clusters", ["rank"])
    op.create_index(op.f("ix_clusters_suite_rank"), "clusters", ["suite", "rank"])
    op.create_table(
        "diagnoses",
        sa.Column("id", ID, nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("source", sa.String(length=64), nullable=False),
        sa.Column("author", sa.String(length=190), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("verdict", sa.String(length=64), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("attempt_id", ID, nullable=True),
        sa.Column("judged_source", sa.String(length=64), nullable=True),
        sa.Column("judged_verdict", sa.String(length=64), nullable=True),
        sa.Column("waited", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_diagnoses")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_diagnoses_batch_id"), "diagnoses", ["batch_id"])
    op.create_index(op.f("ix_diagnoses_cluster_id_id"), "diagnoses", ["cluster_id", "id"])
    op.create_index(op.f("ix_diagnoses_source_at"), "diagnoses", ["source", "at"])
    op.create_index(op.f("ix_diagnoses_source_id"), "diagnoses", ["source", "id"])
    op.create_table(
        "diagnosis_links",
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("task_id", ID, nullable=True),
        sa.Column("started", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("batch_id", "cluster_id", name=op.f("pk_diagnosis_links")),
        **BY_CASE,
    )
    op.create_table(
        "failures",
        sa.Column("id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("test_id", ID, nullable=True),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("signature", sa.String(length=64), nullable=False),
        sa.Column("test_signature", sa.String(length=64), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("own_rerun", sa.String(length=64), nullable=True),
        sa.Column("rerun", sa.String(length=64), nullable=True),
        sa.Column("quarantined", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_failures")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_failures_batch_id_position"), "failures", ["batch_id", "position"])
    op.create_index(op.f("ix_failures_cluster_id_batch_id"), "failures", ["cluster_id", "batch_id"])
    op.create_index(op.f("ix_failures_test_id_batch_id"), "failures", ["test_id", "batch_id"])
    op.create_table(
        "flaky_tests",
        sa.Column("test_id", ID, autoincrement=False, nullable=False),
        sa.Column("flakes", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("test_id", name=op.f("pk_flaky_tests")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_flaky_tests_last_at"), "flaky_tests", ["last_at"])
    op.create_table(
        "intakes",
        sa.Column("batch_id", ID, autoincrement=False, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("configuration", sa.String(length=64), nullable=False),
        sa.Column("branch", sa.String(length=190), nullable=False),
        sa.Column("commit", sa.String(length=64), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("mainline", sa.Boolean(), nullable=False),
        sa.Column("whole", sa.Boolean(), nullable=False),
        sa.Column("sick", sa.Boolean(), nullable=False),
        sa.Column("passed", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("errored", sa.Integer(), nullable=False),
        sa.Column("skipped", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("batch_id", name=op.f("pk_intakes")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_intakes_at"), "intakes", ["at"])
    op.create_index(op.f("ix_intakes_suite_branch_batch_id"), "intakes", ["suite", "branch", "batch_id"])
    op.create_index(op.f("ix_intakes_suite_commit"), "intakes", ["suite", "commit"])
    op.create_table(
        "keyed_requests",
        sa.Column("caller_key", sa.String(length=64), nullable=False),
        sa.Column("request", sa.String(length=64), nullable=False),
        sa.Column("reply", LONG_TEXT, nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("caller_key", name=op.f("pk_keyed_requests")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_keyed_requests_at"), "keyed_requests", ["at"])
    op.create_table(
        "knowledge_references",
        sa.Column("token_hash", sa.String(length=64), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=False),
        sa.Column("text", LONG_TEXT, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_knowledge_references")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_knowledge_references_expires_at"), "knowledge_references", ["expires_at"])
    op.create_table(
        "known_issues",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("verdict", sa.String(length=64), nullable=False),
        sa.Column("ticket", sa.Text(), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("tests", sa.Text(), nullable=False),
        sa.Column("saved_by", sa.String(length=190), nullable=False),
        sa.Column("saved_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_known_issues")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_known_issues_project"), "known_issues", ["project"])
    op.create_table(
        "live_logs",
        sa.Column("batch_id", ID, autoincrement=False, nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("copied_at", sa.Double(), nullable=True),
        sa.Column("logs", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("batch_id", name=op.f("pk_live_logs")),
        **BY_CASE,
    )
    op.create_table(
        "merge_requests",
        sa.Column("id", ID, nullable=False),
        sa.Column("forge", sa.String(length=190), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("target_branch", sa.Text(), nullable=False),
        sa.Column("from_fork", sa.Boolean(), nullable=False),
        sa.Column("head", sa.String(length=64), nullable=False),
        sa.Column("base", sa.String(length=64), nullable=True),
        sa.Column("stage", sa.String(length=64), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("approved_commit", sa.String(length=64), nullable=True),
        sa.Column("approved_by", sa.String(length=190), nullable=True),
        sa.Column("submission_id", ID, nullable=True),
        sa.Column("selections", sa.JSON(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_merge_requests")),
        sa.UniqueConstraint("forge", "number", name=op.f("uq_merge_requests_forge_number")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_merge_requests_project_id"), "merge_requests", ["project", "id"])
    op.create_index(op.f("ix_merge_requests_stage_id"), "merge_requests", ["stage", "id"])
    op.create_table(
        "outbox_claims",
        sa.Column("destination", sa.String(length=400), nullable=False),
        sa.Column("token", sa.String(length=64), nullable=True),
        sa.Column("free_at", sa.Double(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("destination", name=op.f("pk_outbox_claims")),
        **BY_CASE,
    )
    op.create_table(
        "outbox_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("event_key", sa.String(length=350), nullable=False),
        sa.Column("destination", sa.String(length=400), nullable=False),
        sa.Column("kind", sa.String(length=64), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox_events")),
        sa.UniqueConstraint("event_key", "destination", name=op.f("uq_outbox_events_event_key_destination")),
        **BY_CASE,
    )
    op.create_index(
        op.f("ix_outbox_events_state_destination_due_at"), "outbox_events", ["state", "destination", "due_at"]
    )
    op.create_index(op.f("ix_outbox_events_state_id"), "outbox_events", ["state", "id"])
    op.create_table(
        "quarantines",
        sa.Column("test_id", ID, autoincrement=False, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("signatures", sa.JSON(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("test_id", name=op.f("pk_quarantines")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_quarantines_until"), "quarantines", ["until"])
    op.create_table(
        "red_tests",
        sa.Column("id", ID, nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("branch", sa.String(length=190), nullable=False),
        sa.Column("configuration", sa.String(length=64), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("test_id", ID, nullable=True),
        sa.Column("batch_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_red_tests")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_red_tests_cluster_id"), "red_tests", ["cluster_id"])
    op.create_index(op.f("ix_red_tests_project_suite_branch"), "red_tests", ["project", "suite", "branch"])
    op.create_table(
        "results",
        sa.Column("batch_id", ID, autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("test_id", ID, nullable=False),
        sa.Column("status", sa.String(length=64), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.Column("message", LONG_TEXT, nullable=False),
        sa.Column("text", LONG_TEXT, nullable=False),
        sa.PrimaryKeyConstraint("batch_id", "position", name=op.f("pk_results")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_results_test_id_batch_id"), "results", ["test_id", "batch_id"])
    op.create_table(
        "selection_checks",
        sa.Column("id", ID, nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("branch", sa.String(length=190), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("commit", sa.String(length=64), nullable=False),
        sa.Column("last_test_id", ID, nullable=False),
        sa.Column("base", sa.String(length=64), nullable=True),
        sa.Column("files", sa.Integer(), nullable=False),
        sa.Column("selected", sa.Integer(), nullable=False),
        sa.Column("total", sa.Integer(), nullable=False),
        sa.Column("broken", sa.Integer(), nullable=False),
        sa.Column("missed", sa.Integer(), nullable=False),
        sa.Column("missed_tests", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_selection_checks")),
        sa.UniqueConstraint(
            "submission_id", "suite", "branch", name=op.f("uq_selection_checks_submission_id_suite_branch")
        ),
        **BY_CASE,
    )
    op.create_index(op.f("ix_selection_checks_project_id"), "selection_checks", ["project", "id"])
    op.create_index(
        op.f("ix_selection_checks_suite_branch_submission_id"),
        "selection_checks",
        ["suite", "branch", "submission_id"],
    )
    op.create_table(
        "selection_weights",
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("signals", sa.JSON(), nullable=False),
        sa.Column("weights", sa.JSON(), nullable=False),
        sa.Column("certainty", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("project", "suite", name=op.f("pk_selection_weights")),
        **BY_CASE,
    )
    op.create_table(
        "sightings",
        sa.Column("cluster_id", ID, autoincrement=False, nullable=False),
        sa.Column("batch_id", ID, autoincrement=False, nullable=False),
        sa.Column("tests", sa.Integer(), nullable=False),
        sa.Column("mark", sa.String(length=64), nullable=False),
        sa.PrimaryKeyConstraint("cluster_id", "batch_id", name=op.f("pk_sightings")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_sightings_batch_id"), "sightings", ["batch_id"])
    op.create_table(
        "signatures",
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("key", sa.String(length=64), nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("project", "key", name=op.f("pk_signatures")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_signatures_cluster_id"), "signatures", ["cluster_id"])
    op.create_table(
        "submissions",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.String(length=64), nullable=True),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("plan", sa.String(length=190), nullable=True),
        sa.Column("origin", sa.String(length=64), nullable=False),
        sa.Column("submitted_by", sa.String(length=190), nullable=False),
        sa.Column("submitted_at", sa.Double(), nullable=False),
        sa.Column("deadline", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_submissions")),
        sa.UniqueConstraint("key", name=op.f("uq_submissions_key")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_submissions_deadline"), "submissions", ["deadline"])
    op.create_index(op.f("ix_submissions_plan_id"), "submissions", ["plan", "id"])
    op.create_table(
        "tasks",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.String(length=64), nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("limits", sa.JSON(), nullable=False),
        sa.Column("pod_profile", sa.String(length=190), nullable=True),
        sa.Column("owner", sa.String(length=190), nullable=False),
        sa.Column("visibility", sa.String(length=64), nullable=False),
        sa.Column("cluster_id", ID, nullable=True),
        sa.Column("batch_id", ID, nullable=True),
        sa.Column("automatic_key", sa.String(length=64), nullable=True),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tasks")),
        sa.UniqueConstraint("automatic_key", name=op.f("uq_tasks_automatic_key")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_tasks_batch_id"), "tasks", ["batch_id"])
    op.create_index(op.f("ix_tasks_cluster_id_id"), "tasks", ["cluster_id", "id"])
    op.create_index(op.f("ix_tasks_created_at"), "tasks", ["created_at"])
    op.create_index(op.f("ix_tasks_kind_id"), "tasks", ["kind", "id"])
    op.create_index(op.f("ix_tasks_project_id"), "tasks", ["project", "id"])
    op.create_index(op.f("ix_tasks_state_id"), "tasks", ["state", "id"])
    op.create_table(
        "test_lists",
        sa.Column("id", ID, nullable=False),
        sa.Column("requested", sa.JSON(), nullable=True),
        sa.Column("durations", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_test_lists")),
        **BY_CASE,
    )
    op.create_table(
        "test_notes",
        sa.Column("test_id", ID, autoincrement=False, nullable=False),
        sa.Column("module", sa.String(length=190), nullable=False),
        sa.Column("scenario", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("test_id", name=op.f("pk_test_notes")),
        **BY_CASE,
    )
    op.create_table(
        "tests",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("runner_id", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tests")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_tests_project_suite"), "tests", ["project", "suite"])
    op.create_table(
        "people",
        sa.Column("subject", sa.String(length=64), nullable=False),
        sa.Column("name", sa.String(length=190), nullable=False),
        sa.PrimaryKeyConstraint("subject", name=op.f("pk_people")),
        sa.UniqueConstraint("name", name=op.f("uq_people_name")),
        **BY_CASE,
    )
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.String(length=190), nullable=False),
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("role", sa.String(length=64), nullable=False),
        sa.Column("projects", sa.JSON(), nullable=False),
        sa.Column("created_by", sa.String(length=190), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
        sa.UniqueConstraint("name", name=op.f("uq_tokens_name")),
        **BY_CASE,
    )
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("submission_id", ID, nullable=False),
        sa.Column("project", sa.String(length=190), nullable=False),
        sa.Column("suite", sa.String(length=190), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("owner", sa.String(length=190), nullable=True),
        sa.Column("origin", sa.String(length=64), nullable=False),
        sa.Column("is_build", sa.Boolean(), nullable=False),
        sa.Column("spec", LONG_TEXT, nullable=True),
        sa.Column("cell", sa.JSON(), nullable=False),
        sa.Column("configuration", sa.String(length=64), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("shards", sa.Integer(), nullable=False),
        sa.Column("test_list_id", ID, nullable=True),
        sa.Column("repository", sa.Text(), nullable=True),
        sa.Column("branch", sa.String(length=190), nullable=True),
        sa.Column("commit", sa.String(length=64), nullable=True),
        sa.Column("pool", sa.String(length=190), nullable=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("trusted", sa.Boolean(), nullable=False),
        sa.Column("gets_secrets", sa.Boolean(), nullable=False),
        sa.Column("build_id", ID, nullable=True),
        sa.Column("build_key", sa.String(length=64), nullable=True),
        sa.Column("retry_of", ID, nullable=True),
        sa.Column("retried_by", ID, nullable=True),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("step", sa.String(length=64), nullable=False),
        sa.Column("outcome", sa.String(length=64), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=True),
        sa.Column("progress", sa.JSON(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("submitted_by", sa.String(length=190), nullable=False),
        sa.Column("submitted_at", sa.Double(), nullable=False),
        sa.Column("first_wait", sa.Double(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("cancelled_by", sa.String(length=190), nullable=True),
        sa.Column("cancel_reason", sa.Text(), nullable=True),
        sa.Column("expired", sa.Boolean(), nullable=False),
        sa.Column("driver", sa.String(length=64), nullable=False),
        sa.Column("driven_at", sa.Double(), nullable=True),
        sa.Column("asked_at", sa.Double(), nullable=True),
        sa.Column("lease_token", sa.String(length=64), nullable=True),
        sa.Column("lease_until", sa.Double(), nullable=True),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=190), nullable=True),
        sa.Column("dag_run_id", sa.String(length=190), nullable=True),
        sa.ForeignKeyConstraint(["submission_id"], ["submissions.id"], name=op.f("fk_batches_submission_id")),
        sa.ForeignKeyConstraint(["test_list_id"], ["test_lists.id"], name=op.f("fk_batches_test_list_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_batches")),
        sa.UniqueConstraint("build_key", name=op.f("uq_batches_build_key")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_batches_build_id"), "batches", ["build_id"])
    op.create_index(op.f("ix_batches_expired_finished_at"), "batches", ["expired", "finished_at"])
    op.create_index(op.f("ix_batches_finished_at"), "batches", ["finished_at"])
    op.create_index(op.f("ix_batches_project_id"), "batches", ["project", "id"])
    op.create_index(op.f("ix_batches_state_id"), "batches", ["state", "id"])
    op.create_index(op.f("ix_batches_step"), "batches", ["step"])
    op.create_index(op.f("ix_batches_submission_id"), "batches", ["submission_id"])
    op.create_index(op.f("ix_batches_suite_id"), "batches", ["suite", "id"])
    op.create_table(
        "code_changes",
        sa.Column("task_id", ID, autoincrement=False, nullable=False),
        sa.Column("start", sa.String(length=64), nullable=False),
        sa.Column("head", sa.String(length=64), nullable=True),
        sa.Column("before", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("pull_number", sa.Integer(), nullable=True),
        sa.Column("pull_url", sa.Text(), nullable=True),
        sa.Column("pull_state", sa.String(length=64), nullable=True),
        sa.Column("changed_by_others", sa.Boolean(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=True),
        sa.Column("looked_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_code_changes_task_id")),
        sa.PrimaryKeyConstraint("task_id", name=op.f("pk_code_changes")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_code_changes_pull_state_looked_at"), "code_changes", ["pull_state", "looked_at"])
    op.create_table(
        "task_collaborators",
        sa.Column("task_id", ID, nullable=False),
        sa.Column("name", sa.String(length=190), nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_task_collaborators_task_id")),
        sa.PrimaryKeyConstraint("task_id", "name", name=op.f("pk_task_collaborators")),
        **BY_CASE,
    )
    op.create_table(
        "task_sessions",
        sa.Column("id", ID, nullable=False),
        sa.Column("task_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("request", LONG_TEXT, nullable=False),
        sa.Column("steering", sa.JSON(), nullable=False),
        sa.Column("started_by", sa.String(length=190), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("reason", sa.String(length=64), nullable=True),
        sa.Column("summary", LONG_TEXT, nullable=False),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_task_sessions_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_task_sessions")),
        sa.UniqueConstraint("task_id", "number", name=op.f("uq_task_sessions_task_id_number")),
        **BY_CASE,
    )
    op.create_table(
        "artifacts",
        sa.Column("id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("machine", sa.String(length=190), nullable=False),
        sa.Column("role", sa.String(length=190), nullable=False),
        sa.Column("kind", sa.String(length=64), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("is_main", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("fk_artifacts_batch_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_artifacts")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_artifacts_batch_id"), "artifacts", ["batch_id"])
    op.create_table(
        "attempts",
        sa.Column("id", ID, nullable=False),
        sa.Column("task_id", ID, nullable=False),
        sa.Column("session_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(length=64), nullable=False),
        sa.Column("reason", sa.String(length=64), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("dispatched_at", sa.Double(), nullable=True),
        sa.Column("token_hash", sa.String(length=64), nullable=True),
        sa.Column("lease_until", sa.Double(), nullable=True),
        sa.Column("stop_requested_at", sa.Double(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("status", sa.String(length=64), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("tool", sa.String(length=64), nullable=True),
        sa.Column("heartbeat", sa.Double(), nullable=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["session_id"], ["task_sessions.id"], name=op.f("fk_attempts_session_id")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_attempts_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attempts")),
        sa.UniqueConstraint("session_id", "number", name=op.f("uq_attempts_session_id_number")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_attempts_state_due_at"), "attempts", ["state", "due_at"])
    op.create_index(op.f("ix_attempts_task_id"), "attempts", ["task_id"])
    op.create_table(
        "code_patches",
        sa.Column("session_id", ID, autoincrement=False, nullable=False),
        sa.Column("task_id", ID, nullable=False),
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("stage", sa.String(length=64), nullable=False),
        sa.Column("start", sa.String(length=64), nullable=False),
        sa.Column("commit", sa.String(length=64), nullable=True),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.Column("problem", LONG_TEXT, nullable=False),
        sa.Column("suite_before", ID, nullable=True),
        sa.Column("suite_after", ID, nullable=True),
        sa.Column("approved_by", sa.String(length=190), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["task_sessions.id"], name=op.f("fk_code_patches_session_id")
        ),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_code_patches_task_id")),
        sa.PrimaryKeyConstraint("session_id", name=op.f("pk_code_patches")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_code_patches_stage"), "code_patches", ["stage"])
    op.create_index(op.f("ix_code_patches_task_id"), "code_patches", ["task_id"])
    op.create_table(
        "agent_requests",
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("nonce", sa.String(length=64), nullable=False),
        sa.Column("name", sa.String(length=64), nullable=False),
        sa.Column("arguments", sa.JSON(), nullable=False),
        sa.Column("answer", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["attempt_id"], ["attempts.id"], name=op.f("fk_agent_requests_attempt_id")),
        sa.PrimaryKeyConstraint("attempt_id", "nonce", name=op.f("pk_agent_requests")),
        **BY_CASE,
    )
    op.create_table(
        "traces",
        sa.Column("id", ID, nullable=False),
        sa.Column("task_id", ID, nullable=False),
        sa.Column("session_id", ID, nullable=False),
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("nonce", sa.String(length=64), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.String(length=64), nullable=False),
        sa.Column("agent", sa.String(length=64), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", LONG_TEXT, nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["attempt_id"], ["attempts.id"], name=op.f("fk_traces_attempt_id")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("fk_traces_task_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_traces")),
        sa.UniqueConstraint("attempt_id", "nonce", name=op.f("uq_traces_attempt_id_nonce")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_traces_task_id_id"), "traces", ["task_id", "id"])
