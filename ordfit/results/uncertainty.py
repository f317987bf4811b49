"""The parameter values at which a fit is evaluated, and how the answers at them become intervals.

A NUTS fit is evaluated at its draws. An ML fit is evaluated at its estimate and at small steps around it,
which give the delta method's derivatives. All that lies between is the same code.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordfit.model.names import flatten, unflatten
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.stats import intervals
from ordfit.stats.arrays import Floats, Ints, Parameters, Predictors
from ordfit.stats.draws import spaced, take_draws
from ordfit.stats.intervals import Estimates
from ordfit.stats.predictions import chunks

MOST_DRAWS = 20_000
FEWEST_DRAWS = 200
_AFFORDABLE = 200_000_000  # probabilities, which take a second or two


def affordable_draws(work_per_draw: int) -> int:
    return min(max(_AFFORDABLE // max(work_per_draw, 1), FEWEST_DRAWS), MOST_DRAWS)


@dataclass(frozen=True)
class PosteriorDraws:
    fit: StoredFit
    chosen: slice | Ints
    points: int

    needs_complement = False

    @classmethod
    def of(cls, fit: StoredFit, draws: int) -> Self:
        total = fit.layout.chains * fit.layout.draws
        return cls(fit, spaced(total, draws), min(total, draws))

    @property
    def draws(self) -> int:
        return self.points

    def at_rows(self, predictors: Predictors) -> tuple[Parameters, Predictors]:
        """With only the group effects that these rows need."""
        parameters, predictors = self.fit.at_rows(predictors)
        return take_draws(parameters, self.chosen), predictors

    def parameters(self) -> Parameters:
        """With every level's effects, which are thinned as they are read."""
        fit, effects = self.fit, []
        for term, group in enumerate(fit.model.groups):
            levels = np.arange(len(group.levels))
            values_each = len(group.columns) * fit.layout.chains * fit.layout.draws
            blocks = (fit.effects(term, levels[some]) for some in chunks(len(levels), values_each, 2**22))
            effects.append(np.concatenate([np.ascontiguousarray(b[..., self.chosen]) for b in blocks]))
        return unflatten(fit.model, fit.draws[self.chosen], effects)

    def prepare(self, predictors: Predictors) -> Predictors:
        return predictors

    def estimates(self, values: Floats, _complements: Floats | None = None) -> Estimates:
        return intervals.from_draws(values, self.fit.model.interval)

    def mean(self, values: Floats) -> Floats:
        return values.mean(axis=-1)


@dataclass(frozen=True)
class DeltaPoints:
    model: Model
    values: Parameters
    origin: Predictors | None  # one row, from which the predictors are measured

    needs_complement = True
    draws = None

    @classmethod
    def of(cls, fit: StoredFit, centred: bool) -> Self:
        """Centring leaves the probabilities as they are, but not η.

        Without it, the small steps would be rounded away against the thresholds that go with x = 10⁹.
        """
        model, root = fit.model, fit.covariance_root
        assert root is not None
        estimate, directions, origin = fit.draws, root.T, None
        if centred:
            x, cs = (np.array([column.mean for column in columns]) for columns in (model.b, model.b_cs))
            estimate, directions = (_at_origin(model, matrix, x, cs) for matrix in (estimate, directions))
            thresholds = estimate[0, : model.structure.categories - 1]
            offset = thresholds.mean(keepdims=True)
            thresholds -= offset
            origin = Predictors(x[None], cs[None], np.zeros((1, len(model.b_disc))), offset)
        return cls(model, unflatten(model, intervals.delta_points(estimate[0], directions.T)), origin)

    @property
    def points(self) -> int:
        return len(self.values)

    def at_rows(self, predictors: Predictors) -> tuple[Parameters, Predictors]:
        return self.values, self.prepare(predictors)

    def parameters(self) -> Parameters:
        return self.values

    def prepare(self, predictors: Predictors) -> Predictors:
        if (origin := self.origin) is None:
            return predictors
        x, cs, offset = predictors.x - origin.x, predictors.cs - origin.cs, predictors.offset - origin.offset
        return replace(predictors, x=x, cs=cs, offset=offset)

    def estimates(self, values: Floats, complements: Floats | None = None) -> Estimates:
        if complements is None:
            return intervals.by_delta(values, self.model.interval)
        return intervals.probability_by_delta(values, complements, self.model.interval)

    def mean(self, values: Floats) -> Floats:
        return values[..., 0]


Uncertainty = PosteriorDraws | DeltaPoints


def uncertainty(fit: StoredFit, draws: int | None, latent: bool = False) -> Uncertainty:
    if fit.model.method == "ml":
        return DeltaPoints.of(fit, centred=not latent)
    return PosteriorDraws.of(fit, draws or MOST_DRAWS)


def _at_origin(model: Model, matrix: Floats, x: Floats, cs: Floats) -> Floats:
    parameters = unflatten(model, matrix)
    thresholds = parameters.thresholds - (parameters.b @ x)[:, None] - cs @ parameters.b_cs
    return flatten(model, replace(parameters, thresholds=thresholds))
