"""Batches: jobs that are accepted together and read together. A batch's state is derived from its jobs'."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, bindparam, case, func, select, true

from ordfit.store import tables
from ordfit.store.postgres.idempotency import Idempotency, find_by_key, insert_once
from ordfit.store.postgres.pagination import paged
from ordfit.store.queue import jobs, metrics
from ordfit.store.records import STATUSES, UNFINISHED, BatchRow, Failure, JobRow, NewJob, Page, new_ids
from ordfit.store.tables import batches
from ordfit.store.webhooks import endings
from ordfit.store.webhooks.endings import Ending

_member = tables.jobs.c
_counts = (
    select(func.max(_member.finished_at), *(func.count().filter(_member.status == s) for s in STATUSES))
    .where(_member.batch == batches.c.id)
    .lateral()
)
_BATCHES = select(*batches.c["id", "name", "split_by", "dropped_rows", "created_at"], _counts).join_from(
    batches, _counts, true()
)
_INSERT_MEMBER = tables.jobs.insert().values(finished_at=case((bindparam("ended"), func.now())))


def submit(
    connection: Connection,
    owner: str,
    members: Sequence[NewJob],
    max_queued: int,
    idempotency: Idempotency | None = None,
    *,
    name: str | None = None,
    split_by: str | None = None,
    dropped_rows: int = 0,
) -> BatchRow:
    """Queue all jobs or none, or return the batch that this key created. Raises QueueFull, KeyReused."""
    new, *ids = new_ids(1 + len(members))
    row = {"id": new, "owner": owner, "name": name, "split_by": split_by, "dropped_rows": dropped_rows}
    stored = insert_once(connection, batches, row, idempotency)
    if stored == new and members:
        failed = [(job.method, job.input.code) for job in members if isinstance(job.input, Failure)]
        jobs.check_queue_limit(connection, owner, len(members) - len(failed), max_queued)  # fail early
        rows = [
            jobs.new_row(id, owner, job)
            | {"batch": new, "position": position, "ended": isinstance(job.input, Failure)}
            for position, (id, job) in enumerate(zip(ids, members, strict=True))
        ]
        connection.execute(_INSERT_MEMBER, rows)
        jobs.enqueue(connection, owner, ids, members, max_queued)
        metrics.count_outcomes(connection, "failed", failed)
        ended = [id for id, job in zip(ids, members, strict=True) if isinstance(job.input, Failure)]
        endings.record(connection, [Ending(owner, id, new, "failed") for id in ended])
    # The earlier batch may have just been deleted, which frees its key: then start again.
    return get(connection, owner, stored) or submit(
        connection,
        owner,
        members,
        max_queued,
        idempotency,
        name=name,
        split_by=split_by,
        dropped_rows=dropped_rows,
    )


def replay(connection: Connection, owner: str, idempotency: Idempotency) -> BatchRow | None:
    """The batch that this key created, if any, so that a repeat skips validation. Raises KeyReused."""
    earlier = find_by_key(connection, batches, owner, idempotency)
    return get(connection, owner, earlier) if earlier else None


def get(connection: Connection, owner: str, batch: UUID) -> BatchRow | None:
    row = connection.execute(_BATCHES.where(batches.c.id == batch, batches.c.owner == owner)).first()
    return _from_row(row) if row else None


def page(
    connection: Connection, owner: str, *, cursor: UUID | None = None, limit: int = 50
) -> Page[BatchRow]:
    query = paged(_BATCHES, {batches.c.owner: owner}, batches.c.id, cursor, limit)
    return Page.of([_from_row(row) for row in connection.execute(query)], limit)


def members(
    connection: Connection, owner: str, batch: UUID, *, cursor: UUID | None = None, limit: int = 200
) -> Page[JobRow]:
    """The members with their results, in the order given. Follow `next` to read them all."""
    query = jobs.WITH_RESULT.where(_member.owner == owner)
    rows = connection.execute(
        paged(query, {_member.batch: batch}, _member.id, cursor, limit, newest_first=False)
    )
    return Page.of([jobs.from_row(row) for row in rows], limit)


def cancel(connection: Connection, owner: str, batch: UUID) -> BatchRow | None:
    """Cancel the members that have not ended. The others keep their results."""
    if _lock(connection, owner, batch):
        jobs.cancel_where(connection, _member.batch == batch)
    return get(connection, owner, batch)


def delete(connection: Connection, owner: str, batch: UUID) -> bool:
    """Remove the batch and its members, and return whether it existed."""
    if not _lock(connection, owner, batch):
        return False
    jobs.delete_where(connection, _member.batch == batch, batch_status="deleted")
    connection.execute(batches.delete().where(batches.c.id == batch))
    return True


def _lock(connection: Connection, owner: str, batch: UUID) -> bool:
    """Serialise changes to a whole batch, which could otherwise deadlock on its jobs' rows."""
    query = select(batches.c.id).where(batches.c.id == batch, batches.c.owner == owner).with_for_update()
    return connection.scalar(query) is not None


def _from_row(row: Sequence[Any]) -> BatchRow:
    id, name, split_by, dropped_rows, created_at, last_finished_at, *numbers = row
    counts = dict(zip(STATUSES, numbers, strict=True))
    finished_at = None if any(counts[status] for status in UNFINISHED) else last_finished_at
    return BatchRow(id, name, split_by, created_at, finished_at, counts, dropped_rows)
