"""Batches: many jobs, accepted together and read as one table."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response

from ordfit.results.export.tabular import MEDIA_TYPES, write_table
from ordfit.service.context import parse_id
from ordfit.service.dependencies import Context, IdempotencyKey, JsonBody, Wait
from ordfit.service.execution.database import blocking_database
from ordfit.service.http.json_parsing import validate
from ordfit.service.http.openapi import request_body
from ordfit.service.http.problems import or_not_found
from ordfit.service.http.queries import PageQuery, only_query
from ordfit.service.http.responses import accepted_response, file_response, json_response
from ordfit.service.intake.batch_submission import BatchRequest, batch_jobs
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.routes import examples
from ordfit.service.views.batch_table import BatchResults, batch_table
from ordfit.service.views.jobs import Batch, BatchPage, batch_json, batch_path
from ordfit.settings import Settings
from ordfit.store import records
from ordfit.store.postgres.database import Database, Unavailable
from ordfit.store.queue import batches

router = APIRouter(prefix="/v1/batches", tags=["batches"])

BatchFormat = Literal["json", "csv", "parquet"]


@router.post(
    "",
    status_code=202,
    dependencies=only_query(),
    response_model=Batch,
    response_description="The batch, some of whose jobs have not ended yet.",
    responses={200: {"model": Batch, "description": "The batch, all of whose jobs have ended."}},
    openapi_extra=request_body(BatchRequest, examples.TRIAL_BY_SITE, examples.TRIAL_BY_LINK),
)
async def create_batch(
    request: Request, context: Context, body: JsonBody, wait: Wait, key: IdempotencyKey = None
) -> Response:
    """Check a list of jobs, or one model for each value of a column, and queue all of them or none."""
    batch = await context.in_helper(_submit, context.loader(body, key))
    request.state.batch = batch.id
    context.service.waker.wake(batch.counts["queued"])
    if wait and not batch.finished:
        with suppress(Unavailable):  # the batch is accepted, and the caller must learn its id
            latest = await context.service.watcher.wait_for_batch(context.owner, batch.id, wait)
            batch = or_not_found(latest, "batch")
    return accepted_response(batch_json(batch), batch.finished, batch_path(batch.id))


@router.get("")
async def list_batches(context: Context, query: Annotated[PageQuery, Query()]) -> BatchPage:
    """The caller's batches, newest first."""
    page = await context.page(batches.page, query)
    return BatchPage(items=[Batch.of(batch) for batch in page.items], next=page.next)


@router.get("/{batch_id}")
async def read_batch(batch_id: str, context: Context, wait: Wait) -> Batch:
    """How many of its jobs are in each state."""
    batch = await context.service.watcher.wait_for_batch(context.owner, parse_id(batch_id, "batch"), wait)
    return Batch.of(or_not_found(batch, "batch"))


@router.post("/{batch_id}/cancel")
async def cancel_batch(batch_id: str, context: Context) -> Batch:
    """Stop the jobs that have not ended. The others keep their results."""
    return Batch.of(await context.write_in_thread(batches.cancel, batch_id, "batch"))


@router.delete("/{batch_id}", status_code=204)
async def delete_batch(batch_id: str, context: Context) -> None:
    """Remove the batch with its jobs and all their results."""
    await context.write_in_thread(batches.delete, batch_id, "batch")


@router.get(
    "/{batch_id}/results",
    response_model=BatchResults,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
async def read_batch_results(batch_id: str, context: Context, format: BatchFormat = "json") -> Response:
    """A row for each job and parameter. A job without a result has one row, with its status and any error."""
    id = parse_id(batch_id, "batch")
    content = await context.in_helper(_results, context.service.settings, context.owner, id, format)
    if format == "json":
        return json_response(content)
    return file_response(content, MEDIA_TYPES[format], f"batch-{id}.{format}")


def _submit(loader: DataLoader) -> records.BatchRow:
    document = loader.body.json()
    idempotency = loader.idempotency(document)
    if idempotency and (earlier := loader.database.read(batches.replay, loader.owner, idempotency)):
        return earlier
    if isinstance(document, dict) and isinstance(listed := document.get("jobs"), list):
        loader.limits.check("batch_jobs", len(listed), "/jobs", "There are {} jobs")
    request = validate(BatchRequest, document)
    jobs, dropped_rows = batch_jobs(request, loader)
    submit = partial(batches.submit, name=request.name, split_by=request.split_by, dropped_rows=dropped_rows)
    return loader.database.write(submit, loader.owner, jobs, loader.limits.queued_jobs, idempotency)


def _results(settings: Settings, owner: str, batch: UUID, format: BatchFormat) -> bytes:
    database = blocking_database(settings)
    table = batch_table(_pages(database, owner, batch))
    # Checked last, so that a batch that was deleted meanwhile gives a 404 and not half a table.
    or_not_found(database.read(batches.get, owner, batch), "batch")
    return b'{"items":%b}' % table.write_json().encode() if format == "json" else write_table(table, format)


def _pages(database: Database, owner: str, batch: UUID) -> Iterator[tuple[records.JobRow, ...]]:
    page = database.read(batches.members, owner, batch)
    yield page.items
    while page.next:
        page = database.read(batches.members, owner, batch, cursor=page.next)
        yield page.items
