"""Health, readiness and metrics, for operators."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

from ordfit.results.schema import Record
from ordfit.service.dependencies import state_of
from ordfit.service.http.metrics import MEDIA_TYPE, exposition
from ordfit.service.http.problems import RETRY_SOON, Problem
from ordfit.service.state import ServiceState
from ordfit.store import schema
from ordfit.store.postgres.database import Unavailable
from ordfit.store.queue import metrics, workers

probes = APIRouter(tags=["operations"])
"""These reveal nothing about anyone's jobs, and need no key."""
router = APIRouter(tags=["operations"])

_READINESS_TIMEOUT_SECONDS = 3


class Health(Record):
    status: Literal["ok"] = "ok"


class Readiness(Record):
    status: Literal["ready", "degraded"]
    """Degraded: jobs are accepted, but wait for a worker, or start a little late because Redis is down."""
    redis: bool
    """Whether Redis answers."""
    workers: int
    """How many are alive."""


@probes.get("/healthz")
async def read_health() -> Health:
    """Answers for as long as the process does."""
    return Health()


@probes.get("/readyz")
async def read_readiness(request: Request) -> Readiness:
    """503, with the cause, unless Postgres has this version's schema and would take a job."""
    service = state_of(request)
    # Not `asyncio.timeout`, which would wait while psycopg tries to cancel the query on a silent server.
    check = asyncio.create_task(_count_workers_if_ready(service))
    await asyncio.wait([check], timeout=_READINESS_TIMEOUT_SECONDS)
    if check.cancel():
        raise Unavailable("Postgres does not answer.")
    alive = check.result()
    redis = await asyncio.to_thread(service.waker.reachable)
    return Readiness(status="ready" if redis and alive else "degraded", redis=redis, workers=alive)


async def _count_workers_if_ready(service: ServiceState) -> int:
    if not await service.database.read(schema.is_current):
        detail = "The database's schema is not the one that this version needs. Run `ordfit migrate`."
        raise Problem(503, "schema_mismatch", detail, RETRY_SOON)
    await service.submission_trial.check()
    return (await service.database.read(workers.capacity)).workers


@router.get("/metrics", response_class=PlainTextResponse)
async def read_metrics(request: Request) -> PlainTextResponse:
    """In Prometheus's text format. The figures are totals over all owners."""
    queue = await state_of(request).database.read(metrics.read)
    return PlainTextResponse(exposition(request.app.state.request_metrics, queue), media_type=MEDIA_TYPE)
