"""Progress as server-sent events. Each event is the whole present state, so none needs replaying."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from ordfit.service.dependencies import Context, waiter
from ordfit.service.views.jobs import batch_json, job_json
from ordfit.store.postgres.database import Unavailable
from ordfit.store.queue import batches, jobs
from ordfit.store.queue.watcher import Watched

KEEPALIVE_SECONDS = 10.0  # so that proxies do not close a stream with no news
_RECONNECT_MILLISECONDS = 1000
_MEDIA_TYPE = "text/event-stream"
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_EVENT = {
    "type": "object",
    "required": ["event", "data"],
    "properties": {
        "event": {"type": "string", "enum": ["progress", "end", "deleted"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}

router = APIRouter(
    prefix="/v1",
    dependencies=[Depends(waiter)],
    default_response_class=StreamingResponse,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": _EVENT}}}},
)


@router.get("/jobs/{job_id}/events", tags=["jobs"])
async def follow_job(job_id: str, context: Context) -> StreamingResponse:
    """`progress` with the job now and at each change, then `end` with the finished job, or `deleted`."""
    job = await context.read(jobs.get, job_id, "job")
    return _stream(context.service.watcher.follow_job(context.owner, job.id, KEEPALIVE_SECONDS), job_json)


@router.get("/batches/{batch_id}/events", tags=["batches"])
async def follow_batch(batch_id: str, context: Context) -> StreamingResponse:
    """`progress` with the batch now and as its counts change, then `end`, or `deleted`."""
    batch = await context.read(batches.get, batch_id, "batch")
    return _stream(
        context.service.watcher.follow_batch(context.owner, batch.id, KEEPALIVE_SECONDS), batch_json
    )


def _stream(states: AsyncGenerator[Watched | None], render: Callable[[Watched], bytes]) -> StreamingResponse:
    return StreamingResponse(_events(states, render), 200, _HEADERS, _MEDIA_TYPE)


async def _events(
    states: AsyncGenerator[Watched | None], render: Callable[[Watched], bytes]
) -> AsyncIterator[bytes]:
    last = None
    with suppress(Unavailable):  # closing without an `end` event tells a client to reconnect
        async with aclosing(states):
            async for state in states:
                if state is None:
                    yield format_sse_event(event="deleted", data_str="{}")
                elif state == last:
                    yield KEEPALIVE_COMMENT
                else:
                    yield format_sse_event(
                        event="end" if state.finished else "progress",
                        data_str=render(state).decode(),
                        retry=None if last else _RECONNECT_MILLISECONDS,
                    )
                last = state
