"""The durations of each kind of run, kept however many other runs follow."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "run_durations",
        sa.Column("pool", sa.String(190), nullable=False),
        sa.Column("history_key", sa.String(190), nullable=False),
        sa.Column("durations", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("pool", "history_key", name=op.f("pk_run_durations")),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
