"""The log-likelihood of all cells, with its gradient and observed information (negative Hessian) in theta.

A family gives each row's score s and information I in the threshold distances uₖ = d(τₖ − ηₖ). This is the
chain rule from there. A block of parameters reaches u through one *target*, by way of its design columns:

| Target | Moves | ∂uₖ / ∂target |
|---|---|---|
| thresholds | one τₖ − ηₖ, with the columns [1, −cs] | d |
| location | η | −d |
| discrimination | log d | uₖ |

With Jacobians Jₐ and Jᵦ from that table, the information between two targets is Jₐ′ I Jᵦ − s·∂²u. The second
derivative is Jₐ where b is the discrimination, and otherwise 0.

The likelihood is *relaxed*: only the two thresholds around each cell's own category need be in order. Counts
are applied and random effects are not. Memory is that of one chunk of cells.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood import proportional_odds
from ordfit.likelihood.blocks import SLOPE_BLOCKS, SlopeBlock, Target
from ordfit.likelihood.coordinates import Layout, theta_of_set, threshold_basis, unpack
from ordfit.likelihood.threshold_sets import rows_by_set, submodels
from ordfit.likelihood.values import Cells, GroupTarget, Parameters

_CHUNK_ENTRIES = 16_384  # of (thresholds, points, rows), so that a chunk's temporaries stay in the cache
_FEWEST_ROWS = 256  # matrix products over fewer rows run far below their speed
_LARGEST_LOG_DISC = 200.0  # keeps the distances well under e³⁰⁰, up to which the links' derivatives hold
_CERTAIN = 1e-30  # a log-likelihood this near 0 is that of a sure thing


@dataclass(frozen=True)
class Derivatives:
    """A function of theta, to second order. Where `value` is −∞ the rest means nothing."""

    value: float
    gradient: Floats  # (size,)
    information: Floats  # (size, size): the negative Hessian

    def __add__(self, other: "Derivatives") -> "Derivatives":
        with np.errstate(all="ignore"):
            gradient, information = self.gradient + other.gradient, self.information + other.information
        return Derivatives(self.value + other.value, gradient, information)

    @property
    def is_finite(self) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.value + self.gradient.sum() + self.information.sum()))


@dataclass(frozen=True)
class CellDerivatives:
    """Each cell's derivatives by its own η, and perhaps by its log d. Those by random effects follow by Z.

    With log d, every information leaves out s·∂²u, as the Gauss–Newton method does, and so cannot be negative
    where the family is log-concave.
    """

    targets: tuple[GroupTarget, ...]
    score: Floats  # (targets, cells)
    information: Floats  # (targets, targets, cells)
    cross: Floats  # (targets, cells, size): the information between each target and theta


def scores(structure: Structure, thetas: Floats, cells: Cells) -> tuple[Floats, Floats]:
    """Values (points,) and gradients (points, size) at `thetas` (points, size), in one pass."""
    if structure.sets:
        values, gradients = np.zeros(len(thetas)), np.zeros_like(thetas)
        for own_structure, own_cells, _, at in _each_set(structure, cells):
            value, gradient = scores(own_structure, thetas[:, at], own_cells)
            with np.errstate(all="ignore"):
                values += value
                gradients[:, at] += gradient
        return values, gradients
    totals = _Totals(structure, cells, len(thetas))
    with np.errstate(all="ignore"):
        if proportional_odds.applies(structure, cells):
            with suppress(proportional_odds.OutOfRange):
                values, gradients = proportional_odds.scores(
                    unpack(structure, thetas, cells.predictors), cells
                )
                return values, totals.to_theta(gradients)
        for chunk in _chunks(structure, thetas, cells, order=1):
            totals.add_scores(chunk)
        return totals.values, totals.to_theta(totals.gradients)


def cell_scores(structure: Structure, theta: Floats, cells: Cells) -> Floats:
    """(cells, size): each cell's part of the gradient."""
    if structure.sets:
        by_cell = np.zeros((len(cells), len(theta)))
        for own_structure, own_cells, rows, at in _each_set(structure, cells):
            by_cell[np.arange(len(cells))[rows, None], at] = cell_scores(own_structure, theta[at], own_cells)
        return by_cell
    totals = _Totals(structure, cells, 1)
    found = np.zeros((totals.size, len(cells)))
    with np.errstate(all="ignore"):
        for chunk in _chunks(structure, theta, cells, order=1):
            score = chunk.threshold_scores
            found[totals.thresholds(chunk), chunk.rows] = chunk.by_column(score)
            for block, place in totals.shared:
                found[place, chunk.rows] = chunk.columns(block).T * chunk.along(block.target, score)
    return totals.to_theta(found.T)


