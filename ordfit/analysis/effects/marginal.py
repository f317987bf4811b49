"""Predictions along predictors, averages, and contrasts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import isfinite, prod
from typing import Any, Literal

import numpy as np

from ordfit.analysis.effects import measures
from ordfit.analysis.effects.contrasts import ContrastWording, Point, Scheme
from ordfit.analysis.effects.evaluators import Evaluator, PointPredictions, evaluator_of
from ordfit.analysis.effects.measures import MEASURES, PROBABILITY_SCALES, Measure
from ordfit.analysis.effects.reference_grid import EffectsRequest, ReferenceGrid, reference_grid, table_of
from ordfit.analysis.extrapolation import extrapolations
from ordfit.analysis.predictions.answers import Answers, Prediction
from ordfit.analysis.predictions.estimability import Dependence
from ordfit.analysis.predictions.new_rows import Scaled, check_work, heading
from ordfit.analysis.predictions.scales import Scaler, check_probs
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Floats, Ints, Map, chunks
from ordfit.data.labels import Label
from ordfit.inference.multiplicity import Adjustment, holm, tukey
from ordfit.limits import Limits
from ordfit.results.fit import StoredFit

_HELD_VALUES = 2**22  # of the predictions that several contrasts share
_NO_VALUE = "An entry is null where a probability of 0 or 1, or a value of 0, leaves the measure undefined."
_HEAVY_TAIL = "A few extreme draws put the posterior mean outside the interval. Rely on the interval."

_Entries = list[float | None] | None


class Effect(Prediction):
    """The fields after `at` are a contrast's. Each list is like `estimate`, or null if it does not apply."""

    at: dict[str, Label]
    """The values of the predictors that the item stands for."""
    contrast: dict[str, list[Label]] | None = None
    """Each compared predictor's first value, then its second."""
    description: str | None = None
    """What was contrasted, in words."""
    p_value: _Entries = None
    """Under `ml`: two-sided, and adjusted as the answer's `adjust` says."""
    probability_positive: _Entries = None
    """Under `nuts`: that a difference is above 0, a ratio above 1, or the superiority above ½."""
    number_needed_to_treat: _Entries = None
    """1 / a difference in probability, so negative where the probability falls."""
    number_needed_to_treat_lower: _Entries = None
    number_needed_to_treat_upper: _Entries = None
    """The end further from 0 is null, for infinite, where the difference's interval includes 0."""


class Effects(Scaled):
    along: list[str]
    average: bool | Literal["balanced"]
    contrast: dict[str, list[Label] | Scheme] | None
    interaction: bool
    measure: Measure | None
    adjust: Adjustment | None
    """What was applied to the p-values. Null where there are none."""
    items: list[Effect]
    """The contrasts vary fastest, and then the last predictor of `along`."""


@dataclass(frozen=True)
class _ItemBlock:
    """Consecutive items, and the points whose predictions they need."""

    points: list[Point]
    sides: Ints  # (items, sides of a contrast): indices among `points`


