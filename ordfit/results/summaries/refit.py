"""The maximum of any model's likelihood and nothing more, for tests, cross-validation and simulations."""

from dataclasses import dataclass

from ordfit.arrays import Map
from ordfit.inference.ml.objective import Objective
from ordfit.inference.run import stopping_point
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.spec import Model
from ordfit.results.summaries.mixed_estimate import MixedEstimate, has_random_effects
from ordfit.results.summaries.ml_maximum import find_maxima


@dataclass(frozen=True)
class Refit:
    log_likelihood: float
    free_parameters: int
    parameters: Parameters  # one draw, with the random effects at their conditional modes
    objective: Objective  # of the fixed effects


def refit(
    model: Model,
    cells: Cells,
    parallel_map: Map = map,
    quadrature: int | None = None,
    start: Parameters | None = None,
) -> Refit:
    """With or without random effects. Raises FitError where there is no estimate.

    To compare with a fit, pass the `quadrature` of its result. `start` is an estimate of this same model.
    """
    if has_random_effects(model):
        points, check = quadrature or model.quadrature, stopping_point(parallel_map)
        mixed = MixedEstimate.of(model, cells, points, parallel_map, check, exact=False)
        return Refit(mixed.maximum.top.value, len(mixed.phi), mixed.parameters, mixed.problem.objective)
    top = find_maxima(model, cells, parallel_map, start, needs_slope=False)[0]
    objective = top.objective
    far = objective.parameters(top.result.theta + objective.shift)
    return Refit(top.result.value, objective.free_parameters, far, objective)
