"""Profile-likelihood intervals from the marginal likelihood.

An end is the most extreme value of a quantity over the region where the log-likelihood is within z²/2 of its
maximum. So an interval cannot leave its quantity's range, and reaches an SD of 0 or a correlation of ±1 when
the data allow one. Each step moves to the extreme of the ellipsoid that a quadratic model makes of the region
(Venzon and Moolgavkar 1988), and in large samples one or two do. An end that nears the edge of its range, or
does not settle, is left to SciPy's SLSQP.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from scipy import optimize

from ordfit.arrays import Floats
from ordfit.inference.mixed.marginal import Evaluation, MarginalLikelihood
from ordfit.inference.mixed.maximum import MarginalMaximum
from ordfit.inference.ml.objective import Objective
from ordfit.inference.optimiser import bfgs_update
from ordfit.likelihood.outliers import OUTLYING, outlyingness

_MOST_STEPS = 20
_SETTLED = 0.05  # a step in standard errors, which leaves an error of about its square
_MODE_TOLERANCE = 1e-4  # in the standard effects: the log-likelihood errs by about its square
_AT_THE_EDGE = 2e-3  # of a correlation, or of an SD in its standard errors
_NEAR_THE_LEVEL = 1e-2  # of the log-likelihood, for SLSQP's answer to count
_FARTHEST = 25.0  # on the link's scale, beyond twice the estimate: a region that gets there is unbounded
_WIDER = 1.3  # at SDs this many times the estimates, the estimate's rule of quadrature may not do
_ROUGH = 0.02  # a change of the log-likelihood under the next finer rule, which would move an end by 1%
_NEAR_THE_LIMIT = 6.0  # a margin on the link's scale, at which a separated cell is all but certain
_IMPOSSIBLE = -1e10  # for a log-likelihood of −∞, which SLSQP cannot take
_SLSQP_OPTIONS: Any = {"ftol": 1e-6, "maxiter": 50}


@dataclass(frozen=True)
class Quantity:
    """A function of phi that gives its value and gradient, and the ends of its range."""

    at: Callable[[Floats], tuple[float, Floats]]
    lowest: float = -np.inf
    highest: float = np.inf


class HigherMaximum(Exception):
    """A profile met a higher likelihood than the estimate's, so the fit must start again from there."""

    def __init__(self, phi: Floats) -> None:
        self.phi = phi


