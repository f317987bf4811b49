"""Count the rows that belong to none of a batch's splits."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("batches", sa.Column("dropped_rows", sa.Integer(), server_default="0", nullable=False))
