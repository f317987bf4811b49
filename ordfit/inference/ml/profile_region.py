"""The region of high likelihood that a profile interval spans.

An end of an interval is the most extreme slope in the region where the log-likelihood is within z²/2 of
its maximum. A quadratic model around any point makes that region an ellipsoid, whose extreme is known;
moving there and repeating solves for the end directly, with no fit along the way (Venzon and Moolgavkar
1988). An end's *height* is its slope in the user's units, negated for a lower end, so each is a maximum.
"""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import crosses
from ordfit.inference.optimiser import (
    NEGLIGIBLE,
    OptimiseResult,
)

_UNBOUNDED = 1e6  # standard errors from the estimate
_RAY_TOLERANCE, _RAY_ROUNDING = 1e-7, 1e-12  # relative, of the last step and of the bracket along a ray
_RAY_GROWTH = 4  # the most by which one step multiplies the way along a ray
_ZOOMS, _ZOOM = 5, 32  # grids over a circle, each this many times finer: an angle to 1e-7


class HigherPoint(Exception):
    """A profile met a higher likelihood than the estimate's, so the fit must start again from there."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective, self.theta = objective, theta


@dataclass(frozen=True)
class Region:
    """Where the log-likelihood is at least `level`, as seen from `top`, which is inside."""

    objective: Objective
    top: OptimiseResult
    level: float
    ceiling: float  # a value above this is a HigherPoint

    @property
    def rows(self) -> Floats:
        """(ends, size): for `heights`, lower ends first."""
        return np.concatenate([-self.objective.slope_rows, self.objective.slope_rows])

    def scores(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, gradients = self.objective.scores(thetas)
        for theta in thetas[values > self.ceiling]:
            if not crosses(self.objective, theta):
                raise HigherPoint(self.objective, theta)
        return values, gradients

    def heights(self, rows: Floats, thetas: Floats) -> Floats:
        return (rows * thetas).sum(axis=-1) * np.exp(-thetas @ self.objective.disc_centring)

    def is_unbounded_at(self, theta: Floats) -> bool:
        return bool(self.top.length(theta - self.top.theta) > _UNBOUNDED)

    def is_at_a_cliff(self, theta: Floats) -> bool:
        """Whether an edge is one where a row of vast discrimination turns from certain to impossible.

        No derivative shows which way such an edge runs, so a short step there is no sign of an end.
        """
        has_disc = len(self.objective.disc_mean) > 0
        return has_disc and not abs(self.scores(theta[None])[0][0] - self.level) < NEGLIGIBLE

    def next_ends(self, rows: Floats, at: Floats, values: Floats, gradients: Floats, root: Floats) -> Floats:
        """The extremes of the ellipsoids that stand for the region around each point."""
        whitened = gradients @ root
        centres = at + whitened @ root.T
        radii = np.sqrt(np.maximum(2 * (values - self.level) + np.square(whitened).sum(axis=1), 0))
        return centres + radii[:, None] * extremes(rows, self.objective.disc_centring, centres, root, radii)

    def edge(self, through: Floats) -> Floats | None:
        """Where the ray from the estimate leaves the region, by Newton's method within a bracket."""
        ray, drop = through - self.top.theta, self.top.value - self.level
        inside, outside, t = 0.0, np.inf, 1.0
        while t < _UNBOUNDED:
            (value,), (gradient,) = self.scores((self.top.theta + t * ray)[None])
            inside, outside = (t, outside) if value > self.level else (inside, t)
            fallen = max(self.top.value - value, 0)  # its root is nearly linear in t
            step = 2 * (fallen - np.sqrt(fallen * drop)) / (gradient @ ray)
            if abs(step) < _RAY_TOLERANCE * t:
                return self.top.theta + (t + step) * ray
            if outside - inside < _RAY_ROUNDING * t:
                return self.top.theta + inside * ray
            most = _RAY_GROWTH * t
            t = t + step if inside < t + step < min(outside, most) else min((inside + outside) / 2, most)
        return None


def extremes(rows: Floats, disc_centring: Floats, centres: Floats, root: Floats, radii: Floats) -> Floats:
    """The directions from the centres, per unit of radius, to the greatest heights on their ellipsoids."""
    along = rows @ root
    errors = np.linalg.norm(along, axis=1, keepdims=True)
    along /= errors
    if not disc_centring.any():
        return along @ root.T
    # The height depends on two directions only, so its maximum lies on a circle: search that by zooming in.
    centring_along = along @ (disc_centring @ root)[:, None]
    across = disc_centring @ root - centring_along * along
    centring_across = np.linalg.norm(across, axis=1, keepdims=True)
    middle, radius = (rows * centres).sum(axis=1, keepdims=True), radii[:, None]
    best = np.zeros_like(radius)
    for width in np.pi / _ZOOM ** np.arange(_ZOOMS):
        angles = best + width * np.linspace(-1, 1, 2 * _ZOOM + 1)
        cos, sin = radius * np.cos(angles), radius * np.sin(angles)
        heights = (middle + errors * cos) * np.exp(-centring_along * cos - centring_across * sin)
        best = np.take_along_axis(angles, heights.argmax(axis=1, keepdims=True), axis=1)
    return (np.cos(best) * along + np.sin(best) * across / centring_across) @ root.T
