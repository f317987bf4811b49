"""Newton's method, safe where the function is not concave, and able to tell that there is no maximum.

Near a maximum the decrement g′H⁻¹g falls quadratically. Where the function only creeps up to a supremum
at infinity, it falls by a constant factor (1/e in an exponential tail) until H is singular. That test
needs no bound on the size of an estimate, so a strong but finite effect is never mistaken for separation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordfit.stats.arrays import Floats
from ordfit.stats.derivatives import Derivatives

_MOST_STEPS = 300
_MOST_HALVINGS = 60
_SINGULAR = 1e-13  # the least eigenvalue over the greatest: below this, rounding decides it
_CLOSE = 1e-9  # a decrement at which the rate of convergence is judged
_NEGLIGIBLE = 1e-4  # a decrement not worth pursuing once H is singular


@dataclass(frozen=True)
class Curvature:
    """An information matrix, made positive definite: `root` @ `root`.T is its inverse."""

    root: Floats  # its first column is the direction of least, or most negative, curvature
    singular: bool
    concave: bool

    @classmethod
    def of(cls, information: Floats, scale: Floats) -> Self:
        """`scale` is the root of each coordinate's usual information."""
        values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
        floor = max(_SINGULAR * np.abs(values).max(), 1e-100)
        root = vectors / np.sqrt(np.maximum(np.abs(values), floor / 10)) / scale[:, None]
        return cls(root, singular=bool(np.abs(values).min() < floor), concave=bool(values[0] > -floor))

    def solve(self, gradient: Floats) -> Floats:
        return gradient @ self.root @ self.root.T


@dataclass(frozen=True)
class Ascent:
    """Where the climb ended. Unless it `converged`, there is no one finite maximum there."""

    theta: Floats
    value: float
    curvature: Curvature
    steps: int
    converged: bool


def maximise(objective: Callable[[Floats], Derivatives], theta: Floats, scale: Floats) -> Ascent:
    here = objective(theta)
    last_decrement = last_stride = np.nan  # of the step before, if it was a whole one
    if not _is_finite(here):
        return Ascent(theta, -np.inf, Curvature(np.diag(1 / scale), True, False), 0, converged=False)
    for steps in range(_MOST_STEPS + 1):
        curvature = Curvature.of(here.information, scale)
        step = curvature.solve(here.gradient)
        decrement, size = float(step @ here.gradient), abs(here.value)
        close = max(_CLOSE, 1e-15 * size)
        if curvature.singular and decrement < max(_NEGLIGIBLE, close):
            break
        stride = np.abs(step).max()
        if curvature.concave and decrement < close:
            # The stride must shrink too: a flat direction can hide in the decrement of the others.
            is_quadratic = decrement < 1e-3 * last_decrement
            if (decrement < 1e-24 * size and stride < 1e-6) or (is_quadratic and stride < 0.03 * last_stride):
                return Ascent(theta + step, here.value, curvature, steps, converged=size > _NEGLIGIBLE)
            if last_decrement < close and not is_quadratic:
                break
        if not curvature.concave and decrement < _NEGLIGIBLE:  # a saddle: leave it along its valley
            step = step + np.copysign(1, here.gradient @ curvature.root[:, 0]) * curvature.root[:, 0]
        moved = _line_search(objective, theta, here, step) if steps < _MOST_STEPS else None
        if moved is None:
            break
        theta, here, whole = moved
        last_decrement, last_stride = (decrement, stride) if whole else (np.nan, np.nan)
    return Ascent(theta, here.value, curvature, steps, converged=False)


def _is_finite(found: Derivatives) -> bool:
    return bool(np.isfinite(found.value + found.gradient.sum() + found.information.sum()))


def _line_search(
    objective: Callable[[Floats], Derivatives], theta: Floats, here: Derivatives, step: Floats
) -> tuple[Floats, Derivatives, bool] | None:
    """The next point, its derivatives, and whether it took the whole step."""
    # A flat direction asks for a vast step, which may land where no derivative is left to steer by.
    length = min(1.0, (4 + np.abs(theta).max()) / np.abs(step).max())
    promised, rounding = step @ here.gradient, 1e-12 * (1 + abs(here.value))
    for _ in range(_MOST_HALVINGS):
        there = objective(theta + length * step)
        if _is_finite(there) and there.value >= here.value + 0.1 * length * promised - rounding:
            return theta + length * step, there, length == 1
        length /= 2
    return None
