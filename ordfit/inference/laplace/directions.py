"""How the uncertainty of theta follows the SDs of the random effects. docs/sampler.md derives it."""

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import Mode

_MOST_PRIOR_SHARE, _MOST_SD_SHARE, _LEAST_SD_SHARE = 0.999, 0.9999, 1e-12  # keep each divisor off 0


def independent_directions(mode: Mode) -> tuple[Floats, Floats, Floats]:
    """Independent directions of theta, (theta, directions); the prior's share of each one's
    precision; and each SD's share of the rest of its variance, (directions, SDs + 1).
    """
    size, random = len(mode.theta), mode.random
    if random is None:
        return mode.root, np.zeros(size), np.ones((size, 1))
    # Raising a log variance by one takes regression′ Σ⁻¹ regression from the precision of theta.
    by_sd, from_all = [], np.zeros((size, size))
    for covariance in random.covariances:
        regression = covariance.term.by_level(random.regression @ mode.root)
        from_all += regression.reshape(-1, size).T @ (covariance.precision @ regression).reshape(-1, size)
        by_sd += [regression[:, a].T @ regression[:, a] / sd**2 for a, sd in enumerate(covariance.sds)]
    # Unequal weights keep apart directions that belong to different SDs.
    rotation = np.linalg.eigh(np.tensordot(np.linspace(1, 2, len(by_sd)), by_sd, axes=1))[1]
    directions = mode.root @ rotation

    def along(matrix: Floats, vectors: Floats = rotation) -> Floats:
        return ((matrix @ vectors) * vectors).sum(axis=0).clip(0)

    prior_share = along(mode.penalty_information, directions).clip(0, _MOST_PRIOR_SHARE)
    total = (along(from_all) / (1 - prior_share)).clip(0, _MOST_SD_SHARE)
    shares = np.column_stack([along(matrix) + _LEAST_SD_SHARE for matrix in by_sd])
    shares *= (total / shares.sum(axis=1))[:, None]
    return directions, prior_share, np.column_stack([shares, 1 - total])