@dataclass(frozen=True)
class MarginalRegion:
    """It is explored in the coordinates of phi = estimate + root @ moves."""

    likelihood: MarginalLikelihood
    maximum: MarginalMaximum
    z: float
    finer_rules: Sequence[int] = ()  # the numbers of points that may take the place of the maximum's
    ceiling: float = np.inf  # a log-likelihood above this raises HigherMaximum

    @classmethod
    def before_limit(
        cls, plain: MarginalLikelihood, limiting: MarginalMaximum, objective: Objective, z: float
    ) -> Self:
        """Under separation: the region of the `plain` likelihood, seen from a point near the supremum."""
        assert objective.recession is not None
        others = (0, plain.size - plain.fixed_size)
        unit = np.pad(objective.shift / objective.recession.reach, others)  # it adds 1 to the least margin
        flat = np.pad(objective.pinning, others) / objective.cells.counts.sum()  # a projection
        root = np.linalg.cholesky(limiting.root @ limiting.root.T + flat * (unit @ unit) / np.trace(flat))
        top = replace(limiting.top, phi=limiting.top.phi + _NEAR_THE_LIMIT * unit)
        return cls(plain, replace(limiting, top=top, root=np.asarray(root, float)), z)

    @np.errstate(all="ignore")
    def end(self, quantity: Quantity, sign: int) -> float:
        """The upper end for a `sign` of 1, and the lower for −1. NaN if none was found."""
        edge = quantity.highest if sign > 0 else quantity.lowest
        if quantity.at(self.maximum.top.phi)[0] == edge:
            return edge
        value, found = self._by_ellipsoids(quantity, sign, edge) or self._by_slsqp(quantity, sign, edge)
        variances = slice(self.likelihood.fixed_size, None)
        here, there = (np.linalg.norm(one.phi[variances]) for one in (self.maximum.top, found))
        if np.isfinite(value) and there > _WIDER * here:
            rough, rules = found.value, self.finer_rules
            for step, points in enumerate(rules):
                finer = self.likelihood.evaluate(found.phi, points, found.effects, _MODE_TOLERANCE).value
                if abs(finer - rough) < _ROUGH or step == len(rules) - 1:
                    if not step:
                        break
                    maximum = replace(self.maximum, points=rules[step - 1])
                    return replace(self, maximum=maximum, finer_rules=rules[step:]).end(quantity, sign)
                rough = finer
        return value

    @cached_property
    def _reach(self) -> Floats:
        """Of each element of phi. An outlier shrinks the rest of its column, whose slope must go further."""
        reach = _FARTHEST + np.abs(self.maximum.top.phi)
        reach[: self.likelihood.fixed_size] *= max(
            outlyingness(self.likelihood.rows.cells).max() / OUTLYING, 1
        )
        return reach

    def _phi(self, moves: Floats) -> Floats:
        return self.maximum.top.phi + self.maximum.root @ moves

    def _measure(self, quantity: Quantity, sign: int, moves: Floats) -> tuple[float, Floats]:
        value, gradient = quantity.at(self._phi(moves))
        return sign * value, sign * gradient @ self.maximum.root

    def _evaluate(self, moves: Floats, near: Evaluation) -> tuple[float, Floats, Evaluation]:
        """How far the log-likelihood is above the region's level, and its gradient."""
        maximum, phi = self.maximum, self._phi(moves)
        start = near.effects + maximum.regression @ (phi - near.phi)
        found = self.likelihood.evaluate(phi, maximum.points, start, _MODE_TOLERANCE)
        if found.value > self.ceiling:
            raise HigherMaximum(phi)
        return found.value - maximum.top.value + self.z**2 / 2, found.gradient @ maximum.root, found

    def _by_ellipsoids(self, quantity: Quantity, sign: int, edge: float) -> tuple[float, Evaluation] | None:
        """The quadratic model is of the Lagrangian, so that it learns the quantity's curvature too."""
        found, size = self.maximum.top, len(self.maximum.root)
        moves, information, room, gradient = np.zeros(size), np.eye(size), self.z**2 / 2, np.zeros(size)
        height, slope = self._measure(quantity, sign, moves)
        for _ in range(_MOST_STEPS):
            to_centre, along = np.linalg.solve(information, np.array([gradient, slope]).T).T
            reach = np.sqrt(max(2 * room + gradient @ to_centre, 0) / (slope @ along))
            step = to_centre + reach * along
            if not (np.isfinite(reach) and height + slope @ step < sign * edge):
                return None
            moves, last_slope, last_gradient = moves + step, slope, gradient
            if (np.abs(self.maximum.root @ moves) > self._reach).any():
                return None
            height, slope = self._measure(quantity, sign, moves)
            if found is not self.maximum.top and reach > 0 and step @ information @ step < _SETTLED**2:
                return sign * height, found
            room, gradient, found = self._evaluate(moves, found)
            if not np.isfinite(room):
                return None
            information = bfgs_update(
                information, step, last_gradient - gradient + reach * (last_slope - slope)
            )
        return None

    def _by_slsqp(self, quantity: Quantity, sign: int, edge: float) -> tuple[float, Evaluation]:
        near = self.maximum.top
        # Of the ellipsoid's axes, start along the one that changes the quantity most: at an edge it is flat.
        lengths = np.minimum(self.z, (self._reach[:, None] / np.abs(self.maximum.root)).min(axis=0))
        axes = np.vstack([np.diag(lengths), -np.diag(lengths)])
        heights = np.array([self._measure(quantity, sign, axis)[0] for axis in axes])
        scale = max(float(np.ptp(heights)) / (2 * self.z), np.finfo(float).tiny)

        def loss(moves: Floats) -> tuple[float, Floats]:
            height, slope = self._measure(quantity, sign, moves)
            height, slope = height / scale, slope / scale
            if edge == 0:  # an SD has a corner there, which its square has not
                return height**2 / 2, height * slope
            return -height, -slope

        @lru_cache(maxsize=1)
        def constraint(moves: bytes) -> tuple[float, Floats]:
            nonlocal near
            room, gradient, found = self._evaluate(np.frombuffer(moves), near)
            near = found if np.isfinite(room) else near
            return max(room, _IMPOSSIBLE), gradient

        inside: Any = {
            "type": "ineq",
            "fun": lambda moves: constraint(moves.tobytes())[0],
            "jac": lambda moves: constraint(moves.tobytes())[1],
        }
        start = axes[heights.argmax()] / 2
        box = optimize.LinearConstraint(self.maximum.root, -self._reach, self._reach)
        moves = optimize.minimize(
            loss, start, jac=True, method="SLSQP", constraints=[inside, box], options=_SLSQP_OPTIONS
        ).x
        room, value = constraint(moves.tobytes())[0], quantity.at(self._phi(moves))[0]
        is_at_edge = abs(value - edge) < _AT_THE_EDGE * (scale if edge == 0 else 1)
        is_boxed_in = (np.abs(self.maximum.root @ moves) > (1 - _AT_THE_EDGE) * self._reach).any()
        if is_at_edge or is_boxed_in or not abs(room) < _NEAR_THE_LEVEL:
            return edge if np.isfinite(edge) else np.nan, self.maximum.top
        return value, near
