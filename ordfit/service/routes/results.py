"""What a finished job holds beside its result: covariance, random effects, LOO, draws and Stan program."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import Response

from ordfit.analysis.covariance import Covariance, covariance
from ordfit.errors import Fault, InvalidInput
from ordfit.inference.nuts.export import stan_export
from ordfit.limits import Limits
from ordfit.results.export.draws import MEDIA_TYPES, Draws, DrawsOptions, plan_download, write_draws
from ordfit.results.export.listings import (
    GroupEffects,
    RowsLoo,
    ValueThresholds,
    group_effects,
    rows_loo,
    value_thresholds,
)
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Record
from ordfit.service.dependencies import Context, FinishedFit
from ordfit.service.http.queries import StrictQuery
from ordfit.service.http.responses import file_response, json_response

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])

_LIGHT_VALUES = 200_000  # more than this many numbers are written in a helper process
_LIGHT_EFFECTS = 1000
_FILES: dict[str, Any] = {media_type: {} for format, media_type in MEDIA_TYPES.items() if format != "json"}


class OffsetPageQuery(StrictQuery):
    limit: int = Field(1000, ge=1, le=10_000, description="The most items in a page.")
    cursor: int = Field(0, ge=0, description="The `next` of the page before.")


class GroupsQuery(OffsetPageQuery):
    group: str | None = Field(None, description="Only this grouping, such as `judge`.")


class LooQuery(StrictQuery):
    limit: int | None = Field(None, ge=1, description="The most rows in a page. All unless set.")
    cursor: int = Field(0, ge=0, description="The `next` of the page before.")


class CovarianceQuery(StrictQuery):
    parameters: list[str] = Field(
        [], description="Names or classes (`b`), repeated or with commas between them. All unless set."
    )


class StanExport(Record):
    program: str
    """Save it as `model.stan`."""
    data: dict[str, Any]
    """Save it as `data.json`."""


@router.get("/covariance", response_model=Covariance)
async def read_covariance(
    fit: FinishedFit, query: Annotated[CovarianceQuery, Query()], context: Context
) -> Response:
    """The covariance of the estimates, or under `nuts` of the draws."""
    heavy = await context.in_thread(lambda: fit.layout.parameters**2 > _LIGHT_VALUES)
    selection = query.parameters, "/query/parameters"
    return await context.respond(covariance, fit, *selection, context.limits, heavy=heavy)


@router.get("/groups", response_model=GroupEffects)
async def list_group_effects(
    fit: FinishedFit, query: Annotated[GroupsQuery, Query()], context: Context
) -> Response:
    """Summaries of the single random effects: by term, then level, then coefficient."""
    page, heavy = (query.group, query.cursor, query.limit), query.limit > _LIGHT_EFFECTS
    return await context.respond(group_effects, fit, *page, "/query/group", heavy=heavy)


@router.get("/thresholds", response_model=ValueThresholds)
async def list_thresholds(
    fit: FinishedFit, query: Annotated[OffsetPageQuery, Query()], context: Context
) -> Response:
    """Every threshold of a continuous response, whose result lists only a few."""
    heavy = query.limit > _LIGHT_EFFECTS
    return await context.respond(value_thresholds, fit, query.cursor, query.limit, heavy=heavy)


@router.get("/loo", response_model=RowsLoo)
async def read_loo(fit: FinishedFit, query: Annotated[LooQuery, Query()], context: Context) -> Response:
    """Leave-one-out elpd and Pareto k for each input row, in order."""
    heavy = await context.in_thread(_is_large, fit)
    return await context.respond(rows_loo, fit, query.cursor, query.limit, heavy=heavy)


@router.get("/draws", response_model=Draws, responses={200: {"content": _FILES}})
async def read_draws(fit: FinishedFit, query: Annotated[DrawsOptions, Query()], context: Context) -> Response:
    """The posterior draws. `netcdf` is a file for ArviZ, which also holds the sampler's statistics, and
    each observation with its log-likelihood and replicates.
    """
    await context.in_thread(_require_nuts, fit, "draws")
    planned = await context.in_thread(plan_download, fit, query, context.limits)
    arguments = planned.selection, query.format, query.thin, planned.parts
    content = await context.run(write_draws, fit, *arguments, heavy=planned.values > _LIGHT_VALUES)
    if query.format == "json":
        return json_response(content)
    return file_response(content, MEDIA_TYPES[query.format], f"draws.{query.format.replace('netcdf', 'nc')}")


@router.get("/stan", response_model=StanExport)
async def read_stan(fit: FinishedFit, context: Context) -> Response:
    """A Stan program and its data, with which plain CmdStan samples the same posterior."""
    return await context.respond(_stan, fit, context.limits, heavy=await context.in_thread(_is_large, fit))


def _is_large(fit: StoredFit) -> bool:
    return fit.result.model.observations * fit.layout.parameters > _LIGHT_VALUES


def _stan(fit: StoredFit, limits: Limits) -> bytes:
    _require_nuts(fit, "Stan program")
    model = fit.model
    columns = sum(map(len, (model.b, model.b_cs, model.b_disc, *(group.columns for group in model.groups))))
    limits.check("export_values", len(fit.design.cells) * columns, "", "The design holds {} values")
    program, data = stan_export(fit.design)
    return msgspec.json.encode({"program": program, "data": msgspec.Raw(data)})


def _require_nuts(fit: StoredFit, thing: str) -> None:
    if fit.model.method != "nuts":
        detail = f"This job was fitted by maximum likelihood, so it has no {thing}. Use `method: nuts`."
        raise InvalidInput(Fault("", detail))
