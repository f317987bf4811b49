"""Add the owners' webhook endpoints, and the outbox of messages to them."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "webhook_endpoints",
        sa.Column("owner", sa.Text(), sa.ForeignKey("owners.name"), primary_key=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("batch_jobs", sa.Boolean(), nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("old_secret", sa.LargeBinary()),
        sa.Column("old_secret_expires_at", sa.DateTime(timezone=True)),
        sa.Column("disabled_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "outbox",
        sa.Column(
            "owner", sa.Text(), sa.ForeignKey("webhook_endpoints.owner", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("job", sa.Uuid()),
        sa.Column("batch", sa.Uuid()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("attempt", sa.Integer(), server_default="0", nullable=False),
        sa.Column("last_error", sa.Text()),
    )
    op.create_index("outbox_by_due_time", "outbox", ["owner", "due_at"])
    op.create_table(
        "outbox_tallies",
        sa.Column("owner", sa.Text(), sa.ForeignKey("owners.name"), primary_key=True),
        sa.Column("outcome", sa.Text(), primary_key=True),
        sa.Column("shard", sa.Integer(), primary_key=True),
        sa.Column("total", sa.BigInteger(), nullable=False),
    )
