"""The contrast that carries a predictor's effect, at several values of any that it interacts with."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ordfit.analysis.effects.contrasts import Point
from ordfit.analysis.effects.reference_grid import (
    commonest_cell,
    determined,
    first_values,
    percentiles,
    table_of,
    varying_set,
)
from ordfit.analysis.predictions.at_limits import is_separated
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.segments import observed_counts, segments
from ordfit.analysis.uncertainty import affordable_draws, uncertainty_of
from ordfit.analysis.wald import moderators
from ordfit.data.column import Mask
from ordfit.data.labels import Label
from ordfit.errors import InvalidInput
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.probabilities import QUADRATURE_COST
from ordfit.model.design.encoding import encode
from ordfit.results.fit import StoredFit

_GRID = (0.05, 0.15, 0.25, 0.375, 0.5, 0.625, 0.75, 0.85, 0.95)  # of a number: its extremes may be outliers
_MODERATOR_GRID = (0.1, 0.9)
_MOST_LEVELS = 12
_MOST_MODERATORS = 2
_MOST_SETTINGS = 4  # of the moderators that are reported
_MOST_THRESHOLDS = 24  # that are searched
_BEYOND_DOUBT = 5  # standard errors; between two such contrasts, size alone decides
_TIED = 1e-6  # changes so alike go to the lower threshold, whatever rounding makes of them
_SEARCHES = 16  # that share a report's budget of work


@dataclass(frozen=True)
class Shift:
    """The change in the probability of lying above a category, between two values of the predictor."""

    start: Label
    end: Label
    setting: Point  # of the moderators
    estimate: float
    se: float
    lower: float
    upper: float

    @property
    def is_clear(self) -> bool:
        return self.lower > 0 or self.upper < 0


@dataclass(frozen=True)
class KeyContrast:
    predictor: str
    category: int  # the shifts are in P(Y > category)
    legs: list[Shift]  # in the predictor's order; several where the curve of a number turns
    elsewhere: list[Shift]  # the largest leg, at other settings of the moderators
    among: int  # the predictor's values that were compared
    held: Point  # the factors that an empty cell, or a lone category, keeps from their first level


def key_contrast(fit: StoredFit, name: str) -> KeyContrast | None:
    """With the others at their mean or first level. None where no two values can be compared."""
    found = _key_contrast(fit, name, {})
    if found or not (fit.model.left_out or fit.limit):
        return found
    return _key_contrast(fit, name, commonest_cell(fit.design, every_factor=fit.limit is not None))


def _key_contrast(fit: StoredFit, name: str, held: Point) -> KeyContrast | None:
    model = fit.model
    values, others = _values(fit, name, _GRID, _MOST_LEVELS), moderators(fit, name)[:_MOST_MODERATORS]
    grids = [_values(fit, other, _MODERATOR_GRID, _MOST_LEVELS // len(others) ** 2) for other in others]
    settings = [dict(zip(others, setting, strict=True)) for setting in product(*grids)]
    typical, held = first_values(model), varying_set(model) | held
    held = {k: level for k, level in held.items() if k not in (name, *others) and level != typical[k]}
    points = [typical | held | setting | {name: value} for setting in settings for value in values]
    work = model.structure.categories * len(points) * (QUADRATURE_COST if model.groups else 1)
    uncertainty = uncertainty_of(fit, affordable_draws(_SEARCHES * work), known_levels=False)
    try:
        predictors = encode(model, table_of(points), "")
    except InvalidInput:  # a term such as log(end - start) may have no value where one column is at its mean
        return None
    predicted = evaluate(uncertainty, predictors, "cumulative")
    cuts = np.unique(np.linspace(0, model.structure.categories - 2, _MOST_THRESHOLDS).round().astype(int))
    above = 1 - predicted.value[cuts].reshape(len(cuts), len(settings), len(values), -1)
    usable = (uncertainty.point_estimate(predicted.crossed.astype(float)) < 1 - model.interval).reshape(
        len(settings), -1
    )
    usable &= _is_observed(fit, name, values, settings) & determined(model, points).reshape(usable.shape)
    usable &= ~is_separated(fit, predictors).reshape(usable.shape)

    merits: dict[tuple[int, int, int], tuple[float, int]] = {}  # with the threshold of the largest change
    for start, end in combinations(range(len(values)), 2):
        change = uncertainty.estimates(above[:, :, end] - above[:, :, start])
        size = np.abs(change.estimate)
        merit = size * np.minimum(size / np.maximum(change.se, np.finfo(float).eps), _BEYOND_DOUBT)
        comparable = usable[:, start] & usable[:, end] & np.isfinite(merit).all(axis=0)
        for setting in np.flatnonzero(comparable).tolist():
            is_largest = size[:, setting] >= size[:, setting].max() * (1 - _TIED)
            merits[setting, start, end] = merit[:, setting].max(), int(is_largest.argmax())
    if not merits:
        return None
    setting, start, end = best = max(merits, key=lambda key: merits[key][0])
    curves = above[merits[best][1]]  # (settings, values, draws)

    def shift(where: int, first: int, second: int) -> Shift:
        change = uncertainty.estimates((curves[where, second] - curves[where, first])[None])
        figures = np.clip([change.estimate, change.se, change.lower, change.upper], -1, 1)
        return Shift(values[first], values[second], settings[where], *figures.ravel().tolist())

    legs = [main := shift(setting, start, end)]
    if model.variable(name).kind == "number":
        shown = np.flatnonzero(usable[setting]).tolist()
        before = _reversal(main, [shift(setting, place, start) for place in shown if place < start])
        after = _reversal(main, [shift(setting, end, place) for place in shown if place > end])
        legs = [*before, main, *after]
    rest = [shift(where, start, end) for where, *pair in merits if pair == [start, end] and where != setting]
    rest.sort(key=lambda each: -abs(each.estimate - main.estimate))
    return KeyContrast(name, int(cuts[merits[best][1]]), legs, rest[: _MOST_SETTINGS - 1], len(values), held)


def _reversal(main: Shift, candidates: list[Shift]) -> list[Shift]:
    """The largest that clearly goes the other way, if any does."""
    opposed = [each for each in candidates if each.is_clear and each.estimate * main.estimate < 0]
    return sorted(opposed, key=lambda each: abs(each.estimate))[-1:]


def _values(fit: StoredFit, name: str, shares: tuple[float, ...], most: int) -> list[Label]:
    """Of many levels, those whose responses are the most clearly high or low."""
    variable = fit.model.variable(name)
    if variable.kind == "number":
        values = percentiles(fit.design, name, shares)
        # Where one value holds nearly all the rows, as with a rare indicator, the percentiles are all alike.
        return values if len(values) > 1 else percentiles(fit.design, name, (0, *shares, 1))
    divided = segments(fit.design, name)
    counts = observed_counts(fit.design, divided)
    score = np.arange(len(counts)) - np.average(np.arange(len(counts)), weights=counts.sum(axis=1))
    order = np.argsort(score @ counts / np.sqrt(counts.sum(axis=0)))
    kept = np.union1d(order[: most // 2], order[most // 2 - most :])
    return [label for place in kept if (label := divided.labels[place]) is not None]


def _is_observed(fit: StoredFit, name: str, values: list[Label], settings: list[dict[str, Label]]) -> Mask:
    """(settings, values): whether some row has that combination of the factors' levels."""
    factors = [each for each in (*settings[0], name) if fit.model.variable(each).kind == "category"]
    divided = [segments(fit.design, each) for each in factors]
    shown: set[tuple[Label | None, ...]] = {()}
    if divided:
        rows = representatives(*rank_rows((each.of_row for each in divided), len(fit.design.table)))
        shown = {tuple(each.labels[each.of_row[row]] for each in divided) for row in rows}
    points = [[setting | {name: value} for value in values] for setting in settings]
    return np.array([[tuple(map(point.get, factors)) in shown for point in row] for row in points])
