"""Jobs as their owners see them. Another owner's job is treated as if it did not exist."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, bindparam, func, null, select, text

from ordfit.store.postgres.idempotency import Idempotency, digest, find_by_key, insert_once
from ordfit.store.postgres.notifications import ENDED, notify
from ordfit.store.postgres.pagination import paged
from ordfit.store.queue import metrics, parts
from ordfit.store.records import FIT, UNFINISHED, Failure, JobRow, NewJob, Page, Status, new_ids
from ordfit.store.tables import job_labels, jobs
from ordfit.store.webhooks import endings
from ordfit.store.webhooks.endings import BatchEnding, Ending

_FIELDS = jobs.c[
    "id", "kind", "status", "phase", "fraction", "attempt", "method", "formula", "name", "tags", "batch",
    "position", "split", "notes", "created_at", "started_at", "finished_at", "error_code", "error_message",
]  # fmt: skip
WITH_RESULT = select(*_FIELDS, jobs.c.result)
_WITHOUT_RESULT = select(*_FIELDS, null())
_GET = WITH_RESULT.where(jobs.c.id == bindparam("id"), jobs.c.owner == bindparam("owner"))

_LOCK_OWNER = text("SELECT pg_advisory_xact_lock(1, hashtext(:owner))")
_QUEUED = text("SELECT count(*) FROM jobs WHERE owner = :owner AND status = 'queued'")


class QueueFull(Exception):
    """The owner would have more than `limit` jobs waiting. Over HTTP this is a 429."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.limit = limit


def submit(
    connection: Connection, owner: str, job: NewJob, max_queued: int, idempotency: Idempotency | None = None
) -> JobRow:
    """Queue a job, or return the one that this key created. Raises QueueFull and KeyReused."""
    [new] = new_ids(1)
    stored = insert_once(connection, jobs, new_row(new, owner, job), idempotency)
    if stored == new:
        enqueue(connection, owner, [new], [job], max_queued)
    # The earlier job may have just been deleted, which frees its key: then start again.
    return get(connection, owner, stored) or submit(connection, owner, job, max_queued, idempotency)


def replay(connection: Connection, owner: str, idempotency: Idempotency) -> JobRow | None:
    """The job that this key created, if any, so that a repeat skips validation. Raises KeyReused."""
    earlier = find_by_key(connection, jobs, owner, idempotency)
    return get(connection, owner, earlier) if earlier else None


def get(connection: Connection, owner: str, job: UUID) -> JobRow | None:
    row = connection.execute(_GET, {"id": job, "owner": owner}).first()
    return from_row(row) if row else None


def page(
    connection: Connection,
    owner: str,
    *,
    status: Status | None = None,
    kind: str | None = None,
    tag: str | None = None,
    name: str | None = None,
    batch: UUID | None = None,
    cursor: UUID | None = None,
    limit: int = 50,
) -> Page[JobRow]:
    """Newest first, without results."""
    query, key = _WITHOUT_RESULT, jobs.c.id
    wanted: dict[ColumnElement[Any], object] = {jobs.c.owner: owner} | (
        {jobs.c.status: status} if status else {}
    )
    prefix = dict(wanted)  # the last and narrowest filter chooses the index
    if batch:
        prefix = {jobs.c.batch: batch}
        wanted |= prefix
    if kind:
        wanted[jobs.c.kind] = kind
    for label_digest in _label_digests(owner, kind or FIT, name, () if tag is None else (tag,)):
        label = job_labels.alias()
        query, key = query.join(label, label.c.job == jobs.c.id), label.c.job
        prefix = {label.c.digest: label_digest}
        wanted |= prefix
    query = query.where(*(column == value for column, value in wanted.items() if column not in prefix))
    rows = connection.execute(paged(query, prefix, key, cursor, limit))
    return Page.of([from_row(row) for row in rows], limit)