def with_cell_derivatives(
    structure: Structure, theta: Floats, cells: Cells, targets: tuple[GroupTarget, ...] = ("location",)
) -> tuple[Derivatives, CellDerivatives]:
    """`relaxed_derivatives`, and in the same pass those by each cell's own targets."""
    shape = len(targets), len(cells)
    arrays = np.zeros(shape), np.zeros((len(targets), *shape)), np.zeros((*shape, len(theta)))
    by_cell = CellDerivatives(targets, *arrays)
    return relaxed_derivatives(structure, theta, cells, by_cell), by_cell


def relaxed_derivatives(
    structure: Structure, theta: Floats, cells: Cells, by_cell: CellDerivatives | None = None
) -> Derivatives:
    """The same pass fills in `by_cell`."""
    if structure.sets:
        return _sum_over_sets(structure, theta, cells, by_cell)
    is_exact = by_cell is None or "discrimination" not in by_cell.targets
    totals = _Totals(structure, cells, 1)
    upper = np.zeros((totals.size, totals.size))  # only its upper triangle is right
    with np.errstate(all="ignore"):
        if by_cell is None and proportional_odds.applies(structure, cells):
            with suppress(proportional_odds.OutOfRange):
                point = unpack(structure, theta, cells.predictors)
                return totals.by_theta(*proportional_odds.derivatives(point, cells))
        for chunk in _chunks(structure, theta, cells, order=2):
            totals.add_scores(chunk)
            chunk.is_exact = is_exact
            own = totals.thresholds(chunk)
            _add_between_thresholds(upper[own, own], chunk)
            for number, (block, place) in enumerate(totals.shared):
                columns = chunk.columns(block)
                upper[own, place] += chunk.by_column(chunk.cross(block.target)) @ columns
                for earlier, earlier_place in totals.shared[: number + 1]:
                    weights = chunk.information(earlier.target, block.target)
                    upper[earlier_place, place] += (chunk.columns(earlier).T * weights) @ columns
            if by_cell is not None:
                _fill_cells(by_cell, totals, chunk)
        symmetric = np.where(np.tri(totals.size, dtype=bool), upper.T, upper)
        return totals.by_theta(float(totals.values[0]), totals.gradients[0], symmetric)


def _each_set(structure: Structure, cells: Cells) -> Iterator[tuple[Structure, Cells, slice | Ints, Ints]]:
    """Each submodel with its cells, their places, and its elements of theta. One category is certain."""
    for number, rows in rows_by_set(structure, cells.predictors):
        if len((one := submodels(structure)[number]).fitted):
            at = theta_of_set(structure, cells.predictors, number)
            yield one.structure, one.cells(cells[rows]), rows, at


@np.errstate(all="ignore")
def _sum_over_sets(
    structure: Structure, theta: Floats, cells: Cells, by_cell: CellDerivatives | None
) -> Derivatives:
    value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    for own_structure, own_cells, rows, at in _each_set(structure, cells):
        if by_cell is None:
            found = relaxed_derivatives(own_structure, theta[at], own_cells)
        else:
            found, own = with_cell_derivatives(own_structure, theta[at], own_cells, by_cell.targets)
            by_cell.score[:, rows], by_cell.information[..., rows] = own.score, own.information
            by_cell.cross[:, np.arange(len(cells))[rows, None], at] = own.cross
        value += found.value
        gradient[at] += found.gradient
        information[np.ix_(at, at)] += found.information
    return Derivatives(value, gradient, information)


