"""The proposal: a normal distribution, mixed with a little of Student's t to give it heavier tails."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ordfit.arrays import Floats, Ints

# The t bounds the weights of any posterior with lighter tails than its own (Hesterberg 1995). In many
# dimensions most of its draws are rejected, so it has a small share.
_HEAVY_SHARE, _DEGREES_OF_FREEDOM = 0.05, 4.0
_MOST_DIMENSIONS_PAIRED = 24  # with more, a refit of every covariance would need too large a pilot
_PILOT_PER_COEFFICIENT = 2.5
_MOST_RESCALING = 3.0  # of any direction, in one refit
_TEMPERS = 0.5 ** np.arange(16)  # powers of the weights, of which a refit takes the first that leaves
_FITTED_SHARE = 0.7  # this share of the pilot in effect


@dataclass(frozen=True)
class Proposal:
    centre: Floats
    root: Floats  # root @ root.T is the normal's covariance, and the t's scale
    variance_parameters: int  # the last dimensions, which Laplace's approximation takes to be independent

    def draw(self, count: int, random: np.random.Generator, heavy_tails: bool = True) -> Floats:
        """(count, dimensions)."""
        z = random.standard_normal((count, len(self.centre)))
        is_heavy = random.random(count) < _HEAVY_SHARE * heavy_tails
        squares = random.chisquare(_DEGREES_OF_FREEDOM, (is_heavy.sum(), 1))
        z[is_heavy] /= np.sqrt(squares / _DEGREES_OF_FREEDOM)
        return self.centre + z @ self.root.T

    def log_density(self, points: Floats, heavy_tails: bool = True) -> Floats:
        """Up to a constant."""
        squares = np.square(self._standardised(points)).sum(axis=1)
        if not heavy_tails:
            return -squares / 2
        nu, size = _DEGREES_OF_FREEDOM, len(self.centre)
        constant = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2) - size / 2 * np.log(nu / 2)
        student = constant - (nu + size) / 2 * np.log1p(squares / nu)
        return np.logaddexp(np.log1p(-_HEAVY_SHARE) - squares / 2, np.log(_HEAVY_SHARE) + student)

    @property
    def lines(self) -> Floats:
        """Row j moves dimension j by one SD, and the others as they follow it."""
        return self.root @ self.root.T / np.linalg.norm(self.root, axis=1)[:, None]

    @property
    def pilot_size(self) -> int:
        """The fewest points that `refitted` needs."""
        return int(_PILOT_PER_COEFFICIENT * (1 + len(self.centre) + len(self._pairs[0])))

    def refitted(self, points: Floats, log_weights: Floats) -> Self:
        """Times the quadratic that best fits the log weights of these draws of its normal part.

        That is efficient importance sampling (Richard and Zhang 2007). Far from the posterior it is a step of
        Newton's method, and near it the weighted fit minimises the variance of the weights.
        """
        is_possible, (first, second) = np.isfinite(log_weights), self._pairs
        z, log_weights = self._standardised(points[is_possible]), log_weights[is_possible]
        log_weights = log_weights - log_weights.max()
        tempered = (np.exp(power * log_weights) for power in _TEMPERS)
        weights = next((w for w in tempered if effective_share(w) >= _FITTED_SHARE), np.ones(len(z)))
        design = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second]])
        weighted = design.T * weights
        fitted = np.linalg.solve(weighted @ design, weighted @ log_weights)
        gradient, upper = fitted[1 : 1 + z.shape[1]], np.zeros(self.root.shape)
        upper[first, second] = fitted[1 + z.shape[1] :]
        precisions, axes = np.linalg.eigh(np.eye(len(upper)) - upper - upper.T)
        change = axes / np.sqrt(precisions.clip(_MOST_RESCALING**-2, _MOST_RESCALING**2))
        # The symmetric square root keeps each dimension's meaning, and so the pairs'.
        root = self.root @ change @ axes.T
        return replace(self, centre=self.centre + self.root @ change @ (gradient @ change), root=root)

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        """The dimensions whose products a refit uses."""
        first, second = np.triu_indices(size := len(self.centre))
        is_used = (second >= size - self.variance_parameters) | (size <= _MOST_DIMENSIONS_PAIRED)
        return first[is_used], second[is_used]

    def _standardised(self, points: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.root, (points - self.centre).T).T, np.float64)


def effective_share(weights: Floats) -> float:
    """Kish's effective sample size, as a share of the number of weights."""
    return float(weights.mean() ** 2 / np.square(weights).mean())
