"""A response with very many distinct numbers, and the few intervals by which a model speaks of it.

Merging neighbouring categories of a cumulative model leaves its slopes and its other thresholds as they are.
So the fit has a threshold between every two values, while the `Model` has the intervals as its categories,
and all that reads categories stays small. Only the likelihood and a few scales look at the values.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.labels import meaning, spell
from ordfit.data.table import Table
from ordfit.families import family_of
from ordfit.likelihood.collapse import representatives, totals
from ordfit.limits import Limits
from ordfit.model.design.fitted_rows import FittedRows
from ordfit.model.methods import METHODS
from ordfit.model.request import ModelRequest
from ordfit.model.spec import Model
from ordfit.model.terms.category_specific import CategorySpecific
from ordfit.wording import joined, quote

MOST_LISTED = 200  # distinct values; with more, a response is continuous wherever the model allows it

_INTERVALS = 10
_SLACK = 0.25  # of an interval's share, by which a cut may move in order to be a round number


def in_intervals(
    request: ModelRequest, model: Model, fitted: FittedRows, limits: Limits, observed: bool
) -> tuple[Model, FittedRows]:
    """As they are, unless the response is continuous. Refuses too many categories of any other."""
    size = model.structure.categories
    obstacles = [*_obstacles(model), *(_obstacles_to_a_fit(request, model, fitted) if observed else ())]
    if obstacles:
        advice = (
            f"Merge or round its values. Or fit it as a continuous response, with up to "
            f"{limits.continuous_values:,} values: for that, {joined(obstacles)}."
        )
        subject = f"The response {quote(model.response)} has {{}} categories"
        limits.check("categories", size, fitted.kept.pointer, subject, advice)
    if obstacles or not observed or size <= MOST_LISTED:
        return model, fitted
    values = np.array(model.categories, float)
    cuts = _cuts(values, totals(fitted.y, fitted.counts, size))
    labels = _labels(cuts)
    structure = replace(model.structure, categories=len(labels))
    extremes = float(values[0]), float(values[-1])
    model = replace(model, structure=structure, categories=labels)
    model = replace(model, cuts=cuts, distinct_values=size, extremes=extremes)
    return model, replace(fitted, y=interval_of(model, values)[fitted.y], categories=labels)


def interval_of(model: Model, values: Floats) -> Ints:
    """The category of each of a continuous response's values, fitted or new."""
    return np.searchsorted(model.cuts, values)


def response_of(model: Model, table: Table, cell_of_row: Ints) -> Floats | None:
    """`Cells.response`, from the kept rows and the cell of each input row."""
    if not model.is_continuous:
        return None
    kept = cell_of_row[cell_of_row >= 0]
    return table[model.response].numbers()[representatives(kept, int(kept.max()) + 1)]


def spelled(values: Floats) -> list[str]:
    """80, not 80.0."""
    return list(map(spell, map(meaning, values.tolist())))


def _obstacles(model: Model) -> Iterator[str]:
    """What would tie each threshold to more than its neighbours and a few coefficients."""
    if not family_of(model.structure).has_ordered_thresholds:
        yield "use the `cumulative` family"
    if model.structure.thresholds != "flexible":
        yield "leave `thresholds` flexible"
    if model.b_cs:
        yield f"leave out {CategorySpecific.function}()"
    if model.thresholds_by is not None:
        yield "leave out `thresholds_by`"
    if model.smooths:
        yield "use ns() or rcs() for s()"
    if model.groups:
        yield "leave out the group terms"


def _obstacles_to_a_fit(request: ModelRequest, model: Model, fitted: FittedRows) -> Iterator[str]:
    if METHODS[model.method].has_draws:
        yield 'set "method": "ml"'
    if model.response in request.levels or fitted.kept.table[model.response].type != "number":
        yield "give it as plain numbers, without `levels`"
    elif len(np.unique(np.array(model.categories, float))) < len(model.categories):
        yield "give it as numbers that differ within their first 15 digits"


def _cuts(values: Floats, counts: Floats) -> tuple[float, ...]:
    """Round numbers near the deciles, with some of the values in every interval.

    A value's rank is halfway between that among the observations and that among the values, so a tie that
    holds most of the data, such as zero, leaves several intervals for the rest.
    """
    ranks = (np.cumsum(counts) / counts.sum() + np.arange(1, len(values) + 1) / len(values)) / 2
    aims = np.arange(1, _INTERVALS) / _INTERVALS
    near = (np.searchsorted(ranks, aims + side * _SLACK / _INTERVALS) for side in (-1, 0, 1))
    by_place = {}
    for low, middle, high in zip(*(np.minimum(places, len(values) - 2) for places in near), strict=True):
        cut = _roundest(*values[[low, middle, high]].tolist())
        by_place[int(np.searchsorted(values, cut, side="right"))] = cut
    return tuple(sorted(by_place.values()))


def _roundest(low: float, middle: float, high: float) -> float:
    """`middle`, to the fewest digits that keep it within the other two."""
    if low <= 0 <= high:
        return 0.0
    return next(cut for digits in count(1) if low <= (cut := float(f"{middle:.{digits}g}")) <= high)


def _labels(cuts: tuple[float, ...]) -> tuple[str, ...]:
    ends = spelled(np.array(cuts))
    return f"≤ {ends[0]}", *(f"({low}, {high}]" for low, high in pairwise(ends)), f"> {ends[-1]}"
