"""Optimisation that keeps a cumulative model's thresholds in order at every row.

Newton's method works on the relaxed likelihood, in which `cs()` may make thresholds cross away from a row's
own category. Where its answer does cross, the true one is on the boundary, and SciPy's SLSQP finds it here.
Each gap at each row is a linear constraint. Few bind, so they are added as they are found to be broken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.inference.ml.objective import Objective
from ordfit.inference.optimiser import OptimiseResult
from ordfit.likelihood.coordinates import gap_map, unpack
from ordfit.likelihood.threshold_sets import cut_of_threshold, fitted_cuts, neighbours

MEETING = 1e-9  # a gap between thresholds, on the link's scale, that is 0 but for rounding

_MOST_ROUNDS = 30  # of adding constraints
_SLSQP_OPTIONS: Any = {"ftol": 1e-10, "maxiter": 300}
_LARGEST_UNIT = 1.0  # of SLSQP's coordinates, in those of theta
_IMPOSSIBLE = -1e10  # for a log-likelihood of −∞, which SLSQP cannot take

Function = Callable[[Floats], tuple[float, Floats]]
"""From theta to a value and its gradient."""


def can_cross(objective: Objective) -> bool:
    structure = objective.structure
    has_gaps = family_of(structure).has_ordered_thresholds and len(neighbours(structure)[0]) > 0
    return has_gaps and objective.cells.predictors.cs.shape[1] > 0


def cuts_of_gaps(structure: Structure) -> Ints:
    """(2, gaps): the cuts below and above each. The second is also the category that lies in the gap."""
    return cut_of_threshold(structure)[np.array(neighbours(structure))]


def narrowest_gaps(objective: Objective, theta: Floats) -> tuple[Floats, Floats]:
    """Each gap at its least over the cells, (gaps,), and the `cs()` columns there, (gaps, columns)."""
    predictors = objective.cells.predictors
    point = unpack(objective.structure, theta + objective.shift, predictors)
    (lower, upper), (below, above) = neighbours(objective.structure), cuts_of_gaps(objective.structure)
    gaps = point.thresholds[0, upper] - point.thresholds[0, lower]
    narrowing = point.b_cs[0].T[above] - point.b_cs[0].T[below]
    worst = predictors.cs[[int(np.argmax(predictors.cs @ slopes)) for slopes in narrowing]]
    return gaps - (worst * narrowing).sum(axis=1), worst


def crosses(objective: Objective, theta: Floats) -> bool:
    """Whether `cs()` makes two thresholds meet or cross at some cell."""
    return can_cross(objective) and bool((narrowest_gaps(objective, theta)[0] <= 0).any())


def with_parallel_slopes(objective: Objective, theta: Floats) -> Floats:
    """Each `cs()` column takes the median of its slopes, and so moves no gap."""
    theta = theta.copy()
    slopes = theta[objective.layout.b_cs].reshape(-1, len(fitted_cuts(objective.structure)))
    slopes[:] = np.median(slopes, axis=1, keepdims=True)
    return theta


def maximum_in_order(objective: Objective, near: Floats) -> tuple[Floats, float]:
    """A local maximum that does not cross, and its value. It is sought from `near`, which does."""
    log_likelihood = _log_likelihood(objective)
    root = np.eye(len(near)) / np.sqrt(objective.cells.counts.sum())
    theta = _maximise(objective, log_likelihood, with_parallel_slopes(objective, near), root)
    return theta, log_likelihood(theta)[0]


def farthest_in_order(objective: Objective, inside: OptimiseResult, height: Function, level: float) -> Floats:
    """The theta of greatest height that does not cross and whose log-likelihood is at least `level`."""
    # Under separation some standard errors are vast, and SLSQP's tolerance in such units would be too.
    axes, errors, _ = np.linalg.svd(inside.inverse.root)
    log_likelihood, root = _log_likelihood(objective), axes * np.minimum(errors, _LARGEST_UNIT)
    base, slope = height(inside.theta)
    error = float(np.linalg.norm(slope @ root))

    def standardised(theta: Floats) -> tuple[float, Floats]:
        value, gradient = height(theta)
        return (value - base) / error, gradient / error

    def above_level(theta: Floats) -> tuple[float, Floats]:
        value, gradient = log_likelihood(theta)
        return value - level, gradient

    return _maximise(objective, standardised, inside.theta, root, above_level)


def _log_likelihood(objective: Objective) -> Function:
    def function(theta: Floats) -> tuple[float, Floats]:
        (value,), (gradient,) = objective.scores(theta[None])
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (_IMPOSSIBLE, 0 * theta)

    return function


@np.errstate(all="ignore")
def _maximise(
    objective: Objective, function: Function, start: Floats, root: Floats, positive: Function | None = None
) -> Floats:
    """SLSQP moves in the coordinates of theta = start + root @ moves, and keeps `positive` so."""
    cs, to_gaps = objective.cells.predictors.cs, gap_map(objective.structure, objective.cells.predictors)
    rows = np.unique(cs[np.concatenate([cs.argmin(axis=0), cs.argmax(axis=0)])], axis=0)

    def loss(moves: Floats) -> tuple[float, Floats]:
        value, gradient = function(start + root @ moves)
        return -value, -gradient @ root

    def constraint(of: Callable[[Floats], tuple[Any, Floats]]) -> Any:
        return {
            "type": "ineq",
            "fun": lambda moves: of(start + root @ moves)[0],
            "jac": lambda moves: of(start + root @ moves)[1] @ root,
        }

    for _ in range(_MOST_ROUNDS):
        gaps = (to_gaps[:, :1] - rows @ to_gaps[:, 1:]).swapaxes(0, 1).reshape(-1, len(start))
        constraints = [constraint(lambda theta, gaps=gaps: (gaps @ (theta + objective.shift), gaps))]  # type: ignore[misc]
        constraints += [constraint(positive)] if positive else []
        moves = optimize.minimize(
            loss, 0 * start, jac=True, method="SLSQP", constraints=constraints, options=_SLSQP_OPTIONS
        ).x
        theta = start + root @ moves
        narrowest, worst = narrowest_gaps(objective, theta)
        more = np.unique(np.concatenate([rows, worst[narrowest < -MEETING]]), axis=0)
        if len(more) == len(rows):
            break
        rows = more
    return theta
