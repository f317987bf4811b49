"""An owner's work as the list in the browser shows it: a batch is one entry, and work in hand comes first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Select, Text, cast, func, null, or_, select, true

from ordfit.store import tables
from ordfit.store.postgres.pagination import paged
from ordfit.store.queue import batches, jobs, workers
from ordfit.store.records import UNFINISHED, BatchRow, JobRow, Kind, Status

PAGE_SIZE = 50
MAX_IN_PROGRESS = 20  # entries; any further ones keep their places in the pages
MAX_FAILURES = 3  # that a batch's entry quotes

State = Literal[Status, "unconverged"]

_job, _batch = tables.jobs.c, tables.batches.c
_JOBS = jobs.WITH_RESULT.with_only_columns(*list(jobs.WITH_RESULT.selected_columns)[:-1], null())


@dataclass(frozen=True)
class Filter:
    """Each field that is set must match."""

    search: str | None = None  # words, each of which must occur somewhere in what the list shows of a job
    status: State | None = None
    kind: Kind | None = None
    method: str | None = None
    tag: str | None = None
    batch: UUID | None = None


@dataclass(frozen=True)
class BatchEntry:
    batch: BatchRow
    first: JobRow | None  # a batch's jobs may all have been deleted
    unconverged: int
    failures: tuple[JobRow, ...]  # the first few

    @property
    def id(self) -> UUID:
        return self.batch.id


Entry = JobRow | BatchEntry


@dataclass(frozen=True)
class Overview:
    in_progress: list[Entry]  # those that run, then those that wait, each oldest first
    entries: list[Entry]  # newest first, or a batch's jobs in their order
    next: UUID | None  # pass it as `cursor` for the page that follows


@dataclass(frozen=True)
class Queue:
    """Why an owner's jobs wait."""

    capacity: workers.Capacity
    running: int  # of all owners, as in the metrics
    places: dict[UUID, int]  # of a queued job: how many of its owner's jobs will start before it


def overview(connection: Connection, owner: str, wanted: Filter, cursor: UUID | None = None) -> Overview:
    """Without a filter a batch stands for its jobs. With one, the jobs that match are listed one by one."""
    unfiltered = wanted == Filter()
    in_progress = _in_progress(connection, owner) if unfiltered else []
    shown = [entry.id for entry in in_progress]

    query = _JOBS.where(_job.id.not_in(shown), *_conditions(wanted))
    if unfiltered:
        query = query.where(_job.batch.is_(None))
    if wanted.batch:
        query = query.where(_job.owner == owner)
        query = paged(query, {_job.batch: wanted.batch}, _job.id, cursor, PAGE_SIZE, newest_first=False)
    else:
        query = paged(query, {_job.owner: owner}, _job.id, cursor, PAGE_SIZE)
    found = {job.id: job for job in _read_jobs(connection, query)}

    ids = list(found)
    if wanted == Filter(search=wanted.search):
        named = select(_batch.id).where(_batch.id.not_in(shown), *_holds(wanted.search, _batch.name))
        ids += connection.scalars(paged(named, {_batch.owner: owner}, _batch.id, cursor, PAGE_SIZE))
        ids.sort(reverse=True)  # an id begins with its time
    page = ids[:PAGE_SIZE]
    return Overview(
        in_progress if cursor is None else [],
        _entries(connection, owner, page, found),
        page[-1] if len(ids) > PAGE_SIZE else None,
    )


def batch_entry(connection: Connection, owner: str, batch: UUID) -> BatchEntry | None:
    return next(iter(_batch_entries(connection, owner, [batch]).values()), None)


def queue(connection: Connection, owner: str, queued: Sequence[UUID]) -> Queue:
    """With the places of these jobs, in the order in which `leases.claim` takes them."""
    place = func.row_number().over(order_by=[_job.batch.is_not(None), _job.id]) - 1
    waiting = (
        select(_job.id, place.label("place")).where(_job.owner == owner, _job.status == "queued").subquery()
    )
    places = connection.execute(select(waiting).where(waiting.c.id.in_(queued))).all() if queued else []
    running = connection.execute(select(func.count()).where(_job.status == "running")).scalar_one()
    return Queue(workers.capacity(connection), running, {row.id: row.place for row in places})


def _in_progress(connection: Connection, owner: str) -> list[Entry]:
    entry = func.coalesce(_job.batch, _job.id)
    ids = connection.scalars(
        select(entry)
        .where(_job.owner == owner, _job.status.in_(UNFINISHED))
        .group_by(entry)
        .order_by(func.bool_or(_job.status == "running").desc(), entry)
        .limit(MAX_IN_PROGRESS)
    ).all()
    found = {job.id: job for job in _read_jobs(connection, _JOBS.where(_job.id.in_(ids)))}
    return _entries(connection, owner, ids, found)


def _entries(
    connection: Connection, owner: str, ids: Sequence[UUID], found: dict[UUID, JobRow]
) -> list[Entry]:
    """An id that is not among the jobs `found` is a batch's, or has just been deleted."""
    known = found | _batch_entries(connection, owner, [id for id in ids if id not in found])
    return [known[id] for id in ids if id in known]


def _batch_entries(connection: Connection, owner: str, ids: Sequence[UUID]) -> dict[UUID, BatchEntry]:
    rows = [row for id in ids if (row := batches.get(connection, owner, id))]
    if not rows:
        return {}
    counts = select(_job.batch, func.count()).where(
        _job.batch.in_([row.id for row in rows]), _job.unconverged
    )
    unconverged = dict(connection.execute(counts.group_by(_job.batch)).all())
    firsts = _first_members(connection, rows, 1, true())
    failing = [row for row in rows if row.counts["failed"]]
    failures = _first_members(connection, failing, MAX_FAILURES, _job.status == "failed")
    return {
        row.id: BatchEntry(
            row, next(iter(firsts[row.id]), None), unconverged.get(row.id, 0), tuple(failures[row.id])
        )
        for row in rows
    }


def _first_members(
    connection: Connection, rows: Sequence[BatchRow], most: int, condition: ColumnElement[bool]
) -> dict[UUID | None, list[JobRow]]:
    own = _JOBS.where(_job.batch == _batch.id, condition).order_by(_job.id).limit(most).lateral()
    query = select(own).select_from(tables.batches).join(own, true())
    members = defaultdict(list)
    for job in _read_jobs(connection, query.where(_batch.id.in_([row.id for row in rows]))):
        members[job.batch].append(job)
    return members


def _conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    texts = _job.name, _job.formula, _job.kind, _job.error_message, func.array_to_string(_job.tags, " ")
    conditions = _holds(wanted.search, *texts, cast(_job.id, Text))
    if wanted.status:
        conditions.append(
            _job.unconverged if wanted.status == "unconverged" else _job.status == wanted.status
        )
    if wanted.kind:
        conditions.append(_job.kind == wanted.kind)
    if wanted.method:
        conditions.append(_job.method == wanted.method)
    if wanted.tag:
        conditions.append(_job.tags.contains([wanted.tag]))
    return conditions


def _holds(search: str | None, *texts: ColumnElement[str]) -> list[ColumnElement[bool]]:
    words = (search or "").split()
    return [or_(*(text.icontains(word, autoescape=True) for text in texts)) for word in words]


def _read_jobs(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[JobRow]:
    return [jobs.from_row(row) for row in connection.execute(query)]
