"""The error of Laplace's approximation in the integral over random effects.

A level with few rows, or under the cauchit link, has heavier tails than its curvature implies. That adds up
over the levels, and is larger at a mode with large SDs, so it matters when modes are compared.
"""

import numpy as np
from scipy import special

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import Mode, PenalisedModel
from ordfit.inference.laplace.joint_likelihood import given_effects
from ordfit.inference.laplace.random_effects import SmoothTerm
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.pointwise import log_likelihood

# The trapezium rule in asinh(z), out to 27 SDs. It integrates a normal density to five digits.
_STEPS, _SPACING = np.linspace(-4, 4, 33, retstep=True)
_NODES, _LOG_WEIGHTS = np.sinh(_STEPS), np.log(_SPACING * np.cosh(_STEPS) / np.sqrt(2 * np.pi))


@np.errstate(all="ignore")
def log_mass_correction(model: PenalisedModel, mode: Mode) -> float:
    """By quadrature over each level of the last term, which has the most, one coefficient at a time."""
    if (random := mode.random) is None or isinstance(random.design.terms[-1], SmoothTerm):
        return 0.0
    cells, covariance = model.cells, random.covariances[-1]
    rows, effects = covariance.term.rows, covariance.term.by_level(random.effects)

    def log_densities(change: Floats) -> Floats:
        """(levels,), with their effects moved by `change` (levels, coefficients)."""
        every = random.effects.copy()
        moved = covariance.term.by_level(every)
        moved += change
        given, theta = given_effects(cells, random.design, mode.theta, every)
        by_cell = log_likelihood(model.structure, unpack(model.structure, theta, given.predictors), given)[
            :, 0
        ]
        prior = -(moved @ covariance.precision * moved).sum(axis=1) / 2
        return prior + np.bincount(rows.level, cells.counts * np.fmax(by_cell, -np.inf), rows.levels)

    total, at_mode = 0.0, log_densities(0 * effects)
    for axis in np.linalg.cholesky(covariance.conditional(random.information[-1])).transpose(2, 0, 1):
        changes = np.array([log_densities(node * axis) - at_mode for node in _NODES])
        total += special.logsumexp(changes + _LOG_WEIGHTS[:, None], axis=0).sum()
    return float(total) if np.isfinite(total) else 0.0
