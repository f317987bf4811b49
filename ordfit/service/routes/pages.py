"""The pages that people open in a browser: the list of jobs, the form, a job's progress and its report."""

import json
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from http import HTTPStatus
from typing import Annotated, Any, Literal, NoReturn, get_args
from urllib.parse import urlencode
from uuid import UUID

from fastapi import APIRouter, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field, model_validator
from starlette.responses import HTMLResponse, Response

from ordfit.errors import Fault, InvalidInput
from ordfit.model import request as requests
from ordfit.model.methods import MethodName
from ordfit.report import rendering as reports
from ordfit.report.page import ReportedJob, report
from ordfit.results.power import PowerResult
from ordfit.service.context import RequestContext
from ordfit.service.dependencies import Context, FinishedFit, state_of
from ordfit.service.execution.database import blocking_database
from ordfit.service.http.negotiation import list_header, prefers_html
from ordfit.service.http.problems import not_found, or_not_found, problem_of
from ordfit.service.routes.examples import TRIAL
from ordfit.service.views import job_rows
from ordfit.service.views.jobs import JobSummary
from ordfit.store.queue import batches, jobs
from ordfit.store.queue.job_overview import Filter, State
from ordfit.store.records import POWER, Kind
from ordfit.web import rendering
from ordfit.web.form_fields import model_fields, reading_fields
from ordfit.wording import quote

_PRIVATE = {"Cache-Control": "no-store", "Vary": "Accept"}
_PAGE_HEADERS = _PRIVATE | {"Content-Security-Policy": rendering.POLICY, "Referrer-Policy": "same-origin"}
_REPORT_HEADERS = _PRIVATE | {
    "Content-Security-Policy": f"{reports.POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class _PageRoute(APIRoute):
    """Shows a browser an error as a page, with the status and the headers that a program would get."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                if not _is_browser(request):
                    raise
                problem = problem_of(error)
            if problem.status == HTTPStatus.CONFLICT:  # the job has no report, or none yet
                context = RequestContext(state_of(request), request.state.owner, request.state.id)
                page = await _job_page(request, context, request.path_params["job_id"])
            else:
                page = _render(request, "problem.html", problem=problem, request_id=request.state.id)
            return _page(page, problem.status, problem.headers)

        return handle_or_explain


router = APIRouter(tags=["pages"], default_response_class=HTMLResponse, route_class=_PageRoute)


class ListQuery(BaseModel):
    search: requests.Tag | None = Field(None, description="Words of a name, formula, tag, error or id.")
    status: State | None = None
    kind: Kind | None = None
    method: MethodName | None = None
    tag: requests.Tag | None = None
    batch: UUID | None = Field(None, description="Show this batch and its jobs.")
    cursor: UUID | None = None

    @model_validator(mode="before")
    @classmethod
    def _skip_blanks(cls, query: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {name: value for name, value in query.items() if str(value).strip()}


class ReportQuery(requests.Request):
    format: Literal["html"] = Field("html", description="The only format. A browser prints it as a PDF.")
    download: bool = Field(False, strict=False, description="Have a browser save the report as a file.")


@router.get("/")
async def read_home(request: Request, context: Context, query: Annotated[ListQuery, Query()]) -> HTMLResponse:
    """The caller's jobs and batches, with their progress and links to their results."""
    wanted = Filter(**query.model_dump(exclude={"cursor"}))
    database = blocking_database(context.service.settings)
    listing = await context.in_thread(job_rows.listing, database, context.owner, wanted, query.cursor)
    if wanted.batch and not listing.batch:
        raise not_found("batch")

    def link(**changes: object) -> str:
        """To the first page of this list, or of one with other filters."""
        fields = vars(wanted) | changes
        return "./?" + urlencode({name: value for name, value in fields.items() if value is not None})

    page = _render(
        request,
        "jobs.html",
        **vars(listing),
        wanted=wanted,
        filtered=replace(wanted, batch=None) != Filter(),
        later_page=query.cursor is not None,
        link=link,
        filters={"status": get_args(State), "kind": get_args(Kind), "method": get_args(MethodName)},
        address=str(request.base_url),
        example=json.dumps(TRIAL),
    )
    return _page(page)


@router.get("/fit")
async def read_form(request: Request) -> HTMLResponse:
    """A form that uploads a file and fits a model to it, through the paths under /v1."""
    return _page(_render(request, "fit.html", fields=model_fields(), reading_fields=reading_fields()))


@router.get("/jobs/{job_id}")
async def read_job_page(request: Request, context: Context, job_id: str) -> HTMLResponse:
    """A job of any kind: its progress, why it waits or failed, and links to its results."""
    return _page(await _job_page(request, context, job_id))


@router.get("/scripts/{name}", include_in_schema=False)
async def read_script(name: str) -> Response:
    script = or_not_found(rendering.SCRIPTS.get(name), "script")
    return Response(script, 200, {"Cache-Control": "no-cache"}, "text/javascript")


@router.get("/v1/jobs/{job_id}/report")
async def read_report(
    request: Request, query: Annotated[ReportQuery, Query()], job_id: str, fit: FinishedFit, context: Context
) -> HTMLResponse:
    """One self-contained page: whether the fit can be trusted, what it found, and its tables and plots."""
    job = await context.read(jobs.get, job_id, "job")
    batch = await context.read(batches.get, str(job.batch), "batch") if job.batch else None
    split = (batch.split_by, job.split) if batch and batch.split_by and job.split is not None else None
    served = _is_browser(request) and not query.download
    reported = ReportedJob(str(job.id), job.name, job.finished_at, split, served=served)
    saved = {"Content-Disposition": f'attachment; filename="report-{job.id}.html"'} if query.download else {}
    page = await context.in_helper(report, fit, reported, context.limits)
    return HTMLResponse(page, headers=_REPORT_HEADERS | saved)


@router.get("/v1/jobs/{job_id}/report.{ending}", include_in_schema=False, response_model=None)
async def refuse_report_ending(ending: str) -> NoReturn:
    detail = f"The path takes no ending such as {quote(ending)}. Ask for /report, whose only format is html."
    raise InvalidInput(Fault("/path/ending", detail))


async def _job_page(request: Request, context: RequestContext, job_id: str) -> str:
    job = await context.read(jobs.get, job_id, "job")
    database = blocking_database(context.service.settings)
    details = await context.in_thread(job_rows.details, database, context.owner, [job])
    power = PowerResult.model_validate_json(job.result) if job.kind == POWER and job.result else None
    links = JobSummary.of(job).links
    return _render(request, "job.html", job=job, details=details, links=links, power=power)


def _is_browser(request: Request) -> bool:
    return prefers_html(list_header(request.headers, "accept"))


def _render(request: Request, template: str, **values: object) -> str:
    needs_key = "authorization" in request.headers
    return rendering.render(template, request.scope["path"], needs_key=needs_key, **values)


def _page(html: str, status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    return HTMLResponse(html, status, {**_PAGE_HEADERS, **(headers or {})})
