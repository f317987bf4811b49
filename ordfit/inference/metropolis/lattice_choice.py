"""Choosing the coarsest lattice that integrates a group term's effects well enough."""

import numpy as np

from ordfit.arrays import Map
from ordfit.inference.metropolis.proposal import Proposal
from ordfit.inference.metropolis.target import LogPosterior

_NOISE_POINTS, _MOST_NOISE = 16, 0.1  # the SD of the log of the estimated likelihood
_TAIL_SDS, _TAIL_REPEATS = 3.5, 3
_MOST_TAIL_ERROR = 0.3  # of that logarithm, as a root mean square


def refine_for_centre(
    target: LogPosterior, proposal: Proposal, random: np.random.Generator, parallel_map: Map
) -> None:
    """Until estimates at the same points agree, so that their noise causes few rejections."""
    points = np.tile(proposal.draw(_NOISE_POINTS, random, heavy_tails=False), (2, 1))
    while len(target.lattices) > 1:
        first, second = target(points, random, parallel_map).log_density.reshape(2, -1)
        is_possible = np.isfinite(first + second)
        differences = first[is_possible] - second[is_possible]
        if differences @ differences <= 2 * len(differences) * _MOST_NOISE**2:
            return
        target.lattices = target.lattices[1:]


def refine_for_tails(
    target: LogPosterior, proposal: Proposal, random: np.random.Generator, parallel_map: Map
) -> bool:
    """Until estimates at large SDs agree with the finest lattice's. False if even its own do not.

    A level whose rows all lie in an end category spreads as the SD grows, beyond nodes that were placed for
    the mode. Its estimate is then nearly always too low, and the chains would seldom go there.
    """
    if not target.lattices:
        return True
    lines = proposal.lines[target.density.layout.size :][: target.density.terms[0].random.size]
    points = (proposal.centre + _TAIL_SDS * lines).repeat(_TAIL_REPEATS, axis=0)
    expected = target(points, random, parallel_map, target.lattices[-1]).log_density
    while target.lattices and np.isfinite(expected).all():
        errors = target(points, random, parallel_map).log_density - expected
        if np.square(errors).mean() <= _MOST_TAIL_ERROR**2:
            return True
        target.lattices = target.lattices[1:]
    return False
