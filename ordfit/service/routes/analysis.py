"""What follows a fit, from its stored results: predictions, effects, hypotheses, checks and comparisons."""

from math import prod
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from ordfit.analysis.checks.predictive import Check, CheckOptions, check
from ordfit.analysis.comparison.ranking import Candidate, Comparison, ComparisonRequest
from ordfit.analysis.effects.marginal import Effects, effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.hypotheses.answers import Hypotheses, HypothesesRequest, hypotheses
from ordfit.analysis.predictions.new_rows import (
    DEFAULTS,
    PredictionOptions,
    PredictionRequest,
    Predictions,
    predict,
)
from ordfit.analysis.predictions.scales import Probs, Scale, check_probs
from ordfit.analysis.scoring.ranking import compare_on
from ordfit.data.table import Table
from ordfit.likelihood.probabilities import Groups
from ordfit.limits import Limits
from ordfit.results.fit import StoredFit
from ordfit.service.dependencies import Context, FinishedFit, JsonBody
from ordfit.service.execution.executors import parallel_map
from ordfit.service.http.openapi import request_body
from ordfit.service.http.queries import only_query
from ordfit.service.intake.data_loader import DataLoader
from ordfit.store.queue import jobs

router = APIRouter(prefix="/v1", tags=["analysis"])

# Larger work goes to a helper process, so that it never holds up the threads that answer small requests.
_LIGHT_BYTES = 8_000
_LIGHT_POINTS = 500
_LIGHT_ANSWER_BYTES = 200_000
_LIGHT_OBSERVATIONS = 5_000

_EXAMPLE_IDS = ["00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"]


@router.get(
    "/jobs/{job_id}/predictions",
    response_model=Predictions,
    dependencies=only_query("scale", "groups", "probs"),
)
async def read_predictions(
    fit: FinishedFit,
    context: Context,
    scale: Scale = "probability",
    groups: Groups = "conditional",
    probs: Annotated[Probs | None, Query(description="Of `quantile`. Repeat for more.")] = None,
) -> Response:
    """The answers to the job's `predict`, on any scale. A job without `predict` has no items."""
    check_probs(scale, probs, "/query/probs")
    options = PredictionOptions(scale=scale, groups=groups, probs=probs)
    heavy = options != DEFAULTS and await context.in_thread(_has_many_predictions, fit)
    return await context.respond(_stored_predictions, fit, options, context.limits, heavy=heavy)


@router.post(
    "/jobs/{job_id}/predictions",
    response_model=Predictions,
    dependencies=only_query("scale", "groups", "probs"),
    openapi_extra=request_body(
        PredictionRequest,
        {"data": [{"treatment": "drug"}]},
        {"data": {"treatment": ["placebo", "drug"]}, "scale": "cumulative"},
    ),
)
async def create_predictions(
    fit: FinishedFit,
    context: Context,
    body: JsonBody,
    scale: Annotated[Scale, Query(description="Where the body gives none.")] = "probability",
    groups: Annotated[Groups, Query(description="Where the body gives none.")] = "conditional",
    probs: Annotated[Probs | None, Query(description="Where the body gives none.")] = None,
) -> Response:
    """Predict new rows, with no refit."""
    options = PredictionOptions(scale=scale, groups=groups, probs=probs)
    heavy = body.size > _LIGHT_BYTES or body.parse(PredictionRequest).dataset is not None
    return await context.respond(_predict, fit, context.loader(body), options, heavy=heavy)


@router.post(
    "/jobs/{job_id}/effects",
    response_model=Effects,
    dependencies=only_query(),
    openapi_extra=request_body(
        EffectsRequest,
        {"along": {"treatment": None}},
        {"contrast": {"treatment": ["placebo", "drug"]}, "average": True},
    ),
)
async def create_effects(fit: FinishedFit, context: Context, body: JsonBody) -> Response:
    """Predictions along one or two predictors, averages over the fitted rows, and contrasts."""
    request = await context.run(body.parse, EffectsRequest, heavy=body.large)
    many = body.size > _LIGHT_BYTES or (request.points or 0) ** len(request.along) > _LIGHT_POINTS
    heavy = many or await context.in_thread(_has_many_effects, fit, request)
    return await context.respond(effects, fit, request, body.limits, parallel_map, heavy=heavy)


