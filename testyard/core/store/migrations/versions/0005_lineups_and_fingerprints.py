"""Each cluster's suspects and culprit, and what each run's machines had installed."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TEXT: dict[str, Any] = {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}


def upgrade() -> None:
    op.add_column("bisections", sa.Column("on_budget", sa.Boolean(), nullable=False, server_default="0"))
    op.create_table(
        "fingerprints",
        sa.Column("batch_id", _ID, autoincrement=False, nullable=False),
        sa.Column("machines", sa.Text(), nullable=False),
        sa.Column("installed", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("batch_id", name=op.f("pk_fingerprints")),
        **_TEXT,
    )
    op.create_table(
        "installed_versions",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_installed_versions")),
        **_TEXT,
    )
    lineups = op.create_table(
        "lineups",
        sa.Column("id", _ID, nullable=False),
        sa.Column("project", sa.String(190), nullable=False),
        sa.Column("cluster_id", _ID, nullable=False),
        sa.Column("batch_id", _ID, nullable=False),
        sa.Column("submission_id", _ID, nullable=False),
        sa.Column("branch", sa.String(190), nullable=False),
        sa.Column("good_batch_id", _ID),
        sa.Column("good", sa.String(64)),
        sa.Column("bad", sa.String(64)),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("stands_out", sa.Boolean(), nullable=False),
        sa.Column("suspects", sa.JSON(), nullable=False),
        sa.Column("chances", sa.JSON(), nullable=False),
        sa.Column("differences", sa.JSON(), nullable=False),
        sa.Column("drifted", sa.Boolean(), nullable=False),
        sa.Column("culprit", sa.String(64)),
        sa.Column("proof", sa.JSON(none_as_null=True)),
        sa.Column("culprit_files", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_lineups")),
        **_TEXT,
    )
    for columns in (["batch_id"], ["cluster_id"], ["project", "culprit"]):
        op.create_index(op.f(f"ix_lineups_{'_'.join(columns)}"), "lineups", columns)
    op.bulk_insert(lineups, _found_so_far())


def _found_so_far() -> list[dict[str, Any]]:
    found = sa.text(
        "SELECT b.id, b.project, COALESCE(c.merged_into, c.id) AS cluster_id, b.batch_id, i.branch,"
        " s.submission_id,"
        " b.good, b.bad, b.reason, b.suspects FROM bisections b JOIN clusters c ON c.id = b.cluster_id"
        " JOIN batches s ON s.id = b.batch_id JOIN intakes i ON i.batch_id = b.batch_id"
        " WHERE b.state = 'found' ORDER BY b.id"
    ).columns(suspects=sa.JSON())
    unranked = {"summary": "", "stands_out": False, "suspects": [], "chances": {}, "differences": []}
    rows = {}
    for row in op.get_bind().execute(found).mappings():
        proof = {**row["suspects"][0], "reason": row["reason"], "bisection_id": row["id"]}
        rows[row["cluster_id"], row["batch_id"]] = {
            **{name: row[name] for name in ("project", "cluster_id", "batch_id", "branch", "good", "bad")},
            **unranked,
            "submission_id": row["submission_id"],
            "drifted": False,
            "culprit": proof["commit"],
            "proof": proof,
            "culprit_files": [],
        }
    return list(rows.values())