def effects(fit: StoredFit, request: EffectsRequest, limits: Limits, parallel_map: Map = map) -> Effects:
    check_probs(request.scale, request.probs)
    grid = reference_grid(fit.model, request, limits)
    sides = {tuple(side.values()) for contrast in grid.contrasts for side in contrast.sides}
    evaluator = evaluator_of(fit, request, grid, len(grid.points) * len(sides), parallel_map)
    scaler, uncertainty = evaluator.scaler, evaluator.scaler.uncertainty
    blocks = list(_blocks(grid, _HELD_VALUES // scaler.values_per_row))
    pointer = "/contrast" if len(grid.contrasts) > len(grid.points) else "/along"
    check_work(sum(len(block.points) for block in blocks) * evaluator.work, uncertainty, pointer, limits)
    summarised = sum(block.sides.size for block in blocks) * scaler.values_per_row
    check_work(summarised / uncertainty.size, uncertainty, pointer, limits)
    scaler.check_size(len(grid.points) * len(grid.contrasts), pointer, limits)

    found = [item for block in blocks for item in _items(evaluator, request, block)]
    adjust = _adjustment(uncertainty, request, grid)
    if adjust is not None:
        _adjust(found, adjust, grid, uncertainty.df)
    items = [Effect(**item, **label) for item, label in zip(found, _labels(request, grid), strict=True)]
    kind = MEASURES[request.measure]
    return Effects(
        **heading(uncertainty, request) | ({"labels": [kind.title]} if kind.is_of_distributions else {}),
        along=list(request.along),
        average=request.average,
        contrast={name: one.scheme or list(one.values) for name, one in grid.compared.items()} or None,
        interaction=request.interaction,
        measure=request.measure if request.contrast else None,
        adjust=adjust,
        items=items,
    )


def _blocks(grid: ReferenceGrid, most_points: int) -> Iterator[_ItemBlock]:
    """Pairwise contrasts share their sides, each of which is evaluated once if memory allows."""
    places: dict[tuple[object, ...], int] = {}
    points: list[Point] = []
    sides: list[list[int]] = []
    for (index, point), contrast in product(enumerate(grid.points), grid.contrasts):
        if sides and len(points) >= most_points:
            yield _ItemBlock(points, np.array(sides))
            places, points, sides = {}, [], []
        sides.append([])
        for side in contrast.sides:
            sides[-1].append(places.setdefault((index, *side.values()), len(points)))
            if len(places) > len(points):
                points.append(point | side)
    yield _ItemBlock(points, np.array(sides))


def _items(evaluator: Evaluator, request: EffectsRequest, block: _ItemBlock) -> Iterator[dict[str, Any]]:
    """The fields of each `Effect` but its `_labels`, with p-values as yet unadjusted."""
    scaler, model = evaluator.scaler, evaluator.scaler.uncertainty.model
    parts = chunks(len(block.points), scaler.values_per_row)
    evaluated = PointPredictions.join([evaluator.at(block.points[some]) for some in parts])
    outside = extrapolations(model, table_of(block.points))
    for some in chunks(len(block.sides), scaler.values_per_row):
        sides = [evaluated[points] for points in block.sides[some].T]
        found = (
            _contrasts(scaler, sides, request.measure) if request.contrast else _predictions(scaler, sides[0])
        )
        for item, points in zip(found, block.sides[some].tolist(), strict=True):
            if notes := list(dict.fromkeys(outside[point] for point in points if point in outside)):
                item |= {"extrapolated": True, "note": " ".join([*notes, item["note"] or ""]).strip()}
            yield item


def _predictions(
    scaler: Scaler, evaluated: PointPredictions, is_contrast: bool = False
) -> list[dict[str, Any]]:
    answers = Answers.of(scaler, evaluated.predicted, evaluated.unknown, "", is_contrast)
    items = answers.with_nulls(scaler, evaluated.depends).items(scaler.uncertainty.model)
    return [dict(vars(item)) for item in items]


def _contrasts(scaler: Scaler, sides: Sequence[PointPredictions], measure: Measure) -> list[dict[str, Any]]:
    predicted = [side.predicted for side in sides]
    unknown = reduce(np.logical_or, (side.unknown for side in sides))
    depends = Dependence.contrast([side.depends for side in sides])
    items = _predictions(
        scaler, PointPredictions(measures.change(predicted), unknown, depends), is_contrast=True
    )

    found = measures.measured(scaler, predicted, measure, [side.mixtures for side in sides])
    has_prior = scaler.uncertainty.has_prior
    fields = vars(found.figures) | {"probability_positive" if has_prior else "p_value": found.evidence}
    if measure == "difference" and scaler.scale in PROBABILITY_SCALES and len(sides) == 2:
        names = [f"number_needed_to_treat{end}" for end in ("", "_lower", "_upper")]
        fields |= dict(zip(names, measures.number_needed_to_treat(found.figures), strict=True))
    is_determined = depends.is_determined
    has_interval = depends.has_interval
    has_value = ~depends.is_at_an_end
    if MEASURES[measure].is_of_distributions:
        has_interval, has_value = (np.asarray(each.any(axis=0)) for each in (has_interval, has_value))
    has_value = is_determined & (has_value | (measure in ("difference", "superiority")))
    for name, values in fields.items():
        is_known = has_value if name == "estimate" else has_interval
        for item, entries in zip(items, np.where(is_known, values, np.nan).T, strict=True):
            item[name] = _entries(entries)
    figures = found.figures
    doubts = {_NO_VALUE: ~np.isfinite(figures.estimate)}
    if measure != "difference":
        doubts[_HEAVY_TAIL] = (figures.estimate > figures.upper) & (figures.upper > figures.lower)
    for note, applies in doubts.items():
        for row in np.flatnonzero(applies.any(axis=0) & is_determined):
            items[row]["note"] = f"{items[row]['note'] or ''} {note}".strip()
    return items


def _entries(values: Floats) -> list[float | None]:
    return [value if isfinite(value) else None for value in values.tolist()]


def _labels(request: EffectsRequest, grid: ReferenceGrid) -> list[dict[str, Any]]:
    """What each item stands for."""
    if not request.contrast:
        return [{"at": point} for point in grid.points]
    wording, operation = ContrastWording(grid.compared), MEASURES[request.measure].operation
    named = [
        {"contrast": one.values, "description": wording.describe(one, operation)} for one in grid.contrasts
    ]
    return [{"at": point, **contrast} for point, contrast in product(grid.points, named)]


def _adjustment(uncertainty: Uncertainty, request: EffectsRequest, grid: ReferenceGrid) -> Adjustment | None:
    if uncertainty.has_prior or not request.contrast:
        return None
    if request.adjust is not None:
        return request.adjust
    if "pairwise" not in request.contrast.values() or len(grid.contrasts) == 1:
        return "none"
    return "holm" if request.interaction else "tukey"


def _adjust(items: list[dict[str, Any]], adjust: Adjustment, grid: ReferenceGrid, df: float) -> None:
    """A family is one entry of the contrasts at one point; or of every point, if each has but one."""
    p_values = np.array([item["p_value"] for item in items], float).T  # (entries, items)
    if adjust == "holm":
        family = len(grid.contrasts) if len(grid.contrasts) > 1 else len(items)
        p_values = holm(p_values.reshape(-1, family)).reshape(p_values.shape)
    elif adjust == "tukey":
        p_values = tukey(p_values, prod(len(one.values) for one in grid.compared.values()), df)
    for item, entries in zip(items, p_values.T, strict=True):
        item["p_value"] = _entries(entries)
