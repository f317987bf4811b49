"""Let the list of jobs find those outside batches, and the fits that did not converge."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    unconverged = r"""position('"diagnostics"\:{"converged"\:false'::bytea IN result) > 0"""
    op.add_column("jobs", sa.Column("unconverged", sa.Boolean(), sa.Computed(unconverged, persisted=True)))
    op.create_index(
        "jobs_outside_batches", "jobs", ["owner", "id"], postgresql_where=sa.text("batch IS NULL")
    )
