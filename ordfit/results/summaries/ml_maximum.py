"""A model's maximum likelihood: at a finite estimate, or under separation in the limiting model."""

from dataclasses import replace

import numpy as np

from ordfit.arrays import Map
from ordfit.inference.ml.maximum import Maximum, maximise_likelihood
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.recession import recession_of
from ordfit.inference.ml.separation import diagnose, far_curves, response_in_disguise
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.spec import Model
from ordfit.results.summaries.ml_failures import NoMaximum, explain, terms_of
from ordfit.wording import quote

_LARGEST_LOG_FACTOR = 250.0  # past a factor of e²⁵⁰, a variance in the user's units overflows


def find_maxima(
    model: Model, cells: Cells, parallel_map: Map, start: Parameters | None = None, needs_slope: bool = True
) -> list[Maximum]:
    """Highest first; under separation, those of the limiting model. Raises NoMaximum.

    Without `needs_slope`, a limit will do in which no slope is finite.
    """
    if found := response_in_disguise(cells, terms_of(model)):
        raise explain(model, found)
    objective = Objective.of(model.structure, cells, parallel_map)
    maxima = maximise_likelihood(objective, start)
    if not maxima[0].result.converged:
        recession = recession_of(objective)
        is_far = [any(one.has_far_values for one in column.components) for column in model.b + model.b_cs]
        if found := far_curves(terms_of(model), is_far, recession):
            raise explain(model, found)
        if recession is not None and (recession.has_finite_slope or not needs_slope):
            limiting = maximise_likelihood(replace(objective, recession=recession))
            if limiting[0].result.converged:
                maxima = limiting
    require_estimate(model, maxima[0])
    return maxima


def require_estimate(model: Model, top: Maximum) -> None:
    if found := diagnose(top, terms_of(model)):
        raise explain(model, found)
    log_factors = (top.objective.disc_centring * top.result.theta)[top.objective.layout.b_disc]
    if abs(log_factors.sum()) > _LARGEST_LOG_FACTOR:
        farthest = model.b_disc[int(np.abs(log_factors).argmax())]
        raise NoMaximum(
            "disc_origin",
            f"Thresholds and slopes are stated where the `disc` column {quote(farthest.name)} is 0. That is "
            "so far from its values that they are too large or too small to write down.",
            "Centre the column, as scale() does: the fitted probabilities stay the same.",
        )
