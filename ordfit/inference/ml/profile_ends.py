"""Finds the ends of one part of a `Region`.

All ends first move together under the curvature at the estimate, so one pass over the data serves every
one, and in large samples one or two passes do. Any that fail to settle are then followed one at a time,
and failing that are found by fits at a sequence of fixed slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ordfit.arrays import Floats
from ordfit.inference.ml.ordering import can_cross, crosses, farthest_in_order
from ordfit.inference.ml.profile_region import Region, extremes
from ordfit.inference.ml.starts import is_hopeless, usual_scale
from ordfit.inference.optimiser import (
    NEGLIGIBLE,
    InverseInformation,
    maximise,
)
from ordfit.likelihood.derivatives import Derivatives

TOLERANCE = 5e-8  # of an end, in standard errors
_MOST_PASSES = 25  # over the data, with all ends moving together
_HEAD_START = 0.1  # of the way from the estimate: a longer rough step is not trusted
_MOST_STEPS = 60  # for one end, by either method
_MOST_HALVINGS = 8
_INNER_STEPS = 25  # of Newton's method with the slope held fixed
NEAR_THE_LEVEL = 1.0  # a difference of log-likelihoods that a few more steps may make up
_GROWTH, _SHRINKAGE = 3, 4  # of the longest step along a profile, after one that succeeds or fails


def find_ends(region: Region) -> Floats:
    """(ends, size): the thetas of greatest height in the part of the region around its `top`."""
    objective, top, rows = region.objective, region.top, region.rows
    z = np.sqrt(2 * (top.value - region.level))
    radii = np.full(len(rows), z)
    first = top.theta + z * extremes(rows, objective.disc_centring, top.theta[None], top.inverse.root, radii)
    ends = first.copy()
    settled = _settle_together(region, rows, ends, z) if top.converged else np.zeros(len(rows), bool)
    if stragglers := np.flatnonzero(~settled).tolist():
        ends[stragglers] = follow_each(region, rows[stragglers], first[stragglers])
    return np.array([kept_in_order(region, row, end) for row, end in zip(rows, ends, strict=True)])


def follow_each(region: Region, rows: Floats, starts: Floats) -> list[Floats]:
    def follow(end: int) -> Floats:
        alone = replace(region.objective, map=map)  # each end already has a thread of its own
        return _follow(replace(region, objective=alone), rows[end], starts[end])

    return list(region.objective.map(follow, range(len(rows))))


def kept_in_order(region: Region, row: Floats, end: Floats) -> Floats:
    """`end`; or if cs() makes its thresholds cross at some row, the farthest point at which they do not."""
    if not (crosses(region.objective, end) or (np.isnan(end).any() and can_cross(region.objective))):
        return end
    centring = region.objective.disc_centring

    def height(theta: Floats) -> tuple[float, Floats]:
        value = float(region.heights(row, theta))
        return value, row * np.exp(-theta @ centring) - value * centring

    inside = farthest_in_order(region.objective, region.top, height, region.level)
    return end if region.is_unbounded_at(inside) else inside


def _settle_together(region: Region, rows: Floats, ends: Floats, z: float) -> NDArray[np.bool_]:
    """Moves `ends` in place, and tells which of them settled."""
    root = region.top.inverse.root
    settled, moving, last = np.zeros(len(ends), bool), np.arange(len(ends)), np.full(len(ends), z)
    ahead = _move_roughly(region, rows, ends, z) if region.objective.concentrated else 0.0
    for _ in range(_MOST_PASSES):
        at = ends[moving]
        values, gradients = region.scores(at)
        ends[moving] = region.next_ends(rows[moving], at, values, gradients, root)
        # The height is stationary at the solution, so what is left of its error is about step² × rate.
        step = region.top.length(ends[moving] - at)
        step = np.maximum(step, np.abs(values - region.level) / z)  # on a cliff, a short step proves nothing
        rate, ahead = (step + ahead) / last, 0.0
        done = step * step * rate < TOLERANCE * (1 - rate)
        settled[moving[done]] = True
        going = ~done & (rate < 1)
        moving, last = moving[going], step[going]
        if not len(moving):
            break
    return settled


def _move_roughly(region: Region, rows: Floats, ends: Floats, z: float) -> Floats:
    """A head start for a continuous response, whose every pass is dear. It moves `ends` in place, and
    tells how far.

    The likelihood of the response's intervals departs from its own quadratic model in much the same way.
    """
    rough, top = region.objective.rough(), region.top
    away, here, (values, gradients) = ends - top.theta, rough.derivatives(top.theta), rough.scores(ends)
    pulls, own_pulls = away @ here.information, away @ top.information
    values += top.value - here.value - away @ here.gradient + np.vecdot(away, pulls - own_pulls) / 2
    gradients += pulls - own_pulls - here.gradient
    moved = region.next_ends(rows, ends, values, gradients, top.inverse.root)
    steps = top.length(moved - ends)
    is_near = steps < _HEAD_START * z
    ends[is_near] = moved[is_near]
    return np.where(is_near, steps, 0)


@np.errstate(all="ignore")
def _follow(region: Region, row: Floats, start: Floats) -> Floats:
    """One end, with fresh curvature at each step. It keeps to the region's edge and only gains height."""
    objective, scale = region.objective, usual_scale(region.objective)
    unbounded = np.full_like(start, np.nan)
    theta = region.edge(start)
    for _ in range(_MOST_STEPS):
        if theta is None or region.is_unbounded_at(theta):
            return unbounded
        here = objective.derivatives(theta)
        # Curvature across the edge does not move the solution, and adding some makes up for a convex tail.
        curvature = here.information + np.outer(here.gradient, here.gradient)
        if not np.isfinite(curvature).all():
            break
        inverse = InverseInformation.of(curvature, scale)
        level = np.array([region.level])
        step = region.next_ends(row[None], theta[None], level, here.gradient[None], inverse.root)[0] - theta
        if np.linalg.norm(np.linalg.solve(inverse.root, step)) ** 2 < TOLERANCE:
            if region.is_at_a_cliff(theta + step):
                break
            return theta + step
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            moved = region.edge(theta + length * step)
            if moved is None or region.heights(row, moved) > region.heights(row, theta):
                break
        else:
            break
        theta = moved
    return unbounded if theta is None else step_along_profile(region, row, theta)


