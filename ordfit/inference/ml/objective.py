"""The log-likelihood in the coordinates that suit maximum likelihood, and the way back to the user's units.

With no prior to keep in place, two more changes than `Scaling` makes are free. The x columns are made
orthonormal, so that near-collinearity costs no digits. And `disc` is centred: d = exp(m·g) exp((z − m)·g),
whose first factor goes into every threshold and slope. An offset has no coefficient to take that factor,
so with one `disc` stays as it is.

Under separation it is the likelihood of the limiting model: that at theta + `shift`, far out along the
direction of recession. A penalty holds theta at 0 in the directions that this leaves flat, so it has an
ordinary maximum.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from math import ceil
from operator import add
from typing import Any, Self

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats, Map, chunks
from ordfit.families.structure import Structure
from ordfit.inference.ml.concentrated import Concentrated
from ordfit.inference.ml.limit import Recession
from ordfit.inference.ml.margins import fates
from ordfit.likelihood.coordinates import Layout, Scaling, pack, unpack
from ordfit.likelihood.derivatives import Derivatives, cell_scores, relaxed_derivatives, scores
from ordfit.likelihood.values import Cells, Parameters

_CELLS_IN_A_CHUNK = 32_768
_HELD_VALUES = 2**19  # of the design matrix, that each core copies at once
_POINTS_IN_A_CHUNK = 64
_MANY_PARAMETERS = 100  # from here even one chunk goes through `map`, where a job can be stopped
_HEAVIEST_SHARE = 0.05  # of the cells, which `usual_count` leaves out
_INDEPENDENT = 1e-8  # the least singular value of some directions, over the greatest
_LEAST_VARIANCE = 1e-16  # of a combination of scaled columns: what rounding leaves of none


@dataclass(frozen=True)
class Objective:
    structure: Structure
    raw_cells: Cells  # in the user's units
    weights: Floats | None  # how much each of those counted in choosing the coordinates, if not all alike
    cells: Cells  # in working coordinates
    scaling: Scaling
    whitening: Floats  # (slopes, slopes): the slopes of the scaled columns are this times the working ones
    disc_mean: Floats  # of the scaled columns
    map: Map
    recession: Recession | None = None

    @classmethod
    def of(cls, structure: Structure, cells: Cells, map: Map, weights: Floats | None = None) -> Self:
        counts = cells.counts if weights is None else cells.counts * weights
        scaling = Scaling.of(replace(cells, counts=counts), structure)
        scaled, shares = scaling.apply(cells), counts / counts.sum()
        x, disc = scaled.predictors.x, scaled.predictors.disc  # copies, and so free to overwrite
        whitening = _whiten(x, shares, map)
        disc_mean = np.zeros(disc.shape[1]) if cells.predictors.offset.any() else shares @ disc
        disc -= disc_mean
        return cls(structure, cells, weights, scaled, scaling, whitening, disc_mean, map)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.structure, self.cells.predictors)

    @cached_property
    def usual_count(self) -> float:
        """An ordinary cell's, if under 1. A survey's weights average 1, so a vast one shrinks the rest."""
        counts = self.cells.counts
        if len(counts) < 2 or counts.min() >= 1:
            return 1.0
        kept = len(counts) - ceil(_HEAVIEST_SHARE * len(counts))
        return min(float(np.partition(counts, kept)[:kept].mean()), 1.0) or 1.0

    @cached_property
    def disc_centring(self) -> Floats:
        """(size,): in the user's units, thresholds and slopes are exp(−this · theta) times as large."""
        return np.concatenate([np.zeros(self.layout.b_disc.start), self.disc_mean])

    @cached_property
    def slope_rows(self) -> Floats:
        """(slopes, size): but for the factor of `disc_centring`, the user's `b` is this times theta."""
        rows = np.zeros((len(self.whitening), self.layout.size))
        rows[:, self.layout.b] = self.whitening / self.scaling.x_scale[:, None]
        return rows

    @cached_property
    def shift(self) -> Floats:
        """(size,): what the limiting model adds to theta."""
        if self.recession is None:
            return np.zeros(self.layout.size)
        return self.recession.reach * self.recession.inside @ self._flat_directions

    @cached_property
    def pinning(self) -> Floats:
        """(size, size): the limiting model's penalty is ½ theta′ this theta."""
        flat = linalg.orth(self._flat_directions.T, _INDEPENDENT)
        return self.cells.counts.sum() * flat @ flat.T

    @cached_property
    def _flat_directions(self) -> Floats:
        assert self.recession is not None
        plain, directions = self.without_disc(), self.recession.directions
        thetas = [plain.theta(directions[one : one + 1]) for one in range(len(directions))]
        return np.pad(thetas, [(0, 0), (0, self.layout.size - plain.layout.size)])

    @cached_property
    def _cell_chunks(self) -> list[tuple[Cells, Floats | float]]:
        """Each with its `shift`. That rounds digits away, so only the cells that need it get it."""
        kinds: list[tuple[Cells, Floats | float]] = [(self.cells, 0.0)]
        if self.recession is not None:
            direction = unpack(self.structure, self.shift / self.recession.reach, self.cells.predictors)
            is_moved, is_certain = fates(self.structure, direction, self.cells)
            partly = np.flatnonzero(is_moved & ~is_certain)
            kinds = [(self.cells[np.flatnonzero(~is_moved)], 0.0), (self.cells[partly], self.shift)]
        return [
            (cells[rows], by) for cells, by in kinds for rows in _even_chunks(len(cells), _CELLS_IN_A_CHUNK)
        ]

    @cached_property
    def concentrated(self) -> Concentrated | None:
        """The likelihood of a continuous response."""
        return None if self.cells.response is None else Concentrated(self.structure, self.cells)

    def without_disc(self) -> Self:
        raw, cells = (
            replace(one, predictors=replace(one.predictors, disc=one.predictors.disc[:, :0]))
            for one in (self.raw_cells, self.cells)
        )
        scaling = replace(self.scaling, disc_scale=np.zeros(0))
        return replace(self, raw_cells=raw, cells=cells, scaling=scaling, disc_mean=np.zeros(0))

    def rough(self, cells: Cells | None = None) -> Self:
        """For pilot fits to these cells, which know a continuous response only by its intervals."""
        if cells is None and self.cells.response is None:
            return self
        return replace(self, cells=replace(self.cells if cells is None else cells, response=None))

    def with_disc_uncentred(self) -> Self:
        """The same likelihood, whose theta is ours times `uncentring`."""
        predictors = replace(self.cells.predictors, disc=self.cells.predictors.disc + self.disc_mean)
        return replace(self, cells=replace(self.cells, predictors=predictors), disc_mean=0 * self.disc_mean)

    def uncentring(self, theta: Floats) -> Floats:
        """(size,): the factor of `disc_centring` for thresholds and slopes, and 1 for `b_disc`."""
        return self.steepened(np.ones(len(theta)), np.exp(-self.disc_centring @ theta))

    def steepened(self, theta: Floats, factor: float | Floats) -> Floats:
        """With its thresholds and slopes multiplied by `factor`."""
        return np.concatenate([factor * theta[self.layout.all_but_disc], theta[self.layout.b_disc]])

    def weighted(self, weights: Floats | None) -> Self:
        """The same likelihood, in the coordinates that these weights choose."""
        if self.weights is None and (weights is None or (weights == 1).all()):
            return self
        return replace(self.of(self.structure, self.raw_cells, self.map, weights), recession=self.recession)

    def derivatives(self, theta: Floats) -> Derivatives:
        """Of the relaxed likelihood, in which `cs()` may cross thresholds away from a cell's own category."""

        def of_chunk(chunk: tuple[Cells, Floats | float]) -> Derivatives:
            return relaxed_derivatives(self.structure, theta + chunk[1], chunk[0])

        if concentrated := self.concentrated:
            [found] = self.map(concentrated.derivatives, [theta + self.shift])
        else:
            is_quick = len(self._cell_chunks) == 1 and self.layout.size < _MANY_PARAMETERS
            found = reduce(add, (map if is_quick else self.map)(of_chunk, self._cell_chunks))
        if self.recession is None:
            return found
        pull = self.pinning @ theta
        return found + Derivatives(-float(theta @ pull) / 2, -pull, self.pinning)

    @np.errstate(all="ignore")
    def scores(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Its values (points,) and gradients (points, size)."""
        gradients = np.zeros_like(thetas) if self.recession is None else -thetas @ self.pinning
        values = np.zeros(len(thetas)) if self.recession is None else np.vecdot(thetas, gradients) / 2
        for points, (value, gradient) in self._parts_of_scores(thetas):
            values[points] += value
            gradients[points] += gradient
        return values, gradients

    def _parts_of_scores(self, thetas: Floats) -> Iterable[tuple[int | slice, tuple[Any, Floats]]]:
        if concentrated := self.concentrated:
            return enumerate(self.map(concentrated.scores, list(thetas + self.shift)))

        def part(task: tuple[slice, tuple[Cells, Floats | float]]) -> tuple[slice, tuple[Floats, Floats]]:
            points, (cells, shift) = task
            return points, scores(self.structure, thetas[points] + shift, cells)

        tasks = list(product(_even_chunks(len(thetas), _POINTS_IN_A_CHUNK), self._cell_chunks))
        return (map if len(tasks) == 1 else self.map)(part, tasks)

    def cell_scores(self, theta: Floats) -> Callable[[slice], Floats]:
        """Gives (cells, size): the gradient of one observation in each of those cells."""
        far = theta + self.shift
        if concentrated := self.concentrated:
            return concentrated.cell_scores(far)
        units = replace(self.cells, counts=np.ones(len(self.cells)))
        return lambda some: cell_scores(self.structure, far, units[some])

    @property
    def free_parameters(self) -> int:
        """A continuous response has more than theta holds."""
        between = len(self.concentrated.values) - self.structure.categories if self.concentrated else 0
        return self.layout.size + between

    def scaled(self, thetas: Floats) -> Parameters:
        """As coefficients of the centred and scaled columns, in which terms can be compared."""
        working = unpack(self.structure, thetas, self.cells.predictors)
        return replace(working, b=working.b @ self.whitening.T)

    def parameters(self, theta: Floats) -> Parameters:
        """In the user's units, as one draw."""
        return self.scaling.undo(self.scaled(theta * self.uncentring(theta)))

    def tangents(self, theta: Floats, directions: Floats) -> Parameters:
        """The derivatives of `parameters` at theta along `directions` (draws, size)."""
        changes, multiplied = directions.copy(), self.layout.all_but_disc
        changes[:, multiplied] -= np.outer(directions @ self.disc_centring, theta[multiplied])
        return self.scaling.undo(self.scaled(changes * self.uncentring(theta)))

    def theta(self, point: Parameters) -> Floats:
        """The inverse of `parameters`."""
        scaling = self.scaling
        working = Parameters(
            point.thresholds - scaling.eta_at_means(point),
            np.linalg.solve(self.whitening, point.b[0] * scaling.x_scale)[None],
            point.b_cs * scaling.cs_scale[:, None],
            point.b_disc * scaling.disc_scale,
        )
        return self.steepened(pack(self.structure, working), np.exp(self.disc_mean @ working.b_disc[0]))

    def theta_from(self, plain: Self, theta: Floats) -> Floats:
        """Our theta for that of a model with no `disc`, which may have other coordinates."""
        return self.theta(replace(plain.parameters(theta), b_disc=np.zeros((1, len(self.disc_mean)))))


def _whiten(x: Floats, shares: Floats, parallel_map: Map) -> Floats:
    """Makes the columns orthonormal under these weights, in place; and gives the matrix that does so."""
    parts = list(_even_chunks(len(x), _HELD_VALUES // max(x.shape[1], 1)))
    each: Map = map if len(parts) == 1 else parallel_map

    def cross_products(rows: slice) -> Floats:
        weighted = x[rows].T * np.sqrt(shares[rows])
        return weighted @ weighted.T

    def transform(rows: slice) -> None:
        x[rows] = (whitening.T @ x[rows].T).T  # which keeps each column together in memory

    values, vectors = np.linalg.eigh(sum(each(cross_products, parts)))
    whitening = (vectors / np.sqrt(np.maximum(values, _LEAST_VARIANCE))) @ vectors.T
    list(each(transform, parts))
    return whitening


def _even_chunks(count: int, most: int) -> Iterator[slice]:
    """So that cores share the work evenly. They depend on the count alone, so sums repeat on any cores."""
    return chunks(count, values=ceil(count / max(ceil(count / most), 1)))
