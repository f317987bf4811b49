"""How many observations a study needs."""

from typing import Any

from fastapi import APIRouter, Request, Response

from ordfit.analysis.power.job_input import encode_study
from ordfit.analysis.power.planning import study_from_fit, study_from_values
from ordfit.analysis.power.request import PowerFromFit, PowerFromValues, PowerRequest
from ordfit.model.design.stacking import stack_items
from ordfit.service.context import parse_id
from ordfit.service.dependencies import Context, IdempotencyKey, JsonBody, Wait
from ordfit.service.execution.fit_cache import JobFit, finished
from ordfit.service.http.json_parsing import validate
from ordfit.service.http.openapi import request_body
from ordfit.service.http.problems import or_not_found
from ordfit.service.intake.costs import checked_power_cost, scheduled
from ordfit.service.intake.data_loader import DataLoader
from ordfit.service.routes.queueing import QUEUES_A_JOB, accepted_job, submit_once
from ordfit.store.queue import jobs
from ordfit.store.records import FIT, POWER, NewJob

router = APIRouter(prefix="/v1/power", tags=["analysis"])

_EXAMPLE = {
    "formula": "relief ~ treatment",
    "levels": {"relief": ["none", "some", "full"], "treatment": ["placebo", "drug"]},
    "data": {"treatment": ["placebo", "drug"]},
    "parameters": {"threshold[1]": 0, "threshold[2]": 1.1, "b[treatment=drug]": 0.7},
    "hypothesis": "b[treatment=drug] = 0",
    "sizes": [150, 300],
    "replicates": 50,
    "seed": 1,
}


@router.post("", **QUEUES_A_JOB, openapi_extra=request_body(PowerRequest, _EXAMPLE))
async def create_power(
    request: Request, context: Context, body: JsonBody, wait: Wait, key: IdempotencyKey = None
) -> Response:
    """Queue a job that draws studies of each size from a model, fits them, and tests a hypothesis in each."""
    # In a helper process whatever the body's size, since checking it draws a study of the largest size.
    job = await context.in_helper(submit_once, context.loader(body, key), _power_job, "power")
    return await accepted_job(request, context, job, wait)


def _power_job(loader: DataLoader, document: Any) -> NewJob:
    request: PowerFromFit | PowerFromValues
    if isinstance(document, dict) and "job" in document:
        request = validate(PowerFromFit, document)
        job = loader.database.read(jobs.get, loader.owner, parse_id(request.job, "job"))
        fit = JobFit(loader.settings, finished(or_not_found(job, "job"), FIT, "/job").id)
        study = study_from_fit(request, fit, loader.limits)
    else:
        request = validate(PowerFromValues, document)
        study = study_from_values(*stack_items(request, loader.table(request), loader.limits), loader.limits)
    model, tags = study.model, tuple(request.tags)
    cost = checked_power_cost(study, loader.limits)
    new = NewJob(
        encode_study(study),
        model.method,
        model.formula,
        request.name,
        tags,
        kind=POWER,
        notes=study.plan.notes,
    )
    return scheduled(new, cost, loader.limits)
