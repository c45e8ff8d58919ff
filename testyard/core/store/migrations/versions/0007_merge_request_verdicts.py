"""A merge request keeps how its comment sorted the failures."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("merge_requests", sa.Column("verdict", sa.JSON(none_as_null=True)))
