"""What a fit under separation keeps of the directions in which its likelihood has no maximum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ordfit.arrays import Floats

_ROUNDING = 1e-8  # relative to the sum of the terms' sizes


@dataclass(frozen=True)
class Limit:
    """The likelihood nears its supremum as the parameters go to `directions` @ c × ∞, for any c inside the
    cone `faces` @ c > 0. A combination of them that no direction changes has a finite estimate.
    """

    directions: Floats  # (parameters, flat directions), in the order of `parameter_names`
    faces: Floats  # (faces, flat directions)

    @property
    def is_finite(self) -> NDArray[np.bool_]:
        """For each parameter."""
        return np.logical_not(self.directions.any(axis=1))

    def moves(self, gradients: Floats) -> Floats:
        """Of combinations (..., parameters) along each direction, with exact zeros where terms cancel."""
        return cancelled(gradients @ self.directions, np.abs(gradients) @ np.abs(self.directions))

    def determines(self, gradients: Floats) -> NDArray[np.bool_]:
        """Whether each of these combinations, (combinations, parameters), has a finite estimate."""
        return np.logical_not(self.moves(gradients).any(axis=-1))

    def limits(self, moves: Floats) -> Floats:
        """What the directions add to combinations with these `moves`: 0, ±∞, or NaN if it could be either."""
        sizes = np.linalg.norm(moves, axis=-1, keepdims=True)
        units = (moves / np.where(sizes > 0, sizes, 1)).reshape(-1, moves.shape[-1])
        _, first, place = np.unique(units.round(12), axis=0, return_index=True, return_inverse=True)
        return np.array([*map(self._limit, units[first])])[place].reshape(moves.shape[:-1])

    def _limit(self, unit: Floats) -> float:
        """A combination rises all over the cone if it is a sum of the faces with no negative weight (Farkas)."""
        if not unit.any():
            return 0.0
        signs = (sign for sign in (1, -1) if optimize.nnls(self.faces.T, sign * unit)[1] < _ROUNDING)
        return next(signs, np.nan) * np.inf


def cancelled(sums: Floats, sizes: Floats) -> Floats:
    """`sums`, with 0 for those that are only the rounding error of terms whose sizes add up to `sizes`."""
    return np.where(np.abs(sums) > _ROUNDING * sizes, sums, 0)
