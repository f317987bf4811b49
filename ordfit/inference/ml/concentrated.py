"""The likelihood of a continuous response, concentrated on the parameters that its result lists.

A cumulative model has a threshold between every two values, but a cell touches only the two beside its own.
So their information is tridiagonal, and a Newton step in them takes time linear in their number (Liu,
Shepherd, Li and Harrell 2017, Modeling continuous response variables using ordinal regression). Here all but
the thresholds between the response's intervals are maximised out. What is left is a function of an ordinary,
small theta, whose information is the Schur complement: it has the full model's maximum, covariance and
profiles.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, sparse
from scipy.linalg import lapack

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.base import FAR
from ordfit.families.structure import Structure
from ordfit.likelihood.collapse import totals
from ordfit.likelihood.coordinates import Layout, threshold_basis
from ordfit.likelihood.derivatives import Derivatives
from ordfit.likelihood.values import Cells

# Decrements at which one more Newton step is taken on trust. It leaves an error of about their 1.5th power.
_FOR_DERIVATIVES = 1e-12
_FOR_SCORES = 1e-5
_FIRST_PASSES, _MOST_PASSES = 40, 150  # over the cells, from the first start and from the second
_LEAST_GAP = 1e-8  # in the second
_SHRINKING = 0.8  # under 1, so that a short step is never changed
_FREELY_SHRUNK = 0.6  # a gap that keeps this share of its width is not held back by that
_AT_THE_ENDS = 1e-12  # rounding, in the link's units
_ARMIJO = 0.1
_VALUE_ROUNDING = 1e-12  # relative
_DECREMENT_ROUNDING = 1e-18  # likewise
_LEAST_INFORMATION = 1e-12  # of a threshold that lies far out in a tail for the cells on both its sides
_RADIUS = 1.5  # in the link's units: a step that an exponential tail still makes whole
_CONVEX_SHARES = (0, 0.1, 0.3, 1, 2)  # of a threshold's negative information, added until none is left


@dataclass(frozen=True)
class Solution:
    """The best thresholds for one theta."""

    theta: Floats
    derivatives: Derivatives
    thresholds: Floats  # (values − 1,)
    regression: Floats  # (values − 1, size): their derivatives by theta
    factor: Floats  # see `Continuum.factor`


class Concentrated:
    """Each solve starts from the highest solution so far, and so usually takes one pass over the cells."""

    def __init__(self, structure: Structure, cells: Cells) -> None:
        assert cells.response is not None
        self.cells, self.family = cells, family_of(structure)
        is_first = np.r_[True, cells.response[1:] > cells.response[:-1]]
        self.values, self.ranks = cells.response[is_first], np.cumsum(is_first) - 1
        self.listed: Ints = np.flatnonzero(np.diff(cells.y[is_first]))
        self._interval = cells.y[is_first][1:-1]  # of each gap between two thresholds
        self._layout, self._basis = Layout.of(structure, cells.predictors), threshold_basis(structure)
        self.counts = self.by_value(cells.counts)
        self._highest: Solution | None = None

    def derivatives(self, theta: Floats) -> Derivatives:
        if solution := self.solve(theta):
            return solution.derivatives
        return Derivatives(-np.inf, 0 * theta, np.zeros((len(theta), len(theta))))

    @np.errstate(all="ignore")
    def scores(self, theta: Floats) -> tuple[float, Floats]:
        point = self._maximum(theta, _FOR_SCORES)
        return (-np.inf, 0 * theta) if point is None else (point.best_value, self._gradient(point))

    @np.errstate(all="ignore")
    def solve(self, theta: Floats) -> Solution | None:
        """None where the likelihood is 0."""
        if (point := self._maximum(theta, _FOR_DERIVATIVES)) is None:
            return None
        own, cross = self._information(point)
        regression = -point.solve(cross)
        derivatives = Derivatives(point.best_value, self._gradient(point), own + cross.T @ regression)
        regression[self.listed, self._layout.alpha] = self._basis
        pivots, multipliers = point.factors
        factor = np.array([np.r_[0, multipliers * np.sqrt(pivots[:-1])], np.sqrt(pivots)])
        solution = Solution(theta, derivatives, point.thresholds + point.step, regression, factor)
        highest = self._highest
        if derivatives.is_finite and (highest is None or derivatives.value > highest.derivatives.value):
            self._highest = solution
        return solution

    def cell_scores(self, theta: Floats) -> Callable[[slice], Floats]:
        """The efficient scores of one observation in each cell, which allow for the thresholds between."""
        solution, predictors, layout = self.solve(theta), self.cells.predictors, self._layout
        assert solution is not None
        point = _Point(self, solution.thresholds, *self._eta_and_d(theta))
        scores, regression = point.scores / self.cells.counts, np.pad(solution.regression, [(1, 1), (0, 0)])

        def of_cells(some: slice) -> Floats:
            own = scores[:, some, None]
            found = (own * regression[self.sides[:, some]]).sum(axis=0)
            found[:, layout.b] -= own.sum(axis=0) * predictors.x[some]
            by_log_d = (own * point.unscaled[:, some, None]).sum(axis=0)
            found[:, layout.b_disc] += by_log_d * predictors.disc[some]
            return found

        return of_cells

    def by_value(self, by_cell: Floats) -> Floats:
        return totals(self.ranks, by_cell, len(self.values))

    def by_threshold(self, sides: Floats) -> Floats:
        """Sums over the cells of values at their lower and upper thresholds, (2, cells)."""
        return self.by_value(sides[0])[1:] + self.by_value(sides[1])[:-1]

    def at_sides(self, by_threshold: Floats) -> Floats:
        """(2, cells). Beyond the two ends it is 0."""
        return np.concatenate([[0], by_threshold, [0]]).take(self.sides)

    @cached_property
    def sides(self) -> Ints:
        """(2, cells): the places of each cell's two thresholds, among all those and one more at each end."""
        return np.array([self.ranks, self.ranks + 1])

    def _eta_and_d(self, theta: Floats) -> tuple[Floats, Floats]:
        predictors = self.cells.predictors
        d = np.exp(predictors.disc @ theta[self._layout.b_disc]) if predictors.disc.shape[1] else np.ones(1)
        return predictors.x @ theta[self._layout.b] + predictors.offset, d

    def _maximum(self, theta: Floats, tolerance: float) -> "_Point | None":
        ends = self._basis @ theta[self._layout.alpha]
        if len(ends) != len(self.listed) or not (np.diff(ends) > 0).all():
            return None
        eta, d = self._eta_and_d(theta)
        found = self._maximise(_Point(self, self._start(theta, ends), eta, d), tolerance, _FIRST_PASSES)
        return found or self._maximise(
            _Point(self, self._latent_start(eta, d, ends), eta, d), tolerance, _MOST_PASSES
        )

    def _maximise(self, here: "_Point", tolerance: float, passes: int) -> "_Point | None":
        """Newton's method, with each step halved until it meets the Armijo condition."""
        share, ends = 1.0, here.thresholds[self.listed]
        for _ in range(passes):
            if not np.isfinite(here.value + here.decrement):
                break
            if here.decrement < max(tolerance, _DECREMENT_ROUNDING * abs(here.value)):
                return here
            step = share * here.safe_step
            there = _Point(self, self._moved(here.thresholds, step, ends), here.eta, here.d)
            least = here.value - _VALUE_ROUNDING * abs(here.value) + _ARMIJO * step @ here.gradient
            here, share = (there, 1.0) if there.value >= least else (here, share / 2)
        return None

    def _start(self, theta: Floats, ends: Floats) -> Floats:
        if highest := self._highest:
            return self._moved(highest.thresholds, highest.regression @ (theta - highest.theta), ends)
        marginal = self.family.link.quantile(np.cumsum(self.counts)[:-1] / self.counts.sum())
        spread = np.ptp(ends) / np.ptp(marginal[self.listed]) if len(ends) > 1 else 1.0
        return self._moved(spread * marginal, 0 * marginal, ends)

    def _latent_start(self, eta: Floats, d: Floats, ends: Floats) -> Floats:
        """Where one draw of the latent variable has the observed shares.

        It is rougher than `_start`, but finds the wide gaps that lie between groups of rows.
        """
        latent = eta + self.family.link.quantile(np.random.default_rng(0).random(len(eta))) / d
        order = latent.argsort()
        counts = self.cells.counts[order]
        thresholds = np.interp(np.cumsum(self.counts)[:-1], np.cumsum(counts) - counts / 2, latent[order])
        thresholds += _LEAST_GAP * np.arange(len(thresholds))
        return self._moved(thresholds, 0 * thresholds, ends)

    def _moved(self, thresholds: Floats, step: Floats, ends: Floats) -> Floats:
        """By `step`, but never out of order, and with the listed ones at `ends`.

        A gap that the step would all but close stops near where its own term of the likelihood, count ×
        log(gap), would take it. Isotonic regression makes that room by moving only its neighbours.
        """
        before, moved = np.diff(thresholds), thresholds + step
        if np.abs(moved[self.listed] - ends).max() < _AT_THE_ENDS:
            moved[self.listed] = ends
            if (np.diff(moved) > _FREELY_SHRUNK * before).all():
                return moved
        gaps = np.diff(moved)
        least = _SHRINKING * before * before / (2 * before - np.minimum(gaps, before))
        if (gaps < least).any():
            beyond = optimize.isotonic_regression(np.r_[0, np.cumsum(gaps - least)]).x
            gaps = least + np.diff(beyond)
        stretch = np.diff(ends) / np.bincount(self._interval, gaps, len(ends) + 1)[1:-1]
        moved = np.r_[0, np.cumsum(gaps * np.r_[1, stretch, 1][self._interval])]
        moved += ends[0] - moved[self.listed[0]]
        moved[self.listed] = ends
        return moved

    def _gradient(self, point: "_Point") -> Floats:
        """After the point's step, to first order."""
        predictors, change = self.cells.predictors, self.at_sides(point.step)
        scores = point.scores - point.information_times(change)
        gradient = [self.by_threshold(scores)[self.listed] @ self._basis, -scores.sum(axis=0) @ predictors.x]
        if predictors.disc.shape[1]:
            gradient.append((scores * (point.unscaled + change)).sum(axis=0) @ predictors.disc)
        return np.concatenate(gradient)

    def _information(self, point: "_Point") -> tuple[Floats, Floats]:
        """That of theta (size, size), and between it and the thresholds that are not listed.

        The chain rule is that of `likelihood.derivatives`.
        """
        layout, listed = self._layout, self.listed
        x, z = self.cells.predictors.x, self.cells.predictors.disc
        location = -point.information_times(np.ones((2, 1)))
        disc = point.information_times(point.unscaled) - point.scores
        diagonal, beside = point.tridiagonal
        by_listed, columns = np.zeros((len(diagonal) + 2, len(listed))), np.arange(len(listed))
        for row, entries in enumerate((np.r_[0, beside], diagonal, np.r_[beside, 0])):
            by_listed[listed + row, columns] = entries[listed]
        cross = np.hstack([by_listed[1:-1] @ self._basis, self._summed(location, x), self._summed(disc, z)])
        own = np.zeros((layout.size, layout.size))
        own[layout.alpha] = self._basis.T @ cross[listed]
        own[layout.b, layout.b] = (x.T * -location.sum(axis=0)) @ x
        own[layout.b, layout.b_disc] = (x.T * -disc.sum(axis=0)) @ z
        own[layout.b_disc, layout.b_disc] = (z.T * (disc * point.unscaled).sum(axis=0)) @ z
        cross[listed] = 0
        return np.triu(own) + np.triu(own, 1).T, cross

    def _summed(self, sides: Floats, columns: Floats) -> Floats:
        """`by_threshold` of `sides` times each column."""
        entries = sides.T.ravel(), self.sides.T.ravel(), 2 * np.arange(len(columns) + 1)
        matrix = sparse.csc_array(entries, shape=(len(self.values) + 1, len(columns)))
        return np.asarray(matrix @ columns)[1:-1]


