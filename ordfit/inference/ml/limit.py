"""What a fit under separation keeps of the directions in which its likelihood has no maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ordfit.arrays import Floats
from ordfit.likelihood.coordinates import Scaling
from ordfit.likelihood.values import Parameters

_ROUNDING = 1e-8  # relative to the sum of the terms' sizes


@dataclass(frozen=True)
class Recession:
    """As `recession_of` finds it, in the user's units. See `Limit` for the cone."""

    directions: Parameters  # a draw for each; they have no `b_disc`
    faces: Floats
    inside: Floats  # a point of the cone at which every infinite margin is at least 1
    reach: float  # times that point, it is as good as infinitely far

    @classmethod
    def of(cls, scaling: Scaling, scaled: Parameters, faces: Floats, inside: Floats, reach: float) -> Self:
        """From directions of about unit length for the scaled columns. What they leave alone is exactly 0."""

        def each_block(change: Callable[[Floats], Floats]) -> Parameters:
            return replace(
                scaled, thresholds=change(scaled.thresholds), b=change(scaled.b), b_cs=change(scaled.b_cs)
            )

        user = scaling.undo(each_block(lambda values: cancelled(values, np.ones(1))))
        scaling = replace(scaling, x_mean=np.abs(scaling.x_mean), cs_mean=np.abs(scaling.cs_mean))
        sizes = scaling.undo(each_block(lambda values: np.abs(cancelled(values, np.ones(1)))))
        return cls(
            replace(user, thresholds=cancelled(user.thresholds, sizes.thresholds)), faces, inside, reach
        )

    @property
    def has_finite_slope(self) -> bool:
        return not (self.directions.b.any(axis=0).all() and self.directions.b_cs.any(axis=0).all())


@dataclass(frozen=True)
class Limit:
    """The likelihood nears its supremum as the parameters go to `directions` @ c × ∞, for any c inside the
    cone `faces` @ c > 0. A combination of them that no direction changes has a finite estimate.
    """

    directions: Floats  # (parameters, flat directions), in the order of `parameter_names`
    faces: Floats  # (faces, flat directions)
    far: Floats  # the c by which the stored parameters lie out along them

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
        # A combination can only go the way that it does at `far`.
        signs, found = np.sign(moves @ self.far), np.where(moves.any(axis=-1), np.nan, 0)
        units = moves[signs != 0] * (signs[signs != 0] / np.linalg.norm(moves[signs != 0], axis=-1))[:, None]
        found[signs != 0] = np.where(self._always_rise(units), signs[signs != 0] * np.inf, np.nan)
        return found

    def _always_rise(self, units: Floats) -> NDArray[np.bool_]:
        """One does if it is a sum of the faces with no negative weight (Farkas' lemma).

        Those faces settle all others that are such sums of them. Otherwise the residual points into the cone,
        and settles all that fall that way.
        """
        rises, left = np.zeros(len(units), bool), np.arange(len(units))
        while len(left):
            weights = optimize.nnls(self.faces.T, units[left[0]])[0]
            residual = weights @ self.faces - units[left[0]]
            if (distance := np.linalg.norm(residual)) < _ROUNDING:
                used = self.faces[weights > 0]
                shares = units[left] @ np.linalg.pinv(used)
                is_settled = np.abs(shares.clip(0) @ used - units[left]).max(axis=1) < _ROUNDING
                is_settled[0] = True
                rises[left[is_settled]] = True
            else:
                is_settled = units[left] @ residual < -_ROUNDING * distance
                is_settled[0] = True
            left = left[~is_settled]
        return rises


def cancelled(sums: Floats, sizes: Floats) -> Floats:
    """`sums`, with 0 for those that are only the rounding error of terms whose sizes add up to `sizes`."""
    return np.where(np.abs(sums) > _ROUNDING * sizes, sums, 0)
