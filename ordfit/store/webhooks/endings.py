"""Writing the end of a job or batch to the outbox, in the transaction that ends it.

Call these last in that transaction: they lock the batch, and any lock taken after that could deadlock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from sqlalchemy import Connection, bindparam, select, text

from ordfit.store.records import UNFINISHED, new_ids
from ordfit.store.tables import jobs, webhook_endpoints

BatchEnding = Literal["finished", "deleted"]

# The lock keeps the endpoint from being removed before the messages that refer to it are written.
_ENDPOINT = select(webhook_endpoints.c.batch_jobs).with_for_update(
    read=True, key_share=True, of=webhook_endpoints
)
_ENDPOINT_OF_OWNER = _ENDPOINT.where(webhook_endpoints.c.owner == bindparam("owner"))
_ENDPOINT_OF_JOB = _ENDPOINT.add_columns(*jobs.c["owner", "id", "batch", "status"]).where(
    jobs.c.id == bindparam("job"), jobs.c.owner == webhook_endpoints.c.owner
)

# Not the batch's row: cancelling a batch holds that while it waits for the rows of the batch's jobs.
_LOCK_BATCH = text("SELECT pg_advisory_xact_lock(2, hashtext(:batch))")
# Jobs start in the order of their ids, so a search from the last one stops almost at once.
_LAST_UNFINISHED = (
    select(jobs.c.id)
    .where(jobs.c.batch == bindparam("batch"), jobs.c.status.in_(UNFINISHED))
    .order_by(jobs.c.id.desc())
    .limit(1)
)
_INSERT = text("""
    INSERT INTO outbox (owner, id, job, batch, status, created_at, due_at)
    SELECT :owner, *, clock_timestamp(), clock_timestamp()
    FROM unnest(CAST(:ids AS uuid[]), CAST(:jobs AS uuid[]),
                CAST(:batches AS uuid[]), CAST(:statuses AS text[]))
""")


@dataclass(frozen=True)
class Ending:
    owner: str
    job: UUID | None  # None for the end of a whole batch
    batch: UUID | None
    status: str  # a job's final status, "deleted" for a job deleted before it had one, or a BatchEnding


def record_job(connection: Connection, job: UUID) -> None:
    """For a job that this transaction has given its final status."""
    if row := connection.execute(_ENDPOINT_OF_JOB, {"job": job}).first():
        _write(connection, [Ending(row.owner, row.id, row.batch, row.status)], row.batch_jobs, "finished")


def record(connection: Connection, ended: Sequence[Ending], batch_status: BatchEnding = "finished") -> None:
    """For one job, or for jobs of one batch, that this transaction has ended."""
    if ended and (endpoint := connection.execute(_ENDPOINT_OF_OWNER, {"owner": ended[0].owner}).first()):
        _write(connection, ended, endpoint.batch_jobs, batch_status)


def _write(connection: Connection, ended: Sequence[Ending], batch_jobs: bool, batch_status: str) -> None:
    owner, batch = ended[0].owner, ended[0].batch
    messages = list(ended) if batch is None or batch_jobs else []
    if batch and _has_ended(connection, batch):
        messages.append(Ending(owner, None, batch, batch_status))
    if messages:
        columns = {
            "ids": new_ids(len(messages)),
            "jobs": [message.job for message in messages],
            "batches": [message.batch for message in messages],
            "statuses": [message.status for message in messages],
        }
        connection.execute(_INSERT, {"owner": owner, **columns})


def _has_ended(connection: Connection, batch: UUID) -> bool:
    """Without the lock, two transactions that end the last two jobs would each see the other's unfinished."""
    connection.execute(_LOCK_BATCH, {"batch": str(batch)})
    return connection.scalar(_LAST_UNFINISHED, {"batch": batch}) is None
