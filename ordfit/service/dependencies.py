"""FastAPI dependencies: what a route can ask for by annotating a parameter."""

import re
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from ordfit.service.context import RequestContext
from ordfit.service.execution.fit_cache import JobFit
from ordfit.service.http.bodies import Body, media_type, require_json
from ordfit.service.http.negotiation import list_header
from ordfit.service.state import ServiceState
from ordfit.store.queue import jobs

MAX_WAIT_SECONDS = 60.0
_WAIT = re.compile(r'(?:^|[,;\s])wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)


def state_of(request: Request) -> ServiceState:
    return request.app.state.service


class _Authentication(HTTPBearer):
    """A security scheme, so that the OpenAPI document marks exactly the operations that use it."""

    async def __call__(self, request: Request) -> str:  # type: ignore[override]
        request.state.owner = await state_of(request).authenticator.owner_of(request)
        return request.state.owner


authenticate = _Authentication()


# Each is a coroutine, since FastAPI would run a plain function in a thread. Those that need the owner take it
# from the request, where `authenticate` left it: FastAPI's cost grows with every edge between dependencies.


async def _context(request: Request) -> RequestContext:
    return RequestContext(state_of(request), request.state.owner, request.state.id)


async def _json_body(request: Request) -> AsyncIterator[Body]:
    require_json(request)
    async with state_of(request).spool.raw(request, request.state.owner) as body:
        yield body


async def _upload(request: Request) -> AsyncIterator[Body]:
    spool = state_of(request).spool
    receive = spool.form if media_type(request) == "multipart/form-data" else spool.raw
    async with receive(request, request.state.owner) as body:
        yield body


async def _wait(
    request: Request,
    _documented: Annotated[  # FastAPI would give only its first line
        str | None,
        Header(alias="Prefer", description="`wait=30` holds the answer until the end, for up to 60 seconds."),
    ] = None,
) -> AsyncIterator[float]:
    found = _WAIT.search(list_header(request.headers, "prefer"))
    seconds = min(float(found[1]), MAX_WAIT_SECONDS) if found else 0.0
    with state_of(request).waiters.hold(request.state.owner) if seconds else nullcontext():
        yield seconds


async def waiter(request: Request) -> AsyncIterator[None]:
    """Counts a stream against its owner until it closes, since each holds a file descriptor."""
    with state_of(request).waiters.hold(request.state.owner):
        yield


async def _finished_fit(request: Request, job_id: str) -> AsyncIterator[JobFit]:
    context = await _context(request)
    try:
        yield context.service.fits.of(await context.read(jobs.get, job_id, "job"))
    finally:
        context.service.fits.trim()


Context = Annotated[RequestContext, Depends(_context)]
JsonBody = Annotated[Body, Depends(_json_body, scope="function")]
Upload = Annotated[Body, Depends(_upload, scope="function")]
"""A raw body of any type, or the file in a form."""
Wait = Annotated[float, Depends(_wait, scope="function")]
"""The seconds that the caller is willing to wait."""
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="With the same key, the same body returns what it first made and another body gets 422.",
    ),
]
FinishedFit = Annotated[JobFit, Depends(_finished_fit, scope="function")]
"""The fit of the job that the path names. It reads as it is used, so use it only away from the event loop."""
