"""Which draws lie at each of the posterior's modes."""

import math

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.posterior.draws import ModeVisits
from ordfit.inference.posterior.modes import centre_and_root, mass_shares

_REACH = 2.0  # in a mode's own SDs


def mode_visits(modes: list[Mode], draws: Floats) -> tuple[ModeVisits, ...]:
    """`draws` holds theta and the log SDs. A posterior with one mode has nothing to tell."""
    if len(modes) == 1:
        return ()
    return tuple(
        ModeVisits(float(share), *_visits(mode, modes[0 if number else 1], draws))
        for number, (mode, share) in enumerate(zip(modes, mass_shares(modes), strict=True))
    )


def _visits(mode: Mode, rival: Mode, draws: Floats) -> tuple[Floats, float]:
    """Judged along Fisher's discriminant, the direction that best tells the two apart."""
    (centre, root), (other, other_root) = centre_and_root(mode), centre_and_root(rival)
    direction = np.linalg.solve(root @ root.T + other_root @ other_root.T, other - centre)
    direction /= np.linalg.norm(direction @ root)
    reach = min(_REACH, float(direction @ (other - centre)) / 2)
    return (np.abs((draws - centre) @ direction) < reach).astype(float), math.erf(reach / math.sqrt(2))
