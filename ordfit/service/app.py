"""The application: its routes, middleware and error handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ordfit.service.dependencies import authenticate
from ordfit.service.http import openapi
from ordfit.service.http.metrics import RequestMetrics
from ordfit.service.http.middleware import RequestMiddleware
from ordfit.service.http.problems import Problem, problem_of
from ordfit.service.routes import (
    analysis,
    batches,
    datasets,
    events,
    jobs,
    operations,
    pages,
    plots,
    power,
    results,
    scores,
    simulations,
    validations,
)
from ordfit.service.state import open_state
from ordfit.settings import Settings
from ordfit.webhooks.sender import sending

_DESCRIPTION = """
[Your jobs](./) · [Fit a model in the browser](./fit)

Send a formula and data to `POST /v1/jobs`, and read the fit from the job. With the header `Prefer: wait=30`
one call does both. Every error is `application/problem+json`. Every call needs a key, except under
`ordfit serve` on your own machine, until one is made.
"""
# In the order of the OpenAPI document.
_ROUTES = (
    jobs,
    results,
    analysis,
    scores,
    simulations,
    power,
    validations,
    datasets,
    batches,
    events,
    plots,
    pages,
    operations,
)


def create_app(settings: Settings, keyless: bool = False) -> FastAPI:
    """With `keyless`, a service on loopback needs no key until one is made."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with (
            open_state(settings, preload=__name__, keyless=keyless) as app.state.service,
            sending(settings.database),
        ):
            yield

    app = FastAPIOffline(  # /docs is served from here: no other party's script runs with this origin's access
        title="ordfit",
        summary="Ordinal regression as a service",
        description=_DESCRIPTION,
        version=version("ordfit"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # its records would quote requests
        generate_unique_id_function=lambda route: route.name,
        # FastAPI has default handlers for these. Every other error reaches RequestMiddleware.
        exception_handlers={
            405: _wrong_method,
            HTTPException: _problem_response,
            RequestValidationError: _problem_response,
        },
    )
    app.state.request_metrics = RequestMetrics()
    app.add_middleware(RequestMiddleware, settings=settings, request_metrics=app.state.request_metrics)
    for module in _ROUTES:
        app.include_router(module.router, dependencies=[Depends(authenticate)])
    app.include_router(operations.probes)  # the only routes that need no key
    openapi.complete(app.openapi())
    app.state.request_metrics.start_at_zero(app.openapi())
    return app


async def _problem_response(request: Request, error: Exception) -> Response:
    return problem_of(error).response()


async def _wrong_method(request: Request, error: Exception) -> Response:
    """Starlette would name only the methods of the path's first route."""
    probe = {"type": "http", "path": request.scope["path"], "headers": []}
    allowed = ", ".join(
        method
        for method in ("GET", "POST", "DELETE")
        if any(route.matches({**probe, "method": method})[0] == Match.FULL for route in request.app.routes)
    )
    return Problem(405, "method_not_allowed", f"This path takes {allowed}.", {"Allow": allowed}).response()