@router.post(
    "/jobs/{job_id}/hypotheses",
    response_model=Hypotheses,
    dependencies=only_query(),
    openapi_extra=request_body(HypothesesRequest, {"hypotheses": ["exp(b[treatment=drug]) > 1.2"]}),
)
async def create_hypotheses(fit: FinishedFit, context: Context, body: JsonBody) -> Response:
    """Estimate and test claims about the parameters, one by one or jointly."""
    request = await context.run(body.parse, HypothesesRequest, heavy=body.large)
    heavy = body.size > _LIGHT_BYTES or await context.in_thread(_is_large, fit)
    return await context.respond(hypotheses, fit, request, body.limits, heavy=heavy)


@router.get("/jobs/{job_id}/check", response_model=Check)
async def read_check(
    fit: FinishedFit, context: Context, options: Annotated[CheckOptions, Query()]
) -> Response:
    """The category shares of data replicated from the fit, against the observed ones."""
    heavy = await context.in_thread(_is_large, fit)
    return await context.respond(check, fit, options, context.limits, heavy=heavy)


@router.post(
    "/comparisons",
    response_model=Comparison,
    dependencies=only_query(),
    openapi_extra=request_body(ComparisonRequest, {"jobs": _EXAMPLE_IDS}),
)
async def create_comparison(context: Context, body: JsonBody) -> Response:
    """Rank fits to the same observations: by cross-validation, by elpd under `nuts`, or by AIC under `ml`."""
    request = await context.run(body.parse, ComparisonRequest, heavy=body.large)
    candidates = []
    for index, job_id in enumerate(request.jobs):
        job = await context.read(jobs.get, job_id, "job")
        candidates.append(Candidate(str(job.id), job.name, context.service.fits.of(job, f"/jobs/{index}")))
    try:
        heavy = await context.in_thread(_is_large, *(one.fit for one in candidates))
        return await context.respond(compare_on, candidates, request.criterion, heavy=heavy)
    finally:
        context.service.fits.trim()


def _is_large(*fits: StoredFit) -> bool:
    return any(fit.result.model.observations > _LIGHT_OBSERVATIONS for fit in fits)


def _has_many_effects(fit: StoredFit, request: EffectsRequest) -> bool:
    """Beyond what the body shows: a factor's levels, the pairs of them, and the rows of an average."""
    levels = {variable.name: len(variable.levels) or 1 for variable in fit.model.variables}
    compared = [levels.get(name, 1) for name, own in request.contrast.items() if isinstance(own, str)]
    factors = [len(variable.levels) for variable in fit.model.variables if variable.kind == "category"]
    rows = prod(factors) if request.average == "balanced" else 1
    return (
        prod(compared) ** 2 > _LIGHT_POINTS
        or rows > _LIGHT_OBSERVATIONS
        or (request.average is True and _is_large(fit))
    )


def _has_many_predictions(fit: StoredFit) -> bool:
    return _is_large(fit) or len(fit.predictions or b"") > _LIGHT_ANSWER_BYTES


def _stored_predictions(fit: StoredFit, options: PredictionOptions, limits: Limits) -> Predictions | bytes:
    if fit.predictions is None:
        return predict(fit, Table.of({}), options)
    if options == DEFAULTS or fit.design.predict is None:
        return fit.predictions
    return predict(fit, fit.design.predict, options, "/query/groups", limits, parallel_map=parallel_map)


def _predict(fit: StoredFit, loader: DataLoader, defaults: PredictionOptions) -> Predictions:
    request, limits = loader.body.parse(PredictionRequest), loader.limits
    options = defaults.model_copy(update=request.model_dump(exclude_unset=True, exclude={"data", "dataset"}))
    if request.dataset is None:
        pointer, table = "/data", Table.from_json(request.data, "/data", limits, "prediction_rows")
    else:
        pointer, table = "/dataset", loader.table(request)
        limits.check("prediction_rows", len(table), pointer, "There are {} rows")
    return predict(fit, table, options, pointer, limits, parallel_map=parallel_map)
