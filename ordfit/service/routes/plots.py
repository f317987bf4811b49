"""Pictures of a finished job, and its table for a paper."""

from typing import Annotated, NoReturn

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import Response

from ordfit.analysis.scoring.held_out import ScoresRequest
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.plots.appearance import Appearance
from ordfit.plots.charts.calibration import calibration_figure
from ordfit.plots.charts.power import power_figure
from ordfit.plots.figure import MEDIA_TYPES, FigureFormat
from ordfit.plots.kinds import KindName, plot
from ordfit.plots.options import PlotOptions
from ordfit.report import rendering, table_formats
from ordfit.report.estimates_table import TableOptions
from ordfit.results.fit import StoredFit
from ordfit.results.power import PowerResult
from ordfit.service.dependencies import Context, FinishedFit, JsonBody
from ordfit.service.execution.fit_cache import finished
from ordfit.service.http.openapi import request_body
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.routes.scores import held_out_scores
from ordfit.store.queue import jobs
from ordfit.store.records import POWER
from ordfit.wording import listing, quote

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["plots"])

# An SVG opened by itself is a document of this origin, in which a script could run.
_HEADERS = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox"}
_CONTENT: dict[str, object] = {media_type: {} for media_type in MEDIA_TYPES.values()}
_TABLE_HEADERS = {"Content-Security-Policy": f"{rendering.POLICY}; frame-ancestors 'none'"}
_TABLE_CONTENT: dict[str, object] = {media_type: {} for media_type in table_formats.MEDIA_TYPES.values()}
_HELD_OUT = {"data": {"treatment": ["placebo", "drug"], "relief": ["none", "full"]}}


class FigureQuery(Appearance):
    format: FigureFormat = Field("svg", description="`json` is the Vega-Lite specification, with its data.")


class PlotQuery(FigureQuery, PlotOptions):
    """The options of a fit's plot."""


@router.get("/plots/{kind}.{ending}", include_in_schema=False, response_model=None)
async def refuse_plot_ending(ending: str) -> NoReturn:
    raise _no_ending(ending, [*MEDIA_TYPES])


@router.get("/plots/power", response_class=Response, responses={200: {"content": _CONTENT}})
async def read_power_plot(job_id: str, query: Annotated[FigureQuery, Query()], context: Context) -> Response:
    """A power job's curve."""
    job = finished(await context.read(jobs.get, job_id, "job"), POWER)
    assert job.result is not None
    return _picture(await context.in_helper(_render_power, job.result, query), query)


@router.post(
    "/plots/calibration",
    response_class=Response,
    responses={200: {"content": _CONTENT}},
    openapi_extra=request_body(ScoresRequest, _HELD_OUT),
)
async def create_calibration_plot(
    query: Annotated[FigureQuery, Query()], fit: FinishedFit, context: Context, body: JsonBody
) -> Response:
    """The fit's calibration on new rows whose responses are known. The body is that of `/scores`."""
    return _picture(await context.in_helper(_render_calibration, fit, context.loader(body), query), query)


@router.get("/plots/{kind}", response_class=Response, responses={200: {"content": _CONTENT}})
async def read_plot(
    kind: KindName, query: Annotated[PlotQuery, Query()], fit: FinishedFit, context: Context
) -> Response:
    """A picture, or its specification. Every option has a default, and one that does not apply is refused."""
    return _picture(await context.in_helper(_render, fit, kind, query, context.limits), query)


@router.get("/table.{ending}", include_in_schema=False, response_model=None)
async def refuse_table_ending(ending: str) -> NoReturn:
    raise _no_ending(ending, [*table_formats.MEDIA_TYPES])


@router.get("/table", response_class=Response, responses={200: {"content": _TABLE_CONTENT}})
async def read_table(query: Annotated[TableOptions, Query()], fit: FinishedFit, context: Context) -> Response:
    """The estimates for a paper: by term, with the columns' titles, odds ratios and notes."""
    content = await context.in_helper(table_formats.estimates_file, fit, query)
    return Response(content, 200, _TABLE_HEADERS, table_formats.MEDIA_TYPES[query.format])


def _no_ending(ending: str, formats: list[str]) -> InvalidInput:
    detail = f"The path takes no ending such as {quote(ending)}. Set `format`, from {listing(formats)}."
    return InvalidInput(Fault("/path/ending", detail))


def _picture(content: bytes, query: FigureQuery) -> Response:
    return Response(content, 200, _HEADERS, MEDIA_TYPES[query.format])


def _render_calibration(fit: StoredFit, loader: DataLoader, query: FigureQuery) -> bytes:
    figure = calibration_figure(fit, held_out_scores(fit, loader), query.layout)
    return figure.with_appearance(query).render(query.format)


def _render_power(result: bytes, query: FigureQuery) -> bytes:
    return power_figure(PowerResult.model_validate_json(result), query).render(query.format)


def _render(fit: StoredFit, kind: KindName, query: PlotQuery, limits: Limits) -> bytes:
    return plot(fit, kind, query, limits).render(query.format)
