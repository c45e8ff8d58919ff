"""A pool's counted resources, what each reservation asks for, and who has each unit."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("pools", sa.Column("resources", sa.JSON()))
    op.add_column("reservations", sa.Column("resources", sa.JSON()))
    op.create_table(
        "resource_units",
        sa.Column("pool", sa.String(190), nullable=False),
        sa.Column("resource", sa.String(64), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("holder", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("pool", "resource", "number", name=op.f("pk_resource_units")),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.create_index(op.f("ix_resource_units_holder"), "resource_units", ["holder"])
