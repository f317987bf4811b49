"""The log posterior at many points at once. It is the Stan program's, to which a test holds it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Map, chunks
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.metropolis.coordinates import Coordinates, PointValues
from ordfit.inference.metropolis.level_integrals import Lattice, LevelIntegrals
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.pointwise import total_log_likelihood

# Beyond these a covariance is singular in floating point. The correlation is then within 1e-10 of ±1.
_LARGEST_LOG_SD, _LARGEST_ATANH = 100.0, 12.0


@dataclass(frozen=True)
class Evaluated:
    points: Floats  # (points, dimensions)
    log_density: Floats  # (points,), up to a constant; −∞ at an impossible point
    effects: NDArray[np.floating] | None  # (levels, coefficients, points): a draw of them at each


class LogPosterior:
    """With a group term it is an unbiased estimate, by the first of `lattices`, which get ever finer."""

    def __init__(self, density: PosteriorDensity, mode: Mode) -> None:
        self.density, self.coordinates = density, Coordinates(density, mode)
        self._integrals = LevelIntegrals(density, mode) if density.terms else None
        self.lattices = self._integrals.lattices if self._integrals else ()

    @np.errstate(all="ignore")
    def __call__(
        self, points: Floats, random: np.random.Generator, parallel_map: Map, lattice: Lattice | None = None
    ) -> Evaluated:
        density = self.density
        values = self.coordinates.values(points)
        log_prior = self._log_prior(values) + values.log_jacobian
        is_possible = np.isfinite(log_prior) & density.ordering.are_in_order(values.theta)
        for term in density.terms:
            log_sds, correlations = np.split(np.abs(values.covariance), [term.random.size], axis=1)
            is_possible &= (log_sds < _LARGEST_LOG_SD).all(axis=1)
            is_possible &= (correlations < _LARGEST_ATANH).all(axis=1)
        # An impossible point would take the likelihood's slow path at every cell, so another stands in.
        values = values[np.where(is_possible, np.arange(len(points)), is_possible.argmax())]
        if not is_possible.any():
            return Evaluated(points, np.full(len(points), -np.inf), None)
        if self._integrals:
            seed = int(random.integers(2**63))
            likelihood, effects = self._integrals(values, lattice or self.lattices[0], seed, parallel_map)
        else:
            parameters, effects = unpack(density.structure, values.theta, density.cells.predictors), None
            likelihood = total_log_likelihood(density.structure, parameters, density.cells, parallel_map)
        total = np.where(is_possible, log_prior + likelihood, -np.inf)
        return Evaluated(points, np.fmax(total, -np.inf), effects)

    def _log_prior(self, values: PointValues) -> Floats:
        """Of theta and `covariance`."""
        density = self.density
        total = np.concatenate(
            [density.prior.log_density(values.theta[some]) for some in chunks(*values.theta.shape)]
        )
        for steps in density.monotonic:
            total += steps.log_density(values.theta)
        for term in density.terms:
            total += term.prior.of_values(term.random, values.covariance)
        return total
