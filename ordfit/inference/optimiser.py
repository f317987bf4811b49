"""Newton's method, safe where the function is not concave, and able to tell that there is no maximum.

With gradient g and information H (minus the Hessian), each step is H⁻¹g, shortened until it meets the Armijo
condition. Where H is not positive definite its eigenvalues are replaced by their absolute values. See Nocedal
and Wright, Numerical Optimization, 2nd edition: algorithm 3.1 and section 3.4.

Near a maximum the Newton decrement g′H⁻¹g falls quadratically (Boyd and Vandenberghe, Convex Optimization,
section 9.5). Where the function only creeps up to a supremum at infinity, it falls by a constant factor (1/e
in an exponential tail) until H is singular. That test needs no bound on the size of an estimate, so a strong
but finite effect is never mistaken for separation.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self, TypeVar

import numpy as np

from ordfit.arrays import Floats
from ordfit.likelihood.derivatives import Derivatives

MAX_STEPS = 300  # an ordinary fit takes under 10, and separation shows within about 40
NEGLIGIBLE = 1e-4  # a difference of log-likelihoods that no inference would notice

# The line search.
_MAX_HALVINGS = 60  # a double has 53 bits, so a shorter step changes nothing
_STUCK_HALVINGS = 10  # a step cut to a thousandth that still gains nothing has met a wall
_ARMIJO = 0.1  # the share of the gain promised by the gradient that a step must deliver; any below ½ serves
VALUE_ROUNDING = 1e-12  # relative: what summing many rows' log-likelihoods may lose
_MAX_STEP_FROM_ZERO = 4.0  # on the link's scale, for one SD of a column: from even odds to about 50 to 1

# The eigenvalues of the information, once each coordinate is on its usual scale.
_SINGULAR = 1e-13  # the least over the greatest: within 500 rounding errors of 0
_RAISED_TO = 0.1  # of that bound, for an eigenvalue further below it
_SMALLEST_EIGENVALUE = 1e-100  # keeps the inverse finite where the information is all 0
_LEAST_INFORMATION = 1e-8  # keeps the scale of a parameter with none finite

_LEAST_CURVATURE_SHARE = 0.2  # Powell's damping of BFGS (Nocedal and Wright, procedure 18.2)

# Convergence. The decrement is the squared length of the step in standard errors: twice the gain in sight.
_SMALL_DECREMENT = 1e-9  # from here the rate of convergence is judged
_VALUE_PRECISION = 1e-15  # relative: a smaller gain does not show in the value
_EXACT_DECREMENT = 1e-24  # relative to the value: the gradient is rounding error alone
_EXACT_STEP = 1e-6  # with that decrement, a longer step lies along a flat direction
_QUADRATIC_FALL = 1e-3  # of the decrement in one step: far below the 1/e of separation
_QUADRATIC_STEP_FALL = 0.03  # of the step's length, which goes as the root of the decrement


@dataclass(frozen=True)
class InverseInformation:
    """`root` @ `root`.T is the inverse of an information matrix that has been made positive definite."""

    root: Floats  # its first column is the direction of least, or most negative, curvature
    singular: bool
    concave: bool

    @classmethod
    def of(cls, information: Floats, scale: Floats | None = None) -> Self:
        """`scale` is the root of each coordinate's usual information: by default, of its own."""
        if scale is None:
            scale = np.sqrt(np.maximum(np.abs(np.diag(information)), _LEAST_INFORMATION))
        values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
        floor = max(_SINGULAR * np.abs(values).max(), _SMALLEST_EIGENVALUE)
        root = vectors / np.sqrt(np.maximum(np.abs(values), _RAISED_TO * floor)) / scale[:, None]
        return cls(root, singular=bool(np.abs(values).min() < floor), concave=bool(values[0] > -floor))

    def times(self, gradient: Floats) -> Floats:
        return gradient @ self.root @ self.root.T


@dataclass(frozen=True)
class OptimiseResult:
    """Where the optimiser ended. Unless it `converged`, that is not an isolated finite maximum."""

    theta: Floats
    value: float
    inverse: InverseInformation
    steps: int
    converged: bool

    @cached_property
    def _to_standard(self) -> Floats:
        return np.asarray(np.linalg.inv(self.inverse.root).T, float)

    @property
    def information(self) -> Floats:
        return self._to_standard @ self._to_standard.T

    def length(self, steps: Floats) -> Floats:
        """Of steps (..., size), in standard errors."""
        return np.linalg.norm(steps @ self._to_standard, axis=-1)


class Iterate(ABC):
    """A point of Newton's method, with its function to second order."""

    theta: Floats  # the standardised parameters, with which `gradient` and `step` begin
    is_finite: bool
    value: float
    gradient: Floats

    @property
    @abstractmethod
    def step(self) -> Floats: ...

    @abstractmethod
    def moved(self, step: Floats) -> Self: ...

    def revised(self, previous: Self) -> Self:
        """Called after a whole step, for what else the function depends on to follow."""
        return self

    @property
    def decrement(self) -> float:
        return float(self.step @ self.gradient)


