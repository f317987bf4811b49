"""Checking a job without queueing it."""

from fastapi import APIRouter, Response

from ordfit.data.labels import Label
from ordfit.model.parameters import left_out_names, parameter_names
from ordfit.model.request import JobRequest
from ordfit.results.schema import FitWarning, Record
from ordfit.results.summaries.warnings import data_warnings
from ordfit.service.dependencies import Context, JsonBody
from ordfit.service.http.openapi import request_body
from ordfit.service.http.queries import only_query
from ordfit.service.http.responses import json_response
from ordfit.service.intake.costs import checked_fit_cost
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.routes import examples

router = APIRouter(prefix="/v1/validations", tags=["jobs"])


class Validation(Record):
    """The model that a job with this body would fit."""

    categories: list[Label]
    observations: int
    rows: int
    """The rows that stand for those observations."""
    dropped_rows: int
    groups: dict[str, int]
    """The number of levels of each grouping."""
    parameters: list[str]
    """The names of all but the single random effects."""
    left_out: list[str]
    """The coefficients that an interaction's empty cells would leave out."""
    priors: dict[str, str]
    """The prior that each parameter would get. Empty for maximum likelihood."""
    notes: list[str]
    """How the data was read."""
    warnings: list[FitWarning]
    """Those of the job's warnings that the data alone decides."""


@router.post(
    "",
    response_model=Validation,
    dependencies=only_query(),
    openapi_extra=request_body(JobRequest, examples.TRIAL),
)
async def validate_job(context: Context, body: JsonBody) -> Response:
    """Check a job's body exactly as `POST /v1/jobs` does, and show its parameters and priors."""
    return json_response(await context.with_data(_describe, body))


def _describe(loader: DataLoader) -> str:
    design = loader.design(loader.body.parse(JobRequest))
    checked_fit_cost(design, loader.limits)
    model = design.model
    priors = model.priors if model.method == "nuts" else {}
    return Validation(
        categories=list(model.categories),
        observations=design.observations,
        rows=len(design.table),
        dropped_rows=design.dropped,
        groups={group.name: len(group.levels) for group in model.groups},
        parameters=parameter_names(model),
        left_out=left_out_names(model),
        priors={name: str(prior) for name, prior in priors.items()},
        notes=design.table.all_notes(),
        warnings=data_warnings(design),
    ).model_dump_json()
