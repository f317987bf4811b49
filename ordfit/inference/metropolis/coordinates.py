"""The coordinates in which proposals are drawn, chosen so that the posterior is near to normal in them.

A *point* is theta, then the group term's SDs, then the inverse tanh of its correlation. A gap between
thresholds enters by its cube root, since it is about gamma distributed and a gamma's cube root is about
normal (Wilson and Hilferty 1931). An SD enters by a Box–Cox power that does the same. With a group term,
theta moves further from its mode as the SDs grow, as in step 2 of the change of variables in docs/sampler.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from ordfit.arrays import Floats, Ints
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.laplace.covariance import GroupCovariance
from ordfit.inference.laplace.directions import independent_directions
from ordfit.inference.posterior.density import PosteriorDensity

_POWER = 3
_ERRORS_TO_INFINITY = 6.0  # a negative power puts an infinite SD at least this many standard errors away
_LARGEST_SD_POWER = 0.5  # with a larger one, too many proposals of a small SD would be negative


@dataclass(frozen=True)
class PointValues:
    """The parameters at some points, in working coordinates."""

    theta: Floats  # (points, size)
    covariance: Floats  # (points, values): as `GroupCovariance.values`; no columns without a group term
    log_jacobian: Floats  # (points,): of the map onto those, up to a constant; NaN outside their range

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, points: Ints) -> "PointValues":
        return PointValues(self.theta[points], self.covariance[points], self.log_jacobian[points])


class Coordinates:
    """In them, Laplace's approximation has the mean `centre` and the covariance `root` @ `root`.T."""

    def __init__(self, density: PosteriorDensity, mode: Mode) -> None:
        # Under `cs()` a gap's least width depends on the slopes, so it stays as it is.
        ordering = density.ordering
        self._gaps = ordering.gap_of[:0] if ordering.depends_on_slopes else np.unique(ordering.gap_of)
        centre, slopes = mode.theta.copy(), np.ones(len(mode.theta))
        centre[self._gaps] **= 1 / _POWER
        slopes[self._gaps] = _POWER * centre[self._gaps] ** (_POWER - 1)
        directions, self._prior_share, self._variance_share = independent_directions(mode)
        self._theta, self._directions = centre + mode.step / slopes, directions / slopes[:, None]
        self.centre, self.root = self._theta, self._directions
        self._sds = self._sd_powers = np.zeros(0)
        if mode.random:
            (covariance,), (information,) = mode.random.covariances, mode.random.information
            self._sds, self._sd_powers = covariance.sds, _sd_powers(covariance, information)
            # Relative to the mode, every power of an SD is its logarithm to first order.
            own = np.concatenate([0 * self._sds, covariance.values[len(self._sds) :]])
            self.centre = np.concatenate([self.centre, own])
            self.root = block_diag(self.root, np.linalg.cholesky(covariance.uncertainty))

    def values(self, points: Floats) -> PointValues:
        theta, powers, correlations = np.split(points, np.cumsum([len(self._theta), len(self._sds)]), axis=1)
        ratios = special.inv_boxcox(powers, self._sd_powers)  # of each SD to that at the mode
        theta, log_jacobian = theta.copy(), np.zeros(len(points))
        if len(self._sds):
            theta, log_jacobian = self._widened(theta, ratios)
        log_jacobian += (_POWER - 1) * np.log(theta[:, self._gaps]).sum(axis=1)
        log_jacobian -= np.log(ratios) @ self._sd_powers
        theta[:, self._gaps] **= _POWER
        return PointValues(theta, np.hstack([np.log(ratios * self._sds), correlations]), log_jacobian)

    def has_infinite_sd(self, points: Floats) -> bool:
        """Whether any lies past the finite value to which a negative power takes an infinite SD."""
        powers = points[:, len(self._theta) :][:, : len(self._sds)]
        return bool(((powers > 0) & (powers * self._sd_powers <= -1)).any())

    def _widened(self, theta: Floats, ratios: Floats) -> tuple[Floats, Floats]:
        """With the log of that step's Jacobian."""
        variances = np.column_stack([np.square(ratios), np.ones(len(ratios))]) @ self._variance_share.T
        widths = (self._prior_share + (1 - self._prior_share) / variances) ** -0.5
        along = np.linalg.solve(self._directions, (theta - self._theta).T).T
        return self._theta + (along * widths) @ self._directions.T, np.log(widths).sum(axis=1)


def _sd_powers(covariance: GroupCovariance, information: Floats) -> Floats:
    """In a linear model 1 / (σ² + a level's sampling variance) is gamma distributed. This power of σ has the
    curvature of that one's cube root, where a level's reliability is σ²'s share of the sum.
    """
    unexplained = np.diag(covariance.conditional(information).mean(axis=0)) / np.square(covariance.sds)
    errors = np.sqrt(np.diag(covariance.uncertainty))[: covariance.term.size]  # of the log SDs
    return np.clip(2 - 8 / 3 * (1 - unexplained), -1 / (_ERRORS_TO_INFINITY * errors), _LARGEST_SD_POWER)
