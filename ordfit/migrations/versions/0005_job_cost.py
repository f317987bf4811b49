"""Keep what a worker needs of a job's estimated cost. The jobs that exist already count as long."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("duration", sa.Text(), server_default="long", nullable=False))
    op.add_column("jobs", sa.Column("most_cores", sa.Integer()))
    op.create_index(
        "jobs_waiting_briefly",
        "jobs",
        ["owner", sa.text("(batch IS NOT NULL)"), "id"],
        postgresql_where=sa.text("status = 'queued' AND duration <> 'long'"),
    )
