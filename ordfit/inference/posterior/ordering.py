"""The constraint that cumulative thresholds are in order at every observed row."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull, QhullError

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.coordinates import gap_elements, gap_map
from ordfit.likelihood.derivatives import Derivatives
from ordfit.likelihood.threshold_sets import neighbours
from ordfit.likelihood.values import Predictors

_HULL_COLUMNS = 3  # in more dimensions, a hull's facets can grow as the square of its points
_MOST_NARROWING = 2.0  # of a gap's logarithm, in one of Newton's steps
_MOST_CLOSING = 0.9  # of a gap, in a jump to a new start
_BOUNDARY_DRAWS = 1000
_AT_BOUNDARY = 0.25  # a gap this many of its posterior SDs wide, or less


@dataclass(frozen=True)
class Ordering:
    """`extreme_rows @ gaps[k] @ theta` must be positive. A family with unordered thresholds has no gaps."""

    gaps: Floats  # (gaps, 1 + cs columns, theta)
    gap_of: Ints  # the element of theta that widens each gap
    extreme_rows: Floats  # rows [1, −cs], such that thresholds in order at these are in order at all

    @classmethod
    def of(cls, structure: Structure, predictors: Predictors) -> Self:
        count = len(neighbours(structure)[0]) if family_of(structure).has_ordered_thresholds else 0
        gaps = gap_map(structure, predictors)[:count]
        points = _extreme_points(predictors.cs) if count else predictors.cs[:1]
        return cls(gaps, gap_elements(structure)[:count], np.column_stack([np.ones(len(points)), -points]))

    @property
    def depends_on_slopes(self) -> bool:
        return self.extreme_rows.shape[1] > 1

    def widths(self, theta: Floats) -> Floats:
        """(gaps, extreme rows)."""
        return self.gaps @ theta @ self.extreme_rows.T

    def are_in_order(self, thetas: Floats) -> NDArray[np.bool_]:
        """Whether every width is positive, at each of (points, theta)."""
        in_order = np.ones(len(thetas), bool)
        for gap in self.gaps:
            own = gap @ thetas.T
            for rows in chunks(len(self.extreme_rows), len(thetas)):
                in_order &= (self.extreme_rows[rows] @ own).min(axis=0) > 0
        return in_order

    def barrier(self, theta: Floats) -> Derivatives:
        """−log Σ 1/width over the extreme rows, for each distinct gap.

        It stands for the Jacobian of a map onto positive gaps, so the mode found is that of their logs.
        """
        value, rows = 0.0, self.extreme_rows
        gradients, curvatures = np.zeros(self.gaps.shape[:2]), np.zeros(self.gaps.shape)
        shares = 1 / np.bincount(self.gap_of)[self.gap_of]  # structured thresholds repeat their gaps
        for k, (gap, share) in enumerate(zip(self.gaps, shares, strict=True)):
            widths = rows @ (gap @ theta)
            if widths.min() <= 0:
                return Derivatives(-np.inf, theta, np.eye(len(theta)))
            total = (1 / widths).sum()
            value -= share * np.log(total)
            gradient = (widths**-2 / total) @ rows
            curvature = 2 * (rows.T * (widths**-3 / total)) @ rows - np.outer(gradient, gradient)
            gradients[k], curvatures[k] = share * gradient, share * curvature @ gap
        flat = self.gaps.reshape(-1, len(theta))
        return Derivatives(value, gradients.ravel() @ flat, flat.T @ curvatures.reshape(flat.shape))

    def moved(self, theta: Floats, step: Floats) -> Floats:
        """theta + step, but a gap that is an element of theta narrows on the log scale, never to 0."""
        moved = theta + step
        if not self.depends_on_slopes:
            gaps = self.gap_of[step[self.gap_of] < 0]
            moved[gaps] = theta[gaps] * np.exp(np.maximum(step[gaps] / theta[gaps], -_MOST_NARROWING))
        return moved

    def shortened(self, theta: Floats, step: Floats) -> Floats:
        """As much of the step as keeps every gap open."""
        closing = np.max(-self.widths(step) / self.widths(theta), initial=0)
        return step * _MOST_CLOSING / max(closing, _MOST_CLOSING)

    def boundary_share(self, thetas: Floats) -> float:
        """The largest share of draws in which `cs()` nearly closes one gap at some row."""
        shares = [0.0]
        for gap in self.gaps if self.depends_on_slopes else ():
            draws = thetas[:: max(1, len(thetas) // _BOUNDARY_DRAWS)] @ gap.T
            narrowest = np.array([(self.extreme_rows @ draw).min() for draw in draws])
            shares.append(float(np.mean(narrowest < _AT_BOUNDARY * narrowest.std())))
        return max(shares)


def _extreme_points(cs: Floats) -> Floats:
    """The vertices of their convex hull, or all the distinct rows where that is not worth finding."""
    points = np.unique(cs, axis=0) if cs.shape[1] else cs[:1]
    if cs.shape[1] == 1:
        return points[[0, -1]]
    if 1 < cs.shape[1] <= _HULL_COLUMNS:
        with suppress(QhullError):  # too few or too flat for a hull
            return points[ConvexHull(points).vertices]
    return points