class _Chunk:
    """Some cells at each of several points, over only the thresholds that they need.

    `order` is that of the highest derivatives that are wanted.
    """

    def __init__(
        self, structure: Structure, points: Parameters, cells: Cells, rows: slice, needed: slice, order: int
    ) -> None:
        self.rows, self.needed, self.counts = rows, needed, cells.counts[rows]
        self._predictors = predictors = cells.predictors
        x, cs, disc = predictors.x[rows], predictors.cs[rows], predictors.disc[rows]
        self.threshold_columns = np.concatenate([np.ones((len(x), 1)), -cs], axis=1)
        eta = np.dot(points.b, x.T) + predictors.offset[rows]
        self._unscaled = points.thresholds.T[needed, :, None] - eta  # τₖ − ηₖ, (thresholds, points, rows)
        if cs.shape[1]:
            self._unscaled -= points.b_cs.transpose(2, 0, 1)[needed] @ cs.T
        self.d, self._u = np.ones((1, 1)), self._unscaled
        if disc.shape[1]:
            log_d = np.dot(points.b_disc, disc.T)
            self.d = np.exp(np.minimum(log_d, _LARGEST_LOG_DISC))
            self._u = self._unscaled * self.d
        family, y = family_of(structure), cells.y[rows] - needed.start
        if order == 1:
            self.values, score = family.scores(self._u, y)
        else:
            self.by_distance = family.derivatives(self._u, y)
            self.values, score = self.by_distance.value, self.by_distance.score
        if disc.shape[1]:  # capping d changes nothing for a row that is already certain; no other may pass
            self.values[(log_d > _LARGEST_LOG_DISC) & (self.values < -_CERTAIN)] = -np.inf
        self.threshold_scores = score * (self.d * self.counts)
        self.is_exact = True  # whether the information has s·∂²u
        self._crosses: dict[Target, Floats] = {}

    def columns(self, block: SlopeBlock) -> Floats:
        return block.design(self._predictors)[self.rows]

    def by_column(self, values: Floats) -> Floats:
        """(thresholds, 1, rows) times each of `threshold_columns`, as (thresholds × columns, rows)."""
        columns = self.threshold_columns
        return values[:, 0] if columns.shape[1] == 1 else (values * columns.T).reshape(-1, len(columns))

    def along(self, target: Target, by_threshold: Floats) -> Floats:
        """From a derivative by each threshold to that by a target that all thresholds share."""
        if target == "location":
            return -by_threshold.sum(axis=0)
        return (by_threshold * self._unscaled).sum(axis=0)

    def cross(self, target: Target) -> Floats:
        """The information between each threshold and a shared target, (thresholds, 1, rows)."""
        if target not in self._crosses:
            found, weights = self.by_distance, self.counts * self.d
            if target == "location":
                self._crosses[target] = found.information_times(np.ones_like(self._u)) * (weights * -self.d)
            else:
                second = found.score if self.is_exact else 0
                self._crosses[target] = (found.information_times(self._u) - second) * weights
        return self._crosses[target]

    def information(self, first: Target, second: Target) -> Floats:
        """Between two shared targets, (rows,)."""
        if second == "location":
            first, second = second, first
        return self.along(first, self.cross(second))[0]


