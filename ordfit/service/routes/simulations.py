"""Drawing responses from a model, with no fit."""

from fastapi import APIRouter
from starlette.responses import Response

from ordfit.analysis.simulation import Simulation, SimulationRequest, simulate
from ordfit.model.design.stacking import stack_items
from ordfit.service.dependencies import Context, JsonBody
from ordfit.service.http.openapi import request_body
from ordfit.service.http.queries import only_query
from ordfit.service.http.responses import json_response
from ordfit.service.intake.data_loader import DataLoader

router = APIRouter(prefix="/v1/simulations", tags=["analysis"])

_EXAMPLE = {
    "formula": "y ~ x",
    "levels": {"y": [1, 2, 3]},
    "data": {"x": [0, 0, 1, 1]},
    "parameters": {"threshold[1]": 0, "threshold[2]": 1, "b[x]": 1.5},
    "seed": 1,
}


@router.post(
    "",
    response_model=Simulation,
    dependencies=only_query(),
    openapi_extra=request_body(SimulationRequest, _EXAMPLE),
)
async def create_simulation(context: Context, body: JsonBody) -> Response:
    """Draw responses at given parameter values. The answer's `data` is ready to be fitted."""
    return json_response(await context.with_data(_simulate, body))


def _simulate(loader: DataLoader) -> str:
    request = loader.body.parse(SimulationRequest)
    request, table = stack_items(request, loader.table(request), loader.limits)
    return simulate(request, table, loader.limits).model_dump_json()