def cancel(connection: Connection, owner: str, job: UUID) -> JobRow | None:
    """End the job now, unless it has ended. Its worker finds the lease gone at the next heartbeat."""
    cancel_where(connection, (jobs.c.id == job) & (jobs.c.owner == owner))
    return get(connection, owner, job)


def delete(connection: Connection, owner: str, job: UUID) -> bool:
    """Remove the job and all its parts, and return whether it existed."""
    return delete_where(connection, (jobs.c.id == job) & (jobs.c.owner == owner)) > 0


def cancel_where(connection: Connection, condition: ColumnElement[bool]) -> None:
    cancelled = connection.execute(
        jobs.update()
        .where(condition, jobs.c.status.in_(UNFINISHED))
        .values(status="cancelled", phase="done", lease=None, finished_at=func.clock_timestamp())
        .returning(*jobs.c["id", "owner", "batch", "method"], notify(ENDED))
    ).all()
    metrics.count_outcomes(connection, "cancelled", [(row.method, "") for row in cancelled])
    endings.record(connection, [Ending(row.owner, row.id, row.batch, "cancelled") for row in cancelled])


def delete_where(
    connection: Connection, condition: ColumnElement[bool], batch_status: BatchEnding = "finished"
) -> int:
    """`batch_status` is how a batch has ended, if this deletes the last of its unfinished jobs."""
    deleted = connection.execute(
        jobs.delete().where(condition).returning(*jobs.c["id", "owner", "batch", "status"], notify(ENDED))
    ).all()
    cut_short = [
        Ending(row.owner, row.id, row.batch, "deleted") for row in deleted if row.status in UNFINISHED
    ]
    endings.record(connection, cut_short, batch_status)
    return len(deleted)


def new_row(id: UUID, owner: str, job: NewJob) -> dict[str, Any]:
    failure = job.input if isinstance(job.input, Failure) else None
    return {
        "id": id,
        "owner": owner,
        "kind": job.kind,
        "name": job.name,
        "method": job.method,
        "formula": job.formula,
        "tags": job.tags,
        "split": job.split,
        "notes": job.notes,
        "duration": job.duration,
        "most_cores": job.most_cores,
        "status": "failed" if failure else "queued",
        "phase": "done" if failure else "queued",
        "error_code": failure and failure.code,
        "error_message": failure and failure.message,
    }


def enqueue(
    connection: Connection, owner: str, ids: Sequence[UUID], new: Sequence[NewJob], max_queued: int
) -> None:
    """Store the inputs and labels of the rows just inserted, and enforce the owner's queue limit."""
    pairs = list(zip(ids, new, strict=True))
    parts.write(
        connection, ((id, parts.INPUT, job.input) for id, job in pairs if isinstance(job.input, bytes))
    )
    labels = [
        {"job": id, "digest": label_digest}
        for id, job in pairs
        for label_digest in _label_digests(owner, job.kind, job.name, job.tags)
    ]
    if labels:
        connection.execute(job_labels.insert(), labels)
    # Last, so that an owner's submissions wait for one another only to count and commit.
    connection.execute(_LOCK_OWNER, {"owner": owner})
    check_queue_limit(connection, owner, 0, max_queued)


def check_queue_limit(connection: Connection, owner: str, more: int, max_queued: int) -> None:
    """Raise QueueFull unless the owner may queue this many more."""
    if connection.execute(_QUEUED, {"owner": owner}).scalar_one() + more > max_queued:
        raise QueueFull(max_queued)


def from_row(row: Sequence[Any]) -> JobRow:
    *fields, code, message, result = row
    return JobRow(*fields, error=Failure(code, message) if code is not None else None, result=result)  # type: ignore[misc]


def _label_digests(owner: str, kind: str, name: str | None, tags: tuple[str, ...]) -> set[bytes]:
    """Nearly every job is a fit, so only the other kinds need a label to be found quickly."""
    labels = [f"tag {tag}" for tag in tags] + ([] if name is None else [f"name {name}"])
    labels += [] if kind == FIT else [f"kind {kind}"]
    return {digest(f"{owner} {label}") for label in labels}