def _chunks(structure: Structure, thetas: Floats, cells: Cells, order: int) -> Iterator[_Chunk]:
    points, start = unpack(structure, thetas, cells.predictors), 0
    while start < len(cells):
        size = max(_CHUNK_ENTRIES // len(points), _FEWEST_ROWS)
        while True:
            y = cells.y[start : start + size]
            needed = family_of(structure).thresholds_needed(int(y.min()), int(y.max()))
            entries = len(y) * len(points) * (needed.stop - needed.start)
            if size < 2 * _FEWEST_ROWS or entries <= _CHUNK_ENTRIES:
                break
            size //= 2
        yield _Chunk(structure, points, cells, slice(start, start + size), needed, order)
        start += size


class _Totals:
    """Sums over chunks, in an order that keeps a chunk's thresholds together: by threshold and then by
    `threshold_columns`, followed by each block whose target all thresholds share.
    """

    def __init__(self, structure: Structure, cells: Cells, points: int) -> None:
        self._basis, self._width = threshold_basis(structure), 1 + cells.predictors.cs.shape[1]
        self._layout = Layout.of(structure, cells.predictors)
        self.size = len(self._basis) * self._width
        self.shared: list[tuple[SlopeBlock, slice]] = []
        for block in SLOPE_BLOCKS:
            if not block.is_by_threshold and (columns := block.design(cells.predictors).shape[1]):
                self.shared.append((block, slice(self.size, self.size + columns)))
                self.size += columns
        self.values, self.gradients = np.zeros(points), np.zeros((points, self.size))

    def thresholds(self, chunk: _Chunk) -> slice:
        return slice(chunk.needed.start * self._width, chunk.needed.stop * self._width)

    def add_scores(self, chunk: _Chunk) -> None:
        score, points = chunk.threshold_scores, len(self.values)
        self.values += chunk.values @ chunk.counts
        own = (score.reshape(-1, len(chunk.counts)) @ chunk.threshold_columns).reshape(len(score), points, -1)
        self.gradients[:, self.thresholds(chunk)] += own.swapaxes(0, 1).reshape(points, -1)
        for block, place in self.shared:
            self.gradients[:, place] += chunk.along(block.target, score) @ chunk.columns(block)

    def by_theta(self, value: float, gradient: Floats, information: Floats) -> Derivatives:
        """From derivatives in this order."""
        return Derivatives(
            value, self.to_theta(gradient[None])[0], self.to_theta(self.to_theta(information).T)
        )

    def to_theta(self, matrix: Floats) -> Floats:
        """Derivatives in this order, along the last axis, as derivatives by theta."""
        layout, count = self._layout, len(self._basis)
        own = matrix[:, : count * self._width].reshape(len(matrix), count, self._width)
        result = np.empty((len(matrix), layout.size))
        result[:, layout.alpha] = own[:, :, 0] @ self._basis
        result[:, layout.b_cs] = own[:, :, 1:].swapaxes(1, 2).reshape(len(matrix), count * (self._width - 1))
        for block, place in self.shared:
            result[:, layout.slopes(block)] = matrix[:, place]
        return result


def _add_between_thresholds(block: Floats, chunk: _Chunk) -> None:
    found, weights, columns = chunk.by_distance, chunk.counts * chunk.d**2, chunk.threshold_columns
    threshold = np.arange(len(block)) // columns.shape[1]
    block[threshold[:, None] == threshold] += (chunk.by_column(found.diagonal * weights) @ columns).ravel()
    if found.coupling is not None:
        earlier, later = found.coupling
        products = chunk.by_column(earlier * weights) @ chunk.by_column(later).T
        block += np.where(threshold[:, None] < threshold, products, 0)


def _fill_cells(out: CellDerivatives, totals: _Totals, chunk: _Chunk) -> None:
    for number, target in enumerate(out.targets):
        cross = np.zeros((totals.size, len(chunk.counts)))
        cross[totals.thresholds(chunk)] = chunk.by_column(chunk.cross(target))
        for block, place in totals.shared:
            cross[place] = chunk.columns(block).T * chunk.information(target, block.target)
        out.cross[number, chunk.rows] = totals.to_theta(cross.T)
        out.score[number, chunk.rows] = chunk.along(target, chunk.threshold_scores)[0]
        out.information[number, :, chunk.rows] = [chunk.information(target, other) for other in out.targets]
