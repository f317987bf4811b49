"""The maximum of any model's likelihood and nothing more, for tests, cross-validation and simulations."""

from dataclasses import dataclass

from ordfit.arrays import Map
from ordfit.inference.ml.maximum import maximise_likelihood
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.separation import diagnose
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.spec import Model
from ordfit.results.summaries.ml_failures import explain, terms_of


@dataclass(frozen=True)
class Refit:
    log_likelihood: float
    free_parameters: int
    parameters: Parameters  # one draw, with the random effects at their conditional modes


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
    top = maximise_likelihood(Objective.of(model.structure, cells, parallel_map), start)[0]
    if found := diagnose(top, terms_of(model)):
        raise explain(model, found)
    return Refit(top.result.value, len(top.result.theta), top.objective.parameters(top.result.theta))