class _Point:
    """The likelihood as a function of the thresholds alone, to second order. Arrays are (2, cells), for the
    thresholds below and above each cell, and have its count and its discrimination applied.
    """

    def __init__(self, likelihood: Concentrated, thresholds: Floats, eta: Floats, d: Floats) -> None:
        self._likelihood, self.thresholds, counts = likelihood, thresholds, likelihood.cells.counts
        self.eta, self.d = eta, d
        self.unscaled = likelihood.at_sides(thresholds) - eta  # τ − η
        u = self.unscaled * d
        lowest, highest = np.searchsorted(likelihood.ranks, [1, len(thresholds)])
        u[0, :lowest], u[1, highest:] = -FAR, FAR
        found = likelihood.family.derivatives(u[:, None], np.ones(1, np.int64))
        assert found.coupling is not None
        self.value = float(found.value[0] @ counts)
        self.scores = found.score[:, 0] * (counts * d)
        self._diagonal = found.diagonal[:, 0] * (counts * d * d)
        self._coupling = found.coupling[0][0, 0] * (counts * d * d)

    def information_times(self, sides: Floats) -> Floats:
        return self._diagonal * sides + self._coupling * sides[::-1]

    @cached_property
    def tridiagonal(self) -> tuple[Floats, Floats]:
        likelihood = self._likelihood
        return likelihood.by_threshold(self._diagonal), likelihood.by_value(self._coupling)[1:-1]

    @cached_property
    def factors(self) -> tuple[Floats, Floats]:
        return self._factored(_LEAST_INFORMATION * self._likelihood.counts[1:])

    def _factored(self, damping: Floats) -> tuple[Floats, Floats]:
        """D and L of LDL′, with the listed thresholds held. No entry beside the diagonal is positive, so the
        matrix is positive definite once no row's sum is negative.
        """
        listed, (diagonal, beside) = self._likelihood.listed, self.tridiagonal
        diagonal, beside = diagonal + damping, np.concatenate([[0], beside, [0]])
        diagonal[listed], beside[listed], beside[listed + 1] = 1, 0, 0
        deficits = np.maximum(-diagonal - beside[1:] - beside[:-1], 0)
        for share in _CONVEX_SHARES:
            pivots, multipliers, failed = lapack.dpttrf(diagonal + share * deficits, beside[1:-1])
            if not failed:
                break
        return pivots, multipliers

    @cached_property
    def safe_step(self) -> Floats:
        """A threshold far into a tail has no curvature, and its vast step would hold all the others back.

        So each gets as much as keeps it within a radius. Cauchy's tails are safe for half the way to a cell.
        """
        likelihood, radius = self._likelihood, np.full(len(self.step), _RADIUS / np.median(self.d))
        if not likelihood.family.is_log_concave:
            radius += likelihood.by_threshold(np.abs(self.unscaled)) / likelihood.by_threshold(
                np.full_like(self.unscaled, 2)
            )
        if (np.abs(self.step) < radius).all():
            return self.step
        gaps = np.pad(np.diff(self.thresholds), 1, constant_values=np.inf)
        pulls = np.abs(self.gradient) * np.minimum(np.minimum(gaps[1:], gaps[:-1]) / radius, 1)
        curvatures = likelihood.by_threshold(self.information_times(np.ones((2, 1)))).clip(0)
        damping = np.maximum(pulls / radius - curvatures, _LEAST_INFORMATION * likelihood.counts[1:])
        return lapack.dpttrs(*self._factored(damping), self.gradient)[0]

    def solve(self, right: Floats) -> Floats:
        return lapack.dpttrs(*self.factors, right)[0]

    @cached_property
    def gradient(self) -> Floats:
        gradient = self._likelihood.by_threshold(self.scores)
        gradient[self._likelihood.listed] = 0
        return gradient

    @cached_property
    def step(self) -> Floats:
        return self.solve(self.gradient)

    @cached_property
    def decrement(self) -> float:
        return float(self.step @ self.gradient)

    @property
    def best_value(self) -> float:
        """After the step."""
        return self.value + self.decrement / 2
