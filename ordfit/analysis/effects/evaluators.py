"""Predictions at the points of a reference grid: for one made-up row each, or averaged over many rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ordfit.analysis.effects.contrasts import Point
from ordfit.analysis.effects.measures import MEASURES
from ordfit.analysis.effects.reference_grid import EffectsRequest, ReferenceGrid, table_of
from ordfit.analysis.predictions.averages import averaging_work, join
from ordfit.analysis.predictions.continuous import ContinuousScaler
from ordfit.analysis.predictions.estimability import Dependence
from ordfit.analysis.predictions.mixtures import Mixture
from ordfit.analysis.predictions.new_rows import scaler_of
from ordfit.analysis.predictions.scales import Parts, Scaler
from ordfit.analysis.uncertainty import affordable_draws, uncertainty_of
from ordfit.arrays import Floats, Ints, Map, chunks
from ordfit.data.column import Column
from ordfit.data.labels import Label
from ordfit.data.table import Table
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.probabilities import Predicted, costs, unknown_terms, with_groups
from ordfit.likelihood.values import Predictors
from ordfit.model.design.design import Design
from ordfit.model.design.encoding import encode
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit

_ENCODED_VALUES = 2**22  # of the design matrices at once

_Rows = list[tuple[Table, Floats]]  # a chunk at a time, with each row's share of the average


@dataclass(frozen=True)
class PointPredictions:
    predicted: Predicted  # on the request's scale
    unknown: NDArray[np.bool_]  # (points, group terms): those that each point was averaged over
    depends: Dependence
    mixtures: Sequence[Mixture] = ()  # of a continuous response, for a measure of whole distributions

    def __getitem__(self, points: Ints) -> Self:
        arrays: list[Any] = [a if a is None else a[..., points, :] for a in vars(self.predicted).values()]
        predicted = Predicted(*arrays)
        mixtures = [self.mixtures[point] for point in points] if self.mixtures else ()
        return type(self)(predicted, self.unknown[points], self.depends[points], mixtures)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        unknown, depends = zip(*((part.unknown, part.depends) for part in parts), strict=True)
        predicted = join([part.predicted for part in parts], axis=-2)
        mixtures = [one for part in parts for one in part.mixtures]
        return cls(predicted, np.concatenate(unknown), Dependence.join(depends), mixtures)


@dataclass(frozen=True)
class Evaluator:
    scaler: Scaler
    work: float  # about how many probabilities a point takes at each draw
    at: Callable[[Sequence[Point]], PointPredictions]


def evaluator_of(
    fit: StoredFit, request: EffectsRequest, grid: ReferenceGrid, points: int, parallel_map: Map
) -> Evaluator:
    """`points` is how many will be evaluated, which decides how many draws an average can afford."""
    model = fit.model
    if request.average is True:
        read = [one.name for one in model.variables if one.kind != "group" or request.groups == "conditional"]
        rows = _fitted_rows(fit.design, [name for name in read if name not in grid.example])
    elif grid.balanced:
        rows = _every_combination(model, grid.balanced)
    else:
        return _at_points(fit, request, grid)
    return _over_rows(fit, request, grid, rows, points, parallel_map)


def _scaler(fit: StoredFit, request: EffectsRequest, grid: ReferenceGrid, draws: int | None) -> Scaler:
    """Centring shifts η, and so changes no contrast."""
    named = request.average is True or any(g.variables[0] in grid.example for g in fit.model.groups)
    if fit.model.is_continuous and MEASURES[request.measure].is_of_distributions:
        request = request.model_copy(update={"scale": "mean"})  # its intervals would count false ties
    is_centred = request.scale != "latent" or bool(request.contrast)
    uncertainty = uncertainty_of(fit, draws, is_centred, named and request.groups == "conditional")
    is_separate = request.scale == "quantile" and not request.contrast  # so their errors need no correlation
    return scaler_of(uncertainty, request, separate=len(grid.points) if is_separate else 0)


def _encoded(model: Model, table: Table, request: EffectsRequest) -> Predictors:
    return with_groups(encode(model, table, ""), request.groups)


def _mixtures(scaler: Scaler, request: EffectsRequest, points: Iterable[Parts]) -> list[Mixture]:
    if not (isinstance(scaler, ContinuousScaler) and MEASURES[request.measure].is_of_distributions):
        return []
    return [scaler.mixture(parts) for parts in points]


def _at_points(fit: StoredFit, request: EffectsRequest, grid: ReferenceGrid) -> Evaluator:
    scaler = _scaler(fit, request, grid, request.draws)
    [work] = costs(fit.model.structure, _encoded(fit.model, table_of([grid.example]), request))

    def at(points: Sequence[Point]) -> PointPredictions:
        rows = _encoded(fit.model, table := table_of(points), request)
        mixtures = _mixtures(scaler, request, ([(rows[j : j + 1], np.ones(1))] for j in range(len(rows))))
        depends = Dependence.of(scaler, table, rows, request.groups)
        return PointPredictions(scaler.at_rows(rows), unknown_terms(rows), depends, mixtures)

    return Evaluator(scaler, work, at)


def _over_rows(
    fit: StoredFit, request: EffectsRequest, grid: ReferenceGrid, rows: _Rows, points: int, parallel_map: Map
) -> Evaluator:
    """Sets a point's values in every row, and averages the rows' predictions by their shares."""
    model, exact = fit.model, uncertainty_of(fit).takes_differences

    def encoded(point: Point) -> Iterator[tuple[Predictors, Table, Floats]]:
        for table, shares in rows:
            everywhere = np.zeros(len(table), np.int64)
            held = {name: Column.of([value]).take(everywhere) for name, value in point.items()}
            yield _encoded(model, whole := table.replace(held), request), whole, shares

    work = sum(averaging_work(model.structure, some, exact) for some, *_ in encoded(grid.example))
    scaler = _scaler(fit, request, grid, request.draws or affordable_draws(points * work))

    def average(point: Point) -> PointPredictions:
        unknown, depends = [], []

        def parts() -> Iterator[tuple[Predictors, Floats]]:
            """Only one chunk is encoded at a time."""
            for predictors, table, shares in encoded(point):
                unknown.append(unknown_terms(predictors).any(axis=0))
                depends.append(Dependence.of(scaler, table, predictors, request.groups).summed(shares))
                yield predictors, shares

        predicted = scaler.averaged(parts(), parallel_map)
        total = Dependence.join(depends).summed(np.ones(len(depends)))
        return PointPredictions(
            predicted, np.any(unknown, axis=0)[None], total, _mixtures(scaler, request, [parts()])
        )

    return Evaluator(scaler, work, lambda some: PointPredictions.join([average(point) for point in some]))


def _chunks_of_rows(model: Model, count: int) -> Iterator[slice]:
    return chunks(count, 1 + len(model.with_left_out.all_columns), _ENCODED_VALUES)


def _fitted_rows(design: Design, names: list[str]) -> _Rows:
    """The distinct rows of these columns, weighted by their observations."""
    rank, size = rank_rows((design.table[name].values for name in names), len(design.table))
    rows, counts = representatives(rank, size), np.bincount(rank, design.row_counts)
    shares, parts = counts / counts.sum(), _chunks_of_rows(design.model, size)
    return [(design.table.take(rows[some]).select(names), shares[some]) for some in parts]


def _every_combination(model: Model, factors: dict[str, list[Label]]) -> _Rows:
    """Of the factors' levels, with equal weights."""
    shape, rows = [len(levels) for levels in factors.values()], []
    for some in _chunks_of_rows(model, prod(shape)):
        codes = np.unravel_index(np.arange(some.start, some.stop), shape)
        columns = {name: Column.of(factors[name]).take(own) for name, own in zip(factors, codes, strict=True)}
        rows.append((Table.of(columns, len(codes[0])), np.full(len(codes[0]), 1 / prod(shape))))
    return rows
