"""The maximum of the marginal likelihood, and its observed information.

The search is quasi-Newton: it starts from the information of a linear mixed model, which BFGS updates. The
information at the end is the difference of the analytic gradient, as in TMB.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Self

import numpy as np

from ordfit.arrays import Floats, Map
from ordfit.inference.mixed.marginal import TEMPERED_POINTS, Evaluation, MarginalLikelihood
from ordfit.inference.mixed.rough_information import rough_information
from ordfit.inference.optimiser import (
    NEGLIGIBLE,
    VALUE_ROUNDING,
    InverseInformation,
    Iterate,
    bfgs_update,
    newton_iterates,
)

_MOST_STEPS = 150  # an ordinary fit takes about 12
_MOST_SHORTENED = 15  # steps in one search: more mean that the approximation is ragged here
_MOST_INFORMATIONS = 6  # an ordinary fit takes one, and each saddle one more
_NEAR = 1e-3  # a decrement from which the error of the quadrature is the same as at the maximum
_ARRIVED = 1e-8  # the decrement at which the search ends: a ten-thousandth of a standard error
_CONFIRMED = 1e-6  # that by the observed information
_HIGHER = 1e-2  # ten times the error that the quadrature is allowed
_DIFFERENCE_STEP = 1e-4  # in standard errors

# Each is about half as many again as the last, so that two do not agree by chance.
_POINTS = (3, 5, 7, 11, 17, 25, 41, 65, 101, 161, 255)
_FREE_VALUES = 4_000  # cells × nodes that take hardly longer than one node does,
_MOST_FREE_POINTS = 25
_AFFORDABLE_VALUES = 10_000_000  # and that take a second or two
_MOST_NODES = 2_000
UNCHANGED = 1e-3  # of the estimates in standard errors, and of the log-likelihood, under the next finer rule


@dataclass(frozen=True)
class MarginalMaximum:
    """Unless it `converged`, only `top` means anything."""

    top: Evaluation
    points: int
    root: Floats  # root @ root.T is the covariance of phi
    regression: Floats  # (effects, phi): how û moves with phi
    steps: int
    converged: bool
    quadrature_error: float = 0.0  # how many standard errors the next finer rule would move the estimates

    @property
    def ceiling(self) -> float:
        """A log-likelihood above this belongs to another maximum."""
        return self.top.value + _HIGHER + VALUE_ROUNDING * abs(self.top.value)

    @cached_property
    def to_standard(self) -> Floats:
        return np.asarray(np.linalg.inv(self.root), float)


def ladder(likelihood: MarginalLikelihood) -> list[int]:
    """The numbers of points to try in turn, of which the last serves only to judge the one before."""
    cells, coefficients = len(likelihood.rows.cells), likelihood.design.groupings[0].size

    def fitting(values: int) -> list[int]:
        return [points for points in _POINTS if points**coefficients <= min(values / cells, _MOST_NODES)]

    first = min(max(fitting(_FREE_VALUES), default=_POINTS[0]), _MOST_FREE_POINTS)
    last = max(fitting(_AFFORDABLE_VALUES), default=0)
    if likelihood.is_tempered(last):
        first = max(first, TEMPERED_POINTS)
    return [points for points in _POINTS if first <= points <= max(last, _POINTS[_POINTS.index(first) + 1])]


def maximise_marginal(
    likelihood: MarginalLikelihood, start: Floats, rules: Sequence[int], parallel_map: Map, exact: bool = True
) -> MarginalMaximum:
    """With the first of `rules`, the numbers of points, whose estimates the next leaves unchanged.

    Unless it must be `exact`, the root is only the search's own, and there is no regression.
    """
    first = likelihood.evaluate(start, rules[0], np.zeros(likelihood.design.size))
    if not np.isfinite(first.value):
        return MarginalMaximum(first, rules[0], np.eye(len(start)), np.empty(0), 0, converged=False)
    here, error = _Point(likelihood, rules[0], first, rough_information(likelihood, first)), 0.0
    for _, finer in pairwise(rules):
        here = _maximise(here, _NEAR)
        there = replace(here, points=finer, found=likelihood.evaluate(here.theta, finer, here.found.effects))
        if not there.is_finite:
            break
        error = float(np.linalg.norm((there.gradient - here.gradient) @ here.inverse.root))
        if finer == rules[-1] or max(error, abs(there.value - here.value)) < UNCHANGED:
            break
        here = there

    regression, converged = np.empty(0), False
    for attempt in range(_MOST_INFORMATIONS):
        before, here = here.value, _maximise(here, _ARRIVED)
        if converged := not exact and here.decrement < _CONFIRMED:
            break
        if (observed := _observed(here, parallel_map)) is None:
            break
        here, regression = replace(here, information=observed[0]), observed[1]
        if (beyond := _past_saddle(here)) is not None:
            here = beyond
        elif (converged := here.decrement < _CONFIRMED) or (attempt and here.value < before + NEGLIGIBLE):
            break
    return MarginalMaximum(
        here.found, here.points, here.inverse.root, regression, here.steps, converged, error
    )


@dataclass
class _Point(Iterate):
    likelihood: MarginalLikelihood
    points: int
    found: Evaluation
    information: Floats
    steps: int = 0

    def __post_init__(self) -> None:
        self.theta, self.value, self.gradient = self.found.phi, self.found.value, self.found.gradient
        self.is_finite = bool(np.isfinite(self.value))

    @cached_property
    def inverse(self) -> InverseInformation:
        return InverseInformation.of(self.information)

    @property
    def step(self) -> Floats:
        return self.inverse.times(self.gradient)

    def moved(self, step: Floats) -> Self:
        found = self.likelihood.evaluate(self.theta + step, self.points, self.found.effects)
        axes = np.linalg.inv(self.inverse.root)
        information = bfgs_update(axes.T @ axes, step, self.gradient - found.gradient)
        return replace(self, found=found, information=information, steps=self.steps + 1)


def _maximise(start: _Point, decrement: float) -> _Point:
    shortened = 0
    for here, is_whole in islice(newton_iterates(start), _MOST_STEPS):
        shortened += not is_whole
        if here.decrement < decrement or shortened > _MOST_SHORTENED:
            break
    return here


def _observed(here: _Point, parallel_map: Map) -> tuple[Floats, Floats] | None:
    """The information, and the derivatives of û. None if the likelihood ends right beside this point."""
    axes = here.inverse.root
    # The gradient's rounding error grows with the counts, and its root is the step that loses least.
    length = max(_DIFFERENCE_STEP, np.sqrt(np.finfo(float).eps * here.likelihood.rows.cells.counts.sum()))
    steps = length * (axes / np.maximum(np.abs(axes).max(axis=0), 1)).T

    def evaluate(step: Floats) -> Evaluation:
        return here.likelihood.evaluate(here.theta + step, here.points, here.found.effects)

    beside = list(parallel_map(evaluate, list(steps)))
    if not all(np.isfinite(one.value) for one in beside):
        return None
    back = np.linalg.inv(steps)
    between = np.array([here.gradient - one.gradient for one in beside]) @ steps.T
    regression = (back @ np.array([one.effects - here.found.effects for one in beside])).T
    return back @ ((between + between.T) / 2) @ back.T, regression


def _past_saddle(here: _Point) -> _Point | None:
    """A higher point along the direction in which the likelihood is convex, if it is and there is one."""
    if here.inverse.concave:
        return None
    direction = here.inverse.root[:, 0] / max(np.abs(here.inverse.root[:, 0]).max(), 1)
    tried = (here.moved(share * direction) for share in (0.5, -0.5, 0.1, -0.1, 0.02, -0.02))
    return next((there for there in tried if there.value > here.value + NEGLIGIBLE**2), None)
