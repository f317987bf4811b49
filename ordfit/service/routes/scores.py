"""A fit on new rows: how well it predicts them, and a job that predicts a whole table."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from ordfit.analysis.scoring.held_out import ScoresRequest, score
from ordfit.analysis.scoring.job_input import ScoringInput
from ordfit.analysis.scoring.whole_table import ScoringRequest, columns_to_score, figure_count
from ordfit.results.export.tabular import MEDIA_TYPES, TableFormat
from ordfit.results.fit import FitGone, StoredFit
from ordfit.results.scores import Scores
from ordfit.results.scoring import ScoringResult, block_name
from ordfit.service.context import RequestContext
from ordfit.service.dependencies import Context, FinishedFit, IdempotencyKey, JsonBody, Wait
from ordfit.service.execution.database import blocking_database
from ordfit.service.execution.executors import parallel_map
from ordfit.service.execution.fit_cache import JobFit, finished
from ordfit.service.http.json_parsing import validate
from ordfit.service.http.openapi import request_body
from ordfit.service.http.queries import StrictQuery, only_query
from ordfit.service.intake.costs import checked_scoring_cost, scheduled
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.routes.queueing import QUEUES_A_JOB, accepted_job, submit_once
from ordfit.service.views.scored_rows import as_file
from ordfit.store.postgres.database import Database
from ordfit.store.queue import jobs, parts
from ordfit.store.records import SCORING, NewJob

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["analysis"])

_HELD_OUT = {
    "data": {"treatment": ["placebo", "placebo", "drug", "drug"], "relief": ["none", "full", "some", "full"]}
}
_TABLE = {"data": {"patient": ["A1", "A2"], "treatment": ["placebo", "drug"]}, "id_columns": ["patient"]}


class RowsQuery(StrictQuery):
    format: TableFormat = "csv"


@router.post(
    "/scores",
    response_model=Scores,
    dependencies=only_query(),
    openapi_extra=request_body(ScoresRequest, _HELD_OUT),
)
async def create_scores(fit: FinishedFit, context: Context, body: JsonBody) -> Response:
    """How well the fit predicts new rows whose responses are known, beside the category shares alone."""
    return await context.respond(held_out_scores, fit, context.loader(body), heavy=True)


@router.post("/scorings", **QUEUES_A_JOB, openapi_extra=request_body(ScoringRequest, _TABLE))
async def create_scoring(
    request: Request,
    fit: FinishedFit,
    context: Context,
    body: JsonBody,
    wait: Wait,
    key: IdempotencyKey = None,
) -> Response:
    """Queue a job that predicts every row of a table. Its `/rows` then has one row for each."""
    submit = partial(submit_once, build=partial(_scoring_job, fit), path=f"{fit.job_id}/scorings")
    return await accepted_job(request, context, await context.with_data(submit, body, key), wait)


@router.get(
    "/rows",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
async def read_rows(job_id: str, query: Annotated[RowsQuery, Query()], context: Context) -> StreamingResponse:
    """A scoring job's table, in the order of its data."""
    job = finished(await context.read(jobs.get, job_id, "job"), SCORING)
    assert job.result is not None
    database = blocking_database(context.service.settings)
    result = ScoringResult.model_validate_json(job.result)
    pieces = as_file(_blocks(database, job.id, result.blocks), query.format)
    headers = {"Content-Disposition": f'attachment; filename="scored-{job.id}.{query.format}"'}
    return StreamingResponse(_in_threads(context, pieces), 200, headers, MEDIA_TYPES[query.format])


def held_out_scores(fit: StoredFit, loader: DataLoader) -> Scores:
    request = loader.body.parse(ScoresRequest)
    return score(fit, loader.table(request), request, loader.limits, parallel_map)


def _scoring_job(fit: JobFit, loader: DataLoader, document: Any) -> NewJob:
    request, model = validate(ScoringRequest, document), fit.model
    pointer = "/data" if request.dataset is None else "/dataset"
    table = columns_to_score(fit, loader.table(request), request, pointer, loader.limits)
    cost = checked_scoring_cost(model, table, figure_count(fit, request), pointer, loader.limits)
    content, notes = ScoringInput(fit.job_id, request, table).to_bytes(), tuple(table.all_notes())
    job = NewJob(
        content, model.method, model.formula, request.name, tuple(request.tags), kind=SCORING, notes=notes
    )
    return scheduled(job, cost, loader.limits)


def _blocks(database: Database, job: UUID, count: int) -> Iterator[bytes]:
    """If the job is deleted meanwhile, the error breaks the connection, so no part passes for the whole."""
    for name in map(block_name, range(count)):
        found = database.read(parts.read, job, [name])
        if name not in found:
            raise FitGone(name)
        yield found[name]


async def _in_threads(context: RequestContext, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await context.in_thread(next, pieces, None)) is not None:
        yield piece
