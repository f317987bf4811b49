"""A fit's predictions for some rows at each of its draws, a few rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Generic

import numpy as np

from ordfit.analysis.predictions.curves import Curve, shared_curves
from ordfit.analysis.predictions.reduced_steps import ReducedSteps
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import CHUNK_VALUES, Answer, Ints, Map, chunks
from ordfit.likelihood.distances import eta
from ordfit.likelihood.probabilities import Predicted, Scale, on_scale, predict, unknown_terms
from ordfit.likelihood.threshold_sets import rows_by_submodel
from ordfit.likelihood.values import Predictors

_FEWEST_ON_A_CURVE = 256  # rows, below which fitting one saves nothing
_CURVE_VALUES = 2**20  # more than usual at once, since each draw has a matrix product of its own
_SHORTEST_PASS = 2**14  # rows × draws of one category, below which calling NumPy costs more than its work
_MOST_VALUES = 2**20  # at once, however many categories there are
_SMALLEST_IN_A_RATIO = 1e-3  # a curve's error is absolute, and dividing by less would magnify it too much

Summarise = Callable[[Ints, Predicted], Answer]
"""From the numbers of some rows and their predictions to a summary of them."""


def evaluate(uncertainty: Uncertainty, predictors: Predictors, scale: Scale) -> Predicted:
    """All of these rows at once."""
    parameters, predictors = uncertainty.at_rows(predictors)
    return predict(uncertainty.model.structure, parameters, predictors, scale, uncertainty.takes_differences)


@dataclass(frozen=True)
class RowSummaries(Generic[Answer]):
    """Summaries of all the rows, in no order. Only the predictions that are being summarised are held."""

    uncertainty: Uncertainty
    predictors: Predictors
    scale: Scale
    summarise: Summarise[Answer]

    def at_every_draw(self, parallel_map: Map) -> list[Answer]:
        uncertainty, predictors, scale = self.uncertainty, self.predictors, self.scale
        is_pending = np.ones(len(predictors), bool)

        def directly(rows: Ints) -> Answer:
            return self.summarise(rows, evaluate(uncertainty, predictors[rows], scale))

        def on_curve(curve: Curve, rows: Ints) -> list[Answer]:
            rows, predicted = _along_curve(uncertainty, predictors, scale, curve, rows)
            is_pending[rows] = False
            return [self.summarise(rows, predicted)] if len(rows) else []

        answers: list[Answer] = []
        categories = uncertainty.model.structure.categories
        values_each = categories * uncertainty.size
        # A curve's error is absolute, and the delta method needs every digit of a small probability.
        for rows in [] if uncertainty.takes_differences else _sharing_a_curve(predictors):
            parts = [rows[some] for some in chunks(len(rows), values_each, _CURVE_VALUES)]
            if curve := _curve(uncertainty, predictors, parts):
                answers += chain.from_iterable(parallel_map(partial(on_curve, curve), parts))
        rest = np.flatnonzero(is_pending)
        values = int(np.clip(categories * _SHORTEST_PASS, CHUNK_VALUES, _MOST_VALUES))
        answers += parallel_map(directly, [rest[some] for some in chunks(len(rest), values_each, values)])
        return answers

    def by_reduced_steps(self, parallel_map: Map) -> list[Answer]:
        """By the delta method, where each row has steps of its own."""
        uncertainty, predictors = self.uncertainty, self.predictors
        structure = uncertainty.model.structure

        def summary(steps: ReducedSteps, rows: Ints) -> Answer:
            with np.errstate(all="ignore"):
                reduced = steps.separate_rows(*uncertainty.at_rows(predictors[rows]))
            predicted = predict(structure, steps.parameters, reduced, self.scale, complement=True)
            return self.summarise(rows, predicted)

        answers: list[Answer] = []
        for one, own in rows_by_submodel(structure, predictors):
            steps, rows = ReducedSteps.of(uncertainty.without_effects(), one), np.arange(len(predictors))[own]
            parts = chunks(len(rows), max(structure.categories * len(steps.parameters), uncertainty.size))
            answers += parallel_map(partial(summary, steps), [rows[some] for some in parts])
        return answers


def _sharing_a_curve(predictors: Predictors) -> list[Ints]:
    averaged = np.flatnonzero(unknown_terms(predictors).any(axis=1))
    if len(averaged) < _FEWEST_ON_A_CURVE:
        return []
    sharing, _ = shared_curves(predictors[averaged], _FEWEST_ON_A_CURVE)
    return [averaged[rows] for rows in sharing]


def _curve(uncertainty: Uncertainty, predictors: Predictors, parts: Sequence[Ints]) -> Curve | None:
    etas = (eta(*uncertainty.at_rows(predictors[part])) for part in parts)
    ends = np.array([(values.min(), values.max()) for values in etas])
    parameters, first = uncertainty.at_rows(predictors[parts[0][:1]])
    rows = first[np.zeros(sum(map(len, parts)), np.int64)]  # the curve is the first row's
    with np.errstate(all="ignore"):
        return Curve.through(uncertainty.model.structure, parameters, rows, ends.min(), ends.max())


def _along_curve(
    uncertainty: Uncertainty, predictors: Predictors, scale: Scale, curve: Curve, rows: Ints
) -> tuple[Ints, Predicted]:
    """Those of the rows that the curve serves, which may be none."""
    parameters, some = uncertainty.at_rows(predictors[rows])
    probability = curve(eta(parameters, some))
    value, _ = on_scale(uncertainty.model.structure, parameters, some, probability, scale)
    kept: slice | Ints = slice(None)
    if scale == "conditional":
        kept = np.flatnonzero((probability[:-1] + probability[1:]).min(axis=(0, 2)) > _SMALLEST_IN_A_RATIO)
    crossed = np.broadcast_to(curve.crossed, probability.shape[1:])
    return rows[kept], Predicted(probability[:, kept], value[:, kept], None, crossed[kept])
