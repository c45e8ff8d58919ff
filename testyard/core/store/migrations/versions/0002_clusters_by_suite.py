"""How a cluster stands in each suite, diagnoses that are due, and whether a merge request is open.

A cluster that was excused because its last batch's tests alone were quarantined needs a person again.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
NAME, WORD = sa.String(length=190), sa.String(length=64)
BY_CASE: dict[str, Any] = {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
OPEN = "('new', 'returned', 'ongoing')"


def upgrade() -> None:
    _add_tables()
    op.add_column("red_tests", sa.Column("state", WORD, nullable=False, server_default="failing"))
    op.add_column("red_tests", sa.Column("excused", sa.Boolean(), nullable=False, server_default="0"))
    op.add_column("merge_requests", sa.Column("state", WORD, nullable=False, server_default="open"))
    op.add_column("merge_requests", sa.Column("before_retest", sa.JSON(none_as_null=True)))
    op.create_index(op.f("ix_batches_branch_id"), "batches", ["branch", "id"])
    op.create_index(op.f("ix_batches_commit"), "batches", ["commit"])
    op.create_index(op.f("ix_cluster_branches_fixed_batch_id"), "cluster_branches", ["fixed_batch_id"])
    op.execute("UPDATE merge_requests SET state = 'closed' WHERE stage = 'closed'")
    op.execute(f"""
        DELETE FROM red_tests WHERE NOT EXISTS (SELECT 1 FROM cluster_branches b
            WHERE b.cluster_id = red_tests.cluster_id
                AND b.branch = red_tests.branch AND b.mark IN {OPEN})""")
    _excuse_red_tests()
    _fill_suites()
    _reconsider_excused_clusters()
    op.execute("""
        INSERT INTO due_diagnoses (project, cluster_id, batch_id, problem)
        SELECT project, id, last_batch_id, '' FROM clusters
        WHERE diagnosis_id IS NULL AND merged_into IS NULL
            AND (curated OR EXISTS (SELECT 1 FROM diagnoses d WHERE d.cluster_id = clusters.id))""")


def _add_tables() -> None:
    op.create_table(
        "cluster_suites",
        sa.Column("cluster_id", ID, autoincrement=False, nullable=False),
        sa.Column("branch", NAME, nullable=False),
        sa.Column("suite", NAME, nullable=False),
        sa.Column("owner", NAME),
        sa.Column("mark", WORD),
        sa.Column("tests", sa.Integer(), nullable=False),
        sa.Column("excused", sa.Boolean(), nullable=False),
        sa.Column("last_seen", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("cluster_id", "branch", "suite", name=op.f("pk_cluster_suites")),
        **BY_CASE,
    )
    op.create_index(op.f("ix_cluster_suites_mark_branch"), "cluster_suites", ["mark", "branch"])
    op.create_table(
        "due_diagnoses",
        sa.Column("id", ID, nullable=False),
        sa.Column("project", NAME, nullable=False),
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_due_diagnoses")),
        **BY_CASE,
    )


def _excuse_red_tests() -> None:
    conn = op.get_bind()
    latest = sa.text("""
        SELECT r.id, q.signatures, (SELECT f.test_signature FROM failures f
            WHERE f.test_id = r.test_id AND f.cluster_id = r.cluster_id ORDER BY f.batch_id DESC LIMIT 1)
        FROM red_tests r JOIN quarantines q ON q.test_id = r.test_id""")
    for id, excused_signatures, signature in conn.execute(latest).all():
        if f'"{signature}"' in excused_signatures:
            conn.execute(sa.text("UPDATE red_tests SET excused = 1 WHERE id = :id"), {"id": id})


def _fill_suites() -> None:
    op.execute("""
        INSERT INTO cluster_suites (cluster_id, branch, suite, owner, mark, tests, excused, last_seen)
        SELECT seen.cluster_id, seen.branch, seen.suite, batches.owner, b.mark, seen.tests, 0, seen.last_seen
        FROM (SELECT s.cluster_id, i.branch, i.suite, MAX(i.mainline) AS mainline, MAX(s.tests) AS tests,
                MAX(i.at) AS last_seen, MAX(i.batch_id) AS batch_id
            FROM sightings s JOIN intakes i ON i.batch_id = s.batch_id
            GROUP BY s.cluster_id, i.branch, i.suite) seen
        JOIN batches ON batches.id = seen.batch_id
        LEFT JOIN cluster_branches b
            ON b.cluster_id = seen.cluster_id AND b.branch = seen.branch AND seen.mainline""")
    red = """FROM red_tests r WHERE r.cluster_id = cluster_suites.cluster_id
        AND r.branch = cluster_suites.branch AND r.suite = cluster_suites.suite"""
    op.execute(
        f"UPDATE cluster_suites SET mark = 'fixed' WHERE mark IN {OPEN} AND NOT EXISTS (SELECT 1 {red})"
    )
    op.execute(f"""
        UPDATE cluster_suites SET tests = (SELECT COUNT(DISTINCT r.test_id) {red}),
            excused = NOT EXISTS (SELECT 1 {red} AND NOT r.excused)
        WHERE mark IN {OPEN}""")


def _reconsider_excused_clusters() -> None:
    wrongly = (
        "excused AND EXISTS (SELECT 1 FROM red_tests r WHERE r.cluster_id = clusters.id AND NOT r.excused)"
    )
    tiers_up = "CASE mark WHEN 'new' THEN 3 WHEN 'returned' THEN 2 ELSE 1 END"
    op.execute(f"""
        UPDATE clusters SET `rank` = `rank` + {1 << 48} * {tiers_up}
        WHERE {wrongly} AND (reopened OR COALESCE(source, '') NOT IN ('known_issue', 'person'))""")
    op.execute(f"UPDATE clusters SET excused = 0 WHERE {wrongly}")
