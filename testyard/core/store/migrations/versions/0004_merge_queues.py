"""A request's entry in a merge queue has a row beside the request's own."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    with op.batch_alter_table("merge_requests") as table:
        table.add_column(sa.Column("queued", sa.Boolean(), nullable=False, server_default="0"))
        table.drop_constraint("uq_merge_requests_forge_number", type_="unique")
        table.create_unique_constraint("uq_merge_requests_forge_number_queued", ["forge", "number", "queued"])