@dataclass(frozen=True)
class ProfilePoint:
    theta: Floats
    value: float
    is_maximum: bool


def maximum_at_height(
    region: Region, row: Floats, height: float, starts: Sequence[Floats], tolerance: float
) -> ProfilePoint:
    """A local maximum among the thetas of this height, from the best of the starts.

    Those thetas are `free` @ rest + a multiple of the row. `tolerance` is for Newton's decrement.
    """
    objective = region.objective
    free = linalg.null_space(row[None])
    centring = objective.disc_centring @ free

    def along(rest: Floats) -> Floats:
        return row / (row @ row) * np.exp(centring @ rest)

    def theta(rest: Floats) -> Floats:
        return free @ rest + height * along(rest)

    def derivatives(rest: Floats) -> Derivatives:
        found, shift = objective.derivatives(theta(rest)), height * along(rest)
        jacobian = free + np.outer(shift, centring)
        information = jacobian.T @ found.information @ jacobian
        information -= found.gradient @ shift * np.outer(centring, centring)
        return replace(found, gradient=found.gradient @ jacobian, information=information)

    rests = np.array(starts) @ free
    values = objective.scores(np.array([theta(rest) for rest in rests]))[0]
    if is_hopeless(values.max(), region.level):
        return ProfilePoint(starts[0], -np.inf, is_maximum=False)
    scale = np.linalg.norm(usual_scale(objective)[:, None] * free, axis=0)
    found = maximise(
        derivatives, rests[values.argmax()], scale, lambda _, gain: gain < tolerance, _INNER_STEPS
    )
    (value,), (gradient,) = region.scores(theta(found.theta)[None])
    left = (gradient @ free + gradient @ along(found.theta) * height * centring) @ found.inverse.root
    is_maximum = bool(left @ left < NEGLIGIBLE) and not found.inverse.singular  # which may hide a gain
    return ProfilePoint(theta(found.theta), value, is_maximum)


def step_along_profile(region: Region, row: Floats, theta: Floats) -> Floats:
    """One end the classical way, from a theta in the region: fit at each of a sequence of heights.

    It is slower than `_follow`, but keeps to a thin or bent ridge, as a row of vast discrimination makes.
    """
    centring, top = region.objective.disc_centring, region.top
    height, before, last_step = float(region.heights(row, theta)), theta, 1.0
    error = float(np.linalg.norm(row @ top.inverse.root) * np.exp(-theta @ centring))
    step = reach = max(error, abs(height - float(region.heights(row, top.theta)))) / _SHRINKAGE
    last_excess = maximum_at_height(region, row, height, [theta], TOLERANCE).value - region.level
    for _ in range(_MOST_STEPS):
        starts = [theta, theta + (theta - before) * step / last_step]
        point = maximum_at_height(region, row, height + step, starts, TOLERANCE)
        excess = point.value - region.level
        secant = (excess - last_excess) / step
        if not (excess > 0 or (point.is_maximum and excess > -NEAR_THE_LEVEL and secant < 0)):
            step = step / _SHRINKAGE
            reach = abs(step)
            continue
        if point.is_maximum and abs(excess) < NEGLIGIBLE:
            return point.theta
        if region.is_unbounded_at(point.theta):
            break
        height, before, theta = height + step, theta, point.theta
        last_step, last_excess, reach = step, excess, _GROWTH * reach
        step = min(-excess / secant, reach) if secant < 0 else reach
    return np.full_like(theta, np.nan)
