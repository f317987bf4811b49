"""The coordinates in which proposals are drawn, chosen so that the posterior is near to normal in them.

A *point* is theta, then the group term's SDs, then the inverse tanh of its correlation. A gap between
thresholds and an SD enter by their cube roots, since each is about gamma distributed and a gamma's cube root
is about normal (Wilson and Hilferty 1931). A monotonic effect enters by its free coordinates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ordfit.arrays import Floats, Ints
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.posterior.density import PosteriorDensity

_POWER = 3


@dataclass(frozen=True)
class Values:
    """The parameters at some points, in working coordinates."""

    theta: Floats  # (points, size)
    covariance: Floats  # (points, values): as `GroupCovariance.values`; no columns without a group term

    def __len__(self) -> int:
        return len(self.theta)


@dataclass(frozen=True)
class Coordinates:
    density: PosteriorDensity

    def values(self, points: Floats) -> Values:
        theta, covariance = (part.copy() for part in np.split(points, [self.density.layout.size], axis=1))
        theta[:, self._gaps] **= _POWER
        for steps in self.density.monotonic:
            theta[:, steps.at] = steps.from_free(theta[:, steps.at])
        covariance[:, : self._sds] = _POWER * np.log(covariance[:, : self._sds])
        return Values(theta, covariance)

    def log_jacobian(self, points: Floats) -> Floats:
        """Of the map onto the gaps and the log SDs, up to a constant. It is NaN outside their range."""
        sds = points[:, self.density.layout.size :][:, : self._sds]
        return (_POWER - 1) * np.log(points[:, self._gaps]).sum(axis=1) - np.log(sds).sum(axis=1)

    def approximation(self, mode: Mode) -> tuple[Floats, Floats]:
        """Laplace's, as the point at its centre and a square root of its covariance."""
        centre, jacobian = mode.theta.copy(), np.eye(len(mode.theta))
        centre[self._gaps] **= 1 / _POWER
        jacobian[self._gaps] /= _POWER * centre[self._gaps, None] ** (_POWER - 1)
        for steps in self.density.monotonic:
            centre[steps.at] = steps.free(mode.theta)
            jacobian[np.ix_(steps.at, steps.at)] = steps.free_jacobian(mode.theta)
        centre, root = centre + jacobian @ mode.step, jacobian @ mode.root
        for covariance in mode.random.covariances if mode.random else ():
            own, own_root = covariance.values.copy(), np.linalg.cholesky(covariance.uncertainty)
            own[: self._sds] = covariance.sds ** (1 / _POWER)
            own_root[: self._sds] *= own[: self._sds, None] / _POWER
            centre, root = np.concatenate([centre, own]), block_diag(root, own_root)
        return centre, root

    @cached_property
    def _gaps(self) -> Ints:
        """Under `cs()` a gap's least width depends on the slopes, so it stays as it is."""
        ordering = self.density.ordering
        return ordering.gap_of[:0] if ordering.depends_on_slopes else np.unique(ordering.gap_of)

    @property
    def _sds(self) -> int:
        return sum(term.random.size for term in self.density.terms)
