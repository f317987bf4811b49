"""The log-likelihood in the coordinates that suit maximum likelihood, and the way back to the user's units.

With no prior to keep in place, two more changes than `Scaling` makes are free. The x columns are made
orthonormal, so that near-collinearity costs no digits. And `disc` is centred: d = exp(m·g) exp((z − m)·g),
whose first factor goes into every threshold and slope. An offset has no coefficient to take that factor,
so with one `disc` stays as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from math import ceil
from operator import add
from typing import Self

import numpy as np

from ordfit.arrays import Floats, Map, chunks
from ordfit.families.structure import Structure
from ordfit.likelihood.coordinates import Layout, Scaling, pack, unpack
from ordfit.likelihood.derivatives import Derivatives, relaxed_derivatives, scores
from ordfit.likelihood.values import Cells, Parameters

_CELLS_IN_A_CHUNK = 16_384
_POINTS_IN_A_CHUNK = 64
_MANY_PARAMETERS = 100  # from here even one chunk goes through `map`, where a job can be stopped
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

    @classmethod
    def of(cls, structure: Structure, cells: Cells, map: Map, weights: Floats | None = None) -> Self:
        counts = cells.counts if weights is None else cells.counts * weights
        scaling = Scaling.of(replace(cells, counts=counts), structure)
        scaled, shares = scaling.apply(cells), counts / counts.sum()
        x, disc = scaled.predictors.x, scaled.predictors.disc  # copies, and so free to overwrite
        gram = sum((x[rows].T * shares[rows]) @ x[rows] for rows in _even_chunks(len(x), _CELLS_IN_A_CHUNK))
        values, vectors = np.linalg.eigh(gram)
        whitening = (vectors / np.sqrt(np.maximum(values, _LEAST_VARIANCE))) @ vectors.T
        for rows in _even_chunks(len(x), _CELLS_IN_A_CHUNK):
            x[rows] = x[rows] @ whitening
        disc_mean = np.zeros(disc.shape[1]) if cells.predictors.offset.any() else shares @ disc
        disc -= disc_mean
        return cls(structure, cells, weights, scaled, scaling, whitening, disc_mean, map)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.structure, self.cells.predictors)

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
    def _cell_chunks(self) -> list[Cells]:
        return [self.cells[rows] for rows in _even_chunks(len(self.cells), _CELLS_IN_A_CHUNK)]

    def without_disc(self) -> Self:
        raw, cells = (
            replace(one, predictors=replace(one.predictors, disc=one.predictors.disc[:, :0]))
            for one in (self.raw_cells, self.cells)
        )
        scaling = replace(self.scaling, disc_scale=np.zeros(0))
        return replace(self, raw_cells=raw, cells=cells, scaling=scaling, disc_mean=np.zeros(0))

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
        return self.of(self.structure, self.raw_cells, self.map, weights)

    def derivatives(self, theta: Floats) -> Derivatives:
        """Of the relaxed likelihood, in which `cs()` may cross thresholds away from a cell's own category."""
        if len(self._cell_chunks) == 1 and self.layout.size < _MANY_PARAMETERS:
            return relaxed_derivatives(self.structure, theta, self.cells)
        parts = self.map(lambda cells: relaxed_derivatives(self.structure, theta, cells), self._cell_chunks)
        return reduce(add, parts)

    def scores(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Its values (points,) and gradients (points, size)."""
        tasks = list(product(_even_chunks(len(thetas), _POINTS_IN_A_CHUNK), self._cell_chunks))
        if len(tasks) == 1:
            return scores(self.structure, thetas, self.cells)
        values, gradients = np.zeros(len(thetas)), np.zeros_like(thetas)
        found = self.map(lambda task: scores(self.structure, thetas[task[0]], task[1]), tasks)
        with np.errstate(all="ignore"):
            for (points, _), (value, gradient) in zip(tasks, found, strict=True):
                values[points] += value
                gradients[points] += gradient
        return values, gradients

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


def _even_chunks(count: int, most: int) -> Iterator[slice]:
    """So that cores share the work evenly. They depend on the count alone, so sums repeat on any cores."""
    return chunks(count, values=ceil(count / max(ceil(count / most), 1)))
