"""Deleting what has been finished for longer than the retention period."""

from datetime import timedelta

from sqlalchemy import Connection, exists, func, select

from ordfit.store.records import earliest_id
from ordfit.store.tables import batches, datasets, jobs

_AT_ONCE = 500  # keeps each transaction short


def sweep(connection: Connection, period: timedelta) -> int:
    """Delete some of what is due, and return how many rows went. Call it until that is 0."""
    cutoff = connection.execute(select(func.now() - period)).scalar_one()
    member = jobs.alias()
    # A batch is kept whole until its last member is due: half a table of results would mislead.
    live_batches = select(batches.c.id).where(
        batches.c.id < earliest_id(cutoff),
        exists().where(member.c.batch == batches.c.id, func.coalesce(member.c.finished_at >= cutoff, True)),
    )
    due = {
        jobs: (jobs.c.finished_at < cutoff) & (jobs.c.batch.is_(None) | jobs.c.batch.not_in(live_batches)),
        batches: (batches.c.created_at < cutoff) & ~exists().where(jobs.c.batch == batches.c.id),
        datasets: datasets.c.created_at < cutoff,
    }
    deleted = 0
    for table, condition in due.items():
        # Ids ascend with time, so the primary key finds the old rows.
        some = select(table.c.id).where(table.c.id < earliest_id(cutoff), condition)
        ids = connection.scalars(some.limit(_AT_ONCE).with_for_update(skip_locked=True)).all()
        if ids:
            deleted += connection.execute(table.delete().where(table.c.id.in_(ids))).rowcount
    return deleted
