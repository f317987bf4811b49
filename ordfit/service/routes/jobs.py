"""Jobs: create, read, list, cancel and delete."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response

from ordfit.model.request import JobRequest, Tag
from ordfit.service.context import parse_id
from ordfit.service.dependencies import Context, IdempotencyKey, JsonBody, Wait
from ordfit.service.http.json_parsing import validate
from ordfit.service.http.openapi import request_body
from ordfit.service.http.problems import or_not_found
from ordfit.service.http.queries import PageQuery
from ordfit.service.http.responses import json_response
from ordfit.service.intake.data_loader import DataLoader, new_job
from ordfit.service.routes import examples
from ordfit.service.routes.queueing import QUEUES_A_JOB, accepted_job, submit_once
from ordfit.service.views.jobs import Job, JobPage, JobSummary, job_json
from ordfit.store import records
from ordfit.store.queue import jobs

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


class JobFilter(PageQuery):
    status: records.Status | None = None
    kind: records.Kind | None = None
    tag: Tag | None = None
    name: Tag | None = None
    batch: UUID | None = None


@router.post(
    "",
    **QUEUES_A_JOB,
    openapi_extra=request_body(JobRequest, examples.TRIAL, examples.TRIAL_BY_ML),
)
async def create_job(
    request: Request, context: Context, body: JsonBody, wait: Wait, key: IdempotencyKey = None
) -> Response:
    """Check a model against its data, and queue the fit."""
    return await accepted_job(request, context, await context.with_data(_submit, body, key), wait)


@router.get("")
async def list_jobs(context: Context, query: Annotated[JobFilter, Query()]) -> JobPage:
    """The caller's jobs, newest first, without their results."""
    page = await context.page(jobs.page, query)
    return JobPage(items=[JobSummary.of(job) for job in page.items], next=page.next)


@router.get("/{job_id}", response_model=Job)
async def read_job(job_id: str, context: Context, wait: Wait) -> Response:
    """The job, with its result once it has succeeded."""
    if not wait:
        return json_response(job_json(await context.read(jobs.get, job_id, "job")))
    job = await context.service.watcher.wait_for_job(context.owner, parse_id(job_id, "job"), wait)
    return json_response(job_json(or_not_found(job, "job")))


@router.post("/{job_id}/cancel", response_model=Job)
async def cancel_job(job_id: str, context: Context) -> Response:
    """Stop the job. One that has already ended stays as it is."""
    return json_response(job_json(await context.write(jobs.cancel, job_id, "job")))


@router.delete("/{job_id}", status_code=204)
async def delete_job(job_id: str, context: Context) -> None:
    """Remove the job with its data and all its results, stopping it if it runs."""
    await context.write(jobs.delete, job_id, "job")
    context.service.fits.forget(UUID(job_id))


def _submit(loader: DataLoader) -> records.JobRow:
    return submit_once(loader, _fit_job)


def _fit_job(loader: DataLoader, document: Any) -> records.NewJob:
    request = validate(JobRequest, document)
    design = loader.design(request)
    return new_job(request, design, design.table.all_notes(), loader.limits)
