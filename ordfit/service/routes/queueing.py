"""What the routes that queue a job have in common, whatever its kind."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import Request, Response

from ordfit.service.context import RequestContext
from ordfit.service.http.problems import or_not_found
from ordfit.service.http.queries import only_query
from ordfit.service.http.responses import accepted_response
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.views.jobs import Job, job_json, job_path
from ordfit.store.postgres.database import Unavailable
from ordfit.store.queue import jobs
from ordfit.store.records import JobRow, NewJob

QUEUES_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "dependencies": only_query(),
    "response_model": Job,
    "response_description": "The job, which has not ended yet.",
    "responses": {200: {"model": Job, "description": "The job, which has ended."}},
}


def submit_once(loader: DataLoader, build: Callable[[DataLoader, Any], NewJob], path: str = "") -> JobRow:
    """Queue the job that `build` makes of the body, or find the one that its idempotency key made.

    Jobs of all kinds share their keys, so the same body at another `path` is another request.
    """
    document = loader.body.json()
    idempotency = loader.idempotency([path, document] if path else document)
    if idempotency and (earlier := loader.database.read(jobs.replay, loader.owner, idempotency)):
        return earlier
    job = build(loader, document)
    return loader.database.write(jobs.submit, loader.owner, job, loader.limits.queued_jobs, idempotency)


async def accepted_job(request: Request, context: RequestContext, job: JobRow, wait: float) -> Response:
    """Wake a worker, and answer when the job ends or `wait` seconds have passed."""
    request.state.job = job.id
    if not job.finished:
        context.service.waker.wake()
    if wait and not job.finished:
        with suppress(Unavailable):  # the job is accepted, and the caller must learn its id
            job = or_not_found(await context.service.watcher.wait_for_job(context.owner, job.id, wait), "job")
    return accepted_response(job_json(job), job.finished, job_path(job.id))
