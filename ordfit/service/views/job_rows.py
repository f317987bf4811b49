"""What the pages show of jobs and batches. This blocks, so it runs in a thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID

from ordfit.store.postgres.database import Database
from ordfit.store.queue import job_overview, jobs
from ordfit.store.queue.job_overview import BatchEntry, Entry, Filter, Overview
from ordfit.store.records import JobRow
from ordfit.web.outline import Outline, outline
from ordfit.web.waiting import reason_for_wait

_KEPT_OUTLINES = 2000  # so that a list which refreshes itself opens each result once


@dataclass(frozen=True)
class Details:
    """By the id of a job or a batch."""

    outlines: dict[UUID, Outline | None]
    waits: dict[UUID, str | None]  # of all that have not ended; None for one that is running


@dataclass(frozen=True)
class Listing:
    overview: Overview
    batch: BatchEntry | None  # the one that the filter names
    details: Details


def listing(database: Database, owner: str, wanted: Filter, cursor: UUID | None) -> Listing:
    overview = database.read(job_overview.overview, owner, wanted, cursor)
    batch = database.read(job_overview.batch_entry, owner, wanted.batch) if wanted.batch else None
    entries = [*overview.in_progress, *overview.entries, *([batch] if batch else [])]
    return Listing(overview, batch, details(database, owner, entries))


def details(database: Database, owner: str, entries: Sequence[Entry]) -> Details:
    single = [entry for entry in entries if isinstance(entry, JobRow)]
    queue = database.read(job_overview.queue, owner, [job.id for job in single if job.status == "queued"])
    rows = [entry if isinstance(entry, JobRow) else entry.batch for entry in entries]
    return Details(
        {job.id: _outline(database, owner, job.id) for job in single if job.status == "succeeded"},
        {row.id: reason_for_wait(row, queue) for row in rows if not row.finished},
    )


@lru_cache(_KEPT_OUTLINES)
def _outline(database: Database, owner: str, id: UUID) -> Outline | None:
    """A result never changes. None if the job has just been deleted."""
    job = database.read(jobs.get, owner, id)
    return outline(job.kind, job.result) if job and job.result else None
