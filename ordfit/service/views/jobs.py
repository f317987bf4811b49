"""Jobs and batches as callers see them."""

from datetime import datetime
from typing import Self
from uuid import UUID

from ordfit.data.labels import Label
from ordfit.results.power import PowerResult
from ordfit.results.schema import Record, Result
from ordfit.results.scoring import ScoringResult
from ordfit.store import records
from ordfit.store.records import POWER, SCORING, Kind, Status

_PATHS = {"plot": "plots/power"}  # of the links that are not named as their paths


class Progress(Record):
    phase: str
    """`queued`, then what the worker is doing, then `done`."""
    fraction: float
    """From 0 to 1."""


class JobError(Record):
    """Why a job failed."""

    code: str
    message: str


class JobSummary(Record):
    """A job without its result."""

    id: UUID
    kind: Kind
    status: Status
    progress: Progress
    attempt: int
    """0 until it first starts."""
    method: str
    formula: str
    name: str | None
    tags: list[str]
    batch: UUID | None
    position: int | None
    """In its batch, from 0."""
    split: Label | None
    """Its value of the batch's `split_by` column."""
    notes: list[str]
    """How its data was read."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    error: JobError | None
    links: dict[str, str]

    @classmethod
    def of(cls, job: records.JobRow) -> Self:
        progress = {"phase": job.phase, "fraction": job.fraction}
        error = job.error and vars(job.error)
        return cls.model_validate(vars(job) | {"progress": progress, "error": error, "links": _links(job)})


class Job(JobSummary):
    result: Result | ScoringResult | PowerResult | None
    """By `kind`. Null until the job succeeds."""


class JobPage(Record):
    items: list[JobSummary]
    next: UUID | None
    """Pass it as `cursor` for the page that follows."""


class Counts(Record):
    """A batch's jobs by status."""

    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int


class Batch(Record):
    id: UUID
    name: str | None
    split_by: str | None
    dropped_rows: int
    """Rows that are in no job, since they have no value of `split_by`."""
    finished: bool
    """Whether every job has ended, in whichever way."""
    total: int
    counts: Counts
    progress: Progress
    """The share of its jobs that have ended."""
    created_at: datetime
    finished_at: datetime | None
    links: dict[str, str]

    @classmethod
    def of(cls, batch: records.BatchRow) -> Self:
        total, path = sum(batch.counts.values()), batch_path(batch.id)
        unfinished = sum(batch.counts[status] for status in records.UNFINISHED)
        phase = "done" if batch.finished else "queued" if batch.counts["queued"] == total else "running"
        progress = Progress(phase=phase, fraction=(total - unfinished) / total if total else 1.0)
        links = {"self": path, "jobs": f"/v1/jobs?batch={batch.id}"}
        links |= {name: f"{path}/{name}" for name in ("results", "events")}
        derived = {"finished": batch.finished, "total": total, "progress": progress, "links": links}
        return cls.model_validate(vars(batch) | derived)


class BatchPage(Record):
    items: list[Batch]
    next: UUID | None
    """Pass it as `cursor` for the page that follows."""


def job_json(job: records.JobRow) -> bytes:
    """A `Job`. Its result was stored as JSON, and goes out as it is."""
    summary = JobSummary.of(job).model_dump_json().encode()
    return b'%b,"result":%b}' % (summary[:-1], job.result or b"null")


def batch_json(batch: records.BatchRow) -> bytes:
    return Batch.of(batch).model_dump_json().encode()


def job_path(job: UUID) -> str:
    return f"/v1/jobs/{job}"


def batch_path(batch: UUID) -> str:
    return f"/v1/batches/{batch}"


def _links(job: records.JobRow) -> dict[str, str]:
    path = job_path(job.id)
    names = ["events"]
    if job.status == "succeeded":
        names += _outputs(job)
    links = {"self": path} | {name: f"{path}/{_PATHS.get(name, name)}" for name in names}
    return links | {"batch": batch_path(job.batch)} if job.batch else links


def _outputs(job: records.JobRow) -> list[str]:
    if job.kind == SCORING:
        return ["rows"]
    if job.kind == POWER:
        return ["plot"]
    if job.method == "nuts":
        return ["report", "table", "check", "draws", "groups", "loo", "stan"]
    return ["report", "table", "check", *(["groups"] if "|" in job.formula.partition("~")[2] else [])]
