"""Browsers' sessions, and which archived files could be masked."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "browser_sessions",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("token_digest", sa.String(length=64), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_browser_sessions")),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.add_column("artifacts", sa.Column("masked", sa.Boolean(), nullable=False, server_default=sa.true()))
    # Nothing tells which of the earlier artifacts were masked.
    op.execute("UPDATE artifacts SET masked = 0 WHERE kind IN ('artifact', 'outputs')")
