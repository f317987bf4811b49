"""Each cell's log-likelihood as a function of what random effects add to it.

Effects add *shifts* (targets, points, cells): to η, and with a second target also to log d. A *row gradient*
(parts, points, cells) holds each cell's derivatives by τₖ − ηₖ at the thresholds that it depends on, and last
by log d if the model has one. Every derivative of the marginal likelihood is a weighted sum of row gradients,
so the design columns are applied only once, at the end.
"""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.inference.ml.limit import cancelled
from ordfit.likelihood.coordinates import Layout, threshold_basis, unpack
from ordfit.likelihood.threshold_sets import fitted_cuts, submodels
from ordfit.likelihood.values import Cells, Parameters

_UNREACHED = 1e100  # a threshold as good as infinite, whose products with the links' slopes are still finite


class Rows:
    """The cells, each with only the thresholds that it needs: in a cumulative model, two."""

    def __init__(self, structure: Structure, cells: Cells, targets: int, shift: Floats | None = None) -> None:
        """Under separation, theta is measured from the far point `shift`."""
        self.structure, self.cells, self.targets = structure, cells, targets
        self.family = family_of(structure)
        self.has_disc = targets > 1 or cells.predictors.disc.shape[1] > 0
        self.layout = Layout.of(structure, cells.predictors)
        sets = submodels(structure)
        self.width = max(_width(one.structure) for one in sets)
        # Tables by set and category. A set with too few thresholds is padded with one that no row reaches.
        first = np.zeros((len(sets), structure.categories), np.int64)
        own = np.full((2, len(sets), structure.categories - 1 + self.width), -1)
        for number, one in enumerate(sets):
            starts = [
                family_of(one.structure).thresholds_needed(y, y).start for y in range(len(one.categories))
            ]
            first[number, one.categories] = np.minimum(starts, max(len(one.fitted) - self.width, 0))
            own[:, number, : len(one.fitted)] = one.fitted, one.cuts
        at = cells.predictors.set_of_row, cells.y
        self.y = np.array([one.place for one in sets])[at] - first[at]
        # Each (width, cells), and counted from 1, so that 0 is the padding.
        self._thresholds, self._cuts = own[:, at[0], first[at] + np.arange(self.width)[:, None]] + 1
        self._constant = np.where(self._thresholds == 0, _UNREACHED, -cells.predictors.offset)
        if shift is not None:
            far = self._linear(unpack(structure, shift, cells.predictors))
            self._constant += cancelled(far, np.abs(far).max(keepdims=True))

    def at(self, theta: Floats) -> "FixedPart":
        point = unpack(self.structure, theta, self.cells.predictors)
        log_d = self.cells.predictors.disc @ point.b_disc[0] if self.has_disc else None
        return FixedPart(self, (self._linear(point) + self._constant)[:, None], log_d)

    def _linear(self, point: Parameters) -> Floats:
        """τₖ − ηₖ without the offset."""
        predictors = self.cells.predictors
        unscaled = np.append(0, point.thresholds)[self._thresholds] - predictors.x @ point.b[0]
        for column, slopes in zip(predictors.cs.T, point.b_cs[0], strict=True):
            unscaled -= np.append(0, slopes)[self._cuts] * column
        return unscaled

    def by_target(self, gradient: Floats) -> Floats:
        """From a row gradient (parts, ...) to the derivatives by the shifts, (targets, ...)."""
        by_location = -gradient[: self.width].sum(axis=0, keepdims=True)
        return by_location if self.targets == 1 else np.concatenate([by_location, gradient[-1:]])

    def by_theta(self, gradient: Floats) -> Floats:
        """From a row gradient (parts, cells) to the gradient of their sum."""
        predictors = self.cells.predictors
        basis = threshold_basis(self.structure)
        own = gradient[: self.width]

        total = np.empty(self.layout.size)
        total[self.layout.alpha] = _totals(self._thresholds, own, len(basis)) @ basis
        total[self.layout.b] = -own.sum(axis=0) @ predictors.x
        if predictors.cs.shape[1]:
            by_cut = [_totals(self._cuts, own * z, self.structure.categories - 1) for z in predictors.cs.T]
            total[self.layout.b_cs] = -np.array(by_cut)[:, fitted_cuts(self.structure)].ravel()
        total[self.layout.b_disc] = gradient[-1] @ predictors.disc
        return total


@dataclass(frozen=True)
class FixedPart:
    """The cells at one theta, before any random effect."""

    rows: Rows
    unscaled: Floats  # (width, 1, cells): τₖ − ηₖ
    log_d: Floats | None  # (cells,)

    def shifted(self, shifts: Floats) -> "ShiftedRows":
        return ShiftedRows(self.rows, *self._moved(shifts))

    def scores(self, shifts: Floats) -> "FirstOrderRows":
        """`shifted`, where no second derivative is needed."""
        return FirstOrderRows(self.rows, *self._moved(shifts))

    def _moved(self, shifts: Floats) -> tuple[Floats, Floats | None]:
        log_d = self.log_d
        if log_d is not None and len(shifts) > 1:
            log_d = log_d + shifts[1]
        return self.unscaled - shifts[0], None if log_d is None else np.exp(log_d)


class FirstOrderRows:
    """The cells at some points, to first order and with their counts applied."""

    def __init__(self, rows: Rows, unscaled: Floats, d: Floats | None) -> None:
        self._rows, self._unscaled, self._d = rows, unscaled, d
        value, score = self._evaluate(unscaled if d is None else unscaled * d)
        self._factor = rows.cells.counts if d is None else rows.cells.counts * d
        self.values = value * rows.cells.counts  # (points, cells)
        self._scores = scores = score * self._factor
        self.gradient = scores if d is None else _with_last(scores, (scores * unscaled).sum(axis=0))

    def _evaluate(self, distances: Floats) -> tuple[Floats, Floats]:
        return self._rows.family.scores(distances, self._rows.y)


class ShiftedRows(FirstOrderRows):
    """To second order."""

    def _evaluate(self, distances: Floats) -> tuple[Floats, Floats]:
        self._by_distance = self._rows.family.derivatives(distances, self._rows.y)
        return self._by_distance.value, self._by_distance.score

    def change(self, direction: Floats) -> Floats:
        """The derivative of `gradient` as the shifts move along `direction`, (targets, points, cells)."""
        towards = np.broadcast_to(direction[0], self._unscaled.shape)  # how far the distances fall
        if self._d is None:
            return self._by_distance.information_times(towards) * self._factor
        by_log_d = direction[1] if len(direction) > 1 else 0.0
        falls = (towards - self._unscaled * by_log_d) * self._d
        scores = self._by_distance.information_times(falls) * self._factor + self._scores * by_log_d
        return _with_last(scores, (scores * self._unscaled - self._scores * towards).sum(axis=0))

    def information(self) -> Floats:
        """Between the shifts, (targets, targets, cells), at the first point."""
        units = np.eye(self._rows.targets)[:, :, None, None]
        return -np.array([self._rows.by_target(self.change(unit))[:, 0] for unit in units])


def _width(structure: Structure) -> int:
    """The most thresholds that one category needs."""
    needed = (family_of(structure).thresholds_needed(y, y) for y in range(structure.categories))
    return max(one.stop - one.start for one in needed)


def _totals(places: Ints, values: Floats, count: int) -> Floats:
    """At each place but the padding."""
    return np.bincount(places.ravel(), values.ravel(), 1 + count)[1:].astype(np.float64)


def _with_last(parts: Floats, last: Floats) -> Floats:
    return np.concatenate([parts, last[None]])