Point = TypeVar("Point", bound=Iterate)


def newton_iterates(here: Point) -> Iterator[tuple[Point, bool]]:
    """Each point from `here` on, and whether a whole step led to it. The caller judges convergence."""
    yield here, False
    while moved := _line_search(here):
        there, is_whole = moved
        here = there.revised(here) if is_whole else there
        yield here, is_whole


def _line_search(here: Point) -> tuple[Point, bool] | None:
    """The next point, and whether it took the whole step."""
    # A flat direction asks for a vast step, which may land where no derivative is left to steer by.
    longest = _MAX_STEP_FROM_ZERO + np.abs(here.theta).max()
    share = longest / max(np.abs(here.step[: len(here.theta)]).max(), longest)
    promised, rounding = here.decrement, VALUE_ROUNDING * (1 + abs(here.value))
    for halvings in range(_MAX_HALVINGS):
        there = here.moved(share * here.step)
        if there.is_finite and there.value >= here.value + _ARMIJO * share * promised - rounding:
            is_stuck = halvings > _STUCK_HALVINGS and there.value < here.value + rounding
            return None if is_stuck else (there, share == 1)
        share /= 2
    return None


def bfgs_update(information: Floats, step: Floats, fall: Floats) -> Floats:
    """After a step over which the gradient fell by `fall`. It stays positive definite."""
    expected = information @ step
    foreseen, curvature = step @ expected, step @ fall
    if not foreseen > 0:
        return information
    if curvature < _LEAST_CURVATURE_SHARE * foreseen:
        share = (1 - _LEAST_CURVATURE_SHARE) * foreseen / (foreseen - curvature)
        fall = share * fall + (1 - share) * expected
    return information + np.outer(fall, fall) / (step @ fall) - np.outer(expected, expected) / foreseen


class _DensePoint(Iterate):
    """Of a function of theta alone, whose information is a dense matrix."""

    def __init__(self, function: Callable[[Floats], Derivatives], theta: Floats, scale: Floats) -> None:
        found = function(theta)
        self.theta, self.is_finite = theta, found.is_finite
        self.value, self.gradient, self._information = found.value, found.gradient, found.information
        self._function, self._scale = function, scale

    @cached_property
    def inverse(self) -> InverseInformation:
        return InverseInformation.of(self._information, self._scale)

    @cached_property
    def newton_step(self) -> Floats:
        return self.inverse.times(self.gradient)

    @cached_property
    def step(self) -> Floats:
        if self.inverse.concave or self.newton_step @ self.gradient >= NEGLIGIBLE:
            return self.newton_step
        upwards = self.inverse.root[:, 0]  # a saddle: leave it where it is convex
        return self.newton_step + np.copysign(1, self.gradient @ upwards) * upwards

    def moved(self, step: Floats) -> Self:
        return type(self)(self._function, self.theta + step, self._scale)


Stop = Callable[[Floats, float], bool]
"""Given the point that a step aims at and the decrement, whether to end the run there, unconverged."""


def maximise(
    function: Callable[[Floats], Derivatives],
    theta: Floats,
    scale: Floats,
    stop: Stop | None = None,
    max_steps: int = MAX_STEPS,
    unit: float = 1.0,
) -> OptimiseResult:
    """To full precision. `scale` is the root of each coordinate's usual information.

    `unit` is the weight of one observation, of which the tolerances on the value are multiples.
    """
    negligible = unit * NEGLIGIBLE
    first = _DensePoint(function, theta, scale)
    if not first.is_finite:
        unknown = InverseInformation(np.diag(1 / scale), singular=True, concave=False)
        return OptimiseResult(theta, -np.inf, unknown, 0, converged=False)
    decrement = length = np.nan
    for steps, (here, is_whole) in enumerate(islice(newton_iterates(first), max_steps + 1)):
        last_decrement, last_length = (decrement, length) if is_whole else (np.nan, np.nan)
        inverse, step, size = here.inverse, here.newton_step, abs(here.value)
        decrement, length = float(step @ here.gradient), np.abs(step).max()
        small = max(unit * _SMALL_DECREMENT, _VALUE_PRECISION * size)
        if inverse.singular and decrement < max(negligible, small):
            break
        if stop is not None and stop(here.theta + step, decrement):
            break
        if inverse.concave and decrement < small:
            # The step must shrink too: a flat direction can hide in the decrement of the others.
            is_quadratic = decrement < _QUADRATIC_FALL * last_decrement
            is_exact = decrement < _EXACT_DECREMENT * size and length < _EXACT_STEP
            if is_exact or (is_quadratic and length < _QUADRATIC_STEP_FALL * last_length):
                # A log-likelihood of 0 is a perfect fit, which only separation gives.
                return OptimiseResult(here.theta + step, here.value, inverse, steps, size > negligible)
            if last_decrement < small and not is_quadratic:
                break
    return OptimiseResult(here.theta, here.value, inverse, steps, converged=False)
