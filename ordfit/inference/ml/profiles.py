"""Profile-likelihood intervals for the slopes.

An end of an interval is the most extreme slope in the region where the log-likelihood is within z²/2 of
its maximum. A quadratic model around any point makes that region an ellipsoid, whose extreme is known;
moving there and repeating solves for the end directly, with no fit along the way (Venzon and Moolgavkar
1988). An end's *height* is its slope in the user's units, negated for a lower end, so each is a maximum.

All ends first move together under the curvature at the estimate, so one pass over the data serves every
one, and in large samples one or two passes do. Any that fail to settle are then followed one at a time,
and failing that are found by fits at a sequence of fixed slopes.

A likelihood that is not concave can have a region of several parts, or with several arms. Each local maximum
in it gives its own ends, and the other parameters are searched again with the slope held just past each end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ordfit.arrays import Floats
from ordfit.inference.ml.maximum import Maximum, affordable_starts, restarted
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import can_cross, crosses, farthest_in_order
from ordfit.inference.ml.starts import is_hopeless, is_log_concave, random_starts, usual_scale
from ordfit.inference.optimiser import (
    NEGLIGIBLE,
    VALUE_ROUNDING,
    InverseInformation,
    OptimiseResult,
    maximise,
)
from ordfit.likelihood.derivatives import Derivatives
from ordfit.likelihood.outliers import outlyingness

_TOLERANCE = 5e-8  # of an end, in standard errors
_MOST_PASSES = 25  # over the data, with all ends moving together
_HEAD_START = 0.1  # of the way from the estimate: a longer rough step is not trusted
_MOST_STEPS = 60  # for one end, by either method
_MOST_HALVINGS = 8
_INNER_STEPS = 25  # of Newton's method with the slope held fixed
_UNBOUNDED = 1e6  # standard errors from the estimate
_NEAR_THE_LEVEL = 1.0  # a difference of log-likelihoods that a few more steps may make up
_RAY_TOLERANCE, _RAY_ROUNDING = 1e-7, 1e-12  # relative, of the last step and of the bracket along a ray
_GROWTH, _SHRINKAGE = 3, 4  # of the longest step along a profile, after one that succeeds or fails
_RAY_GROWTH = 4  # the most by which one step multiplies the way along a ray
_ZOOMS, _ZOOM = 5, 32  # grids over a circle, each this many times finer: an angle to 1e-7

_REACH_HALVINGS = 16  # of the way out to a limit, among which the search for its bounds starts
_AT_THE_SUPREMUM = 1e-6  # a difference of log-likelihoods

# The search for other arms of the region.
_STRETCHED = 1.15  # an end farther or nearer than the Wald end by this factor marks an irregular likelihood
_PAST_THE_END = 1e-3  # of the end's distance from the estimate
_MOST_ARM_STARTS = 8
_MORE_UNEVEN = 6.0  # one start has this many times the estimate's `b_disc`
_ARM_DECREMENT = 1e-3


class HigherPoint(Exception):
    """A profile met a higher likelihood than the estimate's, so the fit must start again from there."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective, self.theta = objective, theta


def profile_intervals(maxima: Sequence[Maximum], z: float) -> Floats:
    """(2, slopes) in the user's units, lower ends first. NaN where the data do not bound a slope.

    `maxima` are highest first. Raises HigherPoint, unless the likelihood is concave.
    """
    objective, top = maxima[0].objective, maxima[0].result
    if not len(objective.slope_rows):
        return np.zeros((2, 0))
    is_concave = is_log_concave(objective.structure, objective.cells)
    ceiling = np.inf if is_concave else top.value + NEGLIGIBLE + VALUE_ROUNDING * abs(top.value)
    region = _Region(objective, top, top.value - z * z / 2, ceiling)
    with np.errstate(all="ignore"):
        ends = _ends(region)
        stretch = np.nan_to_num(top.length(ends - top.theta) / z, nan=np.inf)
        is_quadratic = stretch.min() > 1 / _STRETCHED and stretch.max() < _STRETCHED
        is_regular = is_concave or (len(maxima) == 1 and is_quadratic)
        if not is_regular:
            _look_for_higher(region, maxima, ends, stretch)
        heights = region.heights(region.rows, ends)
        for other in maxima[1:]:
            if other.result.value > region.level:
                part = replace(region, objective=other.objective, top=other.result)
                heights = np.maximum(heights, part.heights(part.rows, _ends(part)))
        if not is_regular:
            heights = _along_other_arms(region, maxima, heights)
    return heights.reshape(2, -1) * [[-1], [1]]


def one_sided_ends(limiting: Maximum, rows: Floats, z: float) -> Floats:
    """The greatest heights of `rows`, each of which goes to −∞ in the limit. NaN where none is found.

    The region is that of the plain likelihood, seen from a point so far out that it is all but the supremum.
    """
    objective, supremum = replace(limiting.objective, recession=None), limiting.result.value
    shares = 0.5 ** np.arange(_REACH_HALVINGS)
    points = limiting.result.theta + np.outer(shares, limiting.objective.shift)
    with np.errstate(all="ignore"):
        values = objective.scores(points)[0]
        is_high = values >= values.max() - _AT_THE_SUPREMUM - VALUE_ROUNDING * abs(supremum)
        is_high &= [not crosses(objective, point) for point in points]
        theta = points[np.flatnonzero(is_high)[-1] if is_high.any() else 0]
        here = objective.derivatives(theta)
        if not here.is_finite:
            return np.full(len(rows), np.nan)
        inverse = InverseInformation.of(here.information, usual_scale(objective))
        top = replace(limiting.result, theta=theta, value=here.value, inverse=inverse)
        region = _Region(objective, top, supremum - z * z / 2, np.inf)
        starts = theta + _extremes(rows, 0 * theta, theta[None], inverse.root, np.ones(len(rows)))
        ends = _follow_each(region, rows, starts)
        ends = [_kept_in_order(region, row, end) for row, end in zip(rows, ends, strict=True)]
        return region.heights(rows, np.reshape(ends, rows.shape))


@dataclass(frozen=True)
class _Region:
    """Where the log-likelihood is at least `level`, as seen from `top`, which is inside."""

    objective: Objective
    top: OptimiseResult
    level: float
    ceiling: float  # a value above this is a HigherPoint

    @property
    def rows(self) -> Floats:
        """(ends, size): for `heights`, lower ends first."""
        return np.concatenate([-self.objective.slope_rows, self.objective.slope_rows])

    def scores(self, thetas: Floats) -> tuple[Floats, Floats]:
        values, gradients = self.objective.scores(thetas)
        for theta in thetas[values > self.ceiling]:
            if not crosses(self.objective, theta):
                raise HigherPoint(self.objective, theta)
        return values, gradients

    def heights(self, rows: Floats, thetas: Floats) -> Floats:
        return (rows * thetas).sum(axis=-1) * np.exp(-thetas @ self.objective.disc_centring)

    def is_unbounded_at(self, theta: Floats) -> bool:
        return bool(self.top.length(theta - self.top.theta) > _UNBOUNDED)

    def is_at_a_cliff(self, theta: Floats) -> bool:
        """Whether an edge is one where a row of vast discrimination turns from certain to impossible.

        No derivative shows which way such an edge runs, so a short step there is no sign of an end.
        """
        has_disc = len(self.objective.disc_mean) > 0
        return has_disc and not abs(self.scores(theta[None])[0][0] - self.level) < NEGLIGIBLE

    def next_ends(self, rows: Floats, at: Floats, values: Floats, gradients: Floats, root: Floats) -> Floats:
        """The extremes of the ellipsoids that stand for the region around each point."""
        whitened = gradients @ root
        centres = at + whitened @ root.T
        radii = np.sqrt(np.maximum(2 * (values - self.level) + np.square(whitened).sum(axis=1), 0))
        return centres + radii[:, None] * _extremes(rows, self.objective.disc_centring, centres, root, radii)

    def edge(self, through: Floats) -> Floats | None:
        """Where the ray from the estimate leaves the region, by Newton's method within a bracket."""
        ray, drop = through - self.top.theta, self.top.value - self.level
        inside, outside, t = 0.0, np.inf, 1.0
        while t < _UNBOUNDED:
            (value,), (gradient,) = self.scores((self.top.theta + t * ray)[None])
            inside, outside = (t, outside) if value > self.level else (inside, t)
            fallen = max(self.top.value - value, 0)  # its root is nearly linear in t
            step = 2 * (fallen - np.sqrt(fallen * drop)) / (gradient @ ray)
            if abs(step) < _RAY_TOLERANCE * t:
                return self.top.theta + (t + step) * ray
            if outside - inside < _RAY_ROUNDING * t:
                return self.top.theta + inside * ray
            most = _RAY_GROWTH * t
            t = t + step if inside < t + step < min(outside, most) else min((inside + outside) / 2, most)
        return None


def _ends(region: _Region) -> Floats:
    """(ends, size): the thetas of greatest height in the part of the region around its `top`."""
    objective, top, rows = region.objective, region.top, region.rows
    z = np.sqrt(2 * (top.value - region.level))
    radii = np.full(len(rows), z)
    first = top.theta + z * _extremes(rows, objective.disc_centring, top.theta[None], top.inverse.root, radii)
    ends = first.copy()
    settled = _settle_together(region, rows, ends, z) if top.converged else np.zeros(len(rows), bool)
    if stragglers := np.flatnonzero(~settled).tolist():
        ends[stragglers] = _follow_each(region, rows[stragglers], first[stragglers])
    return np.array([_kept_in_order(region, row, end) for row, end in zip(rows, ends, strict=True)])


def _follow_each(region: _Region, rows: Floats, starts: Floats) -> list[Floats]:
    def follow(end: int) -> Floats:
        alone = replace(region.objective, map=map)  # each end already has a thread of its own
        return _follow(replace(region, objective=alone), rows[end], starts[end])

    return list(region.objective.map(follow, range(len(rows))))


def _look_for_higher(region: _Region, maxima: Sequence[Maximum], ends: Floats, stretch: Floats) -> None:
    """An end much farther out than the Wald end may lie beyond another maximum, so fit from there."""
    for end in np.argsort(-stretch)[: max(affordable_starts(region.objective), 1)]:
        if _STRETCHED < stretch[end] < np.inf:
            best = restarted(maxima, region.objective, ends[end])[0]
            if best.result.value > region.ceiling:
                raise HigherPoint(best.objective, best.result.theta)


def _kept_in_order(region: _Region, row: Floats, end: Floats) -> Floats:
    """`end`; or if cs() makes its thresholds cross at some row, the farthest point at which they do not."""
    if not (crosses(region.objective, end) or (np.isnan(end).any() and can_cross(region.objective))):
        return end
    centring = region.objective.disc_centring

    def height(theta: Floats) -> tuple[float, Floats]:
        value = float(region.heights(row, theta))
        return value, row * np.exp(-theta @ centring) - value * centring

    inside = farthest_in_order(region.objective, region.top, height, region.level)
    return end if region.is_unbounded_at(inside) else inside


def _along_other_arms(region: _Region, maxima: Sequence[Maximum], heights: Floats) -> Floats:
    """`heights`, raised wherever some start leads back into the region with the slope held past its end."""
    objective, rows, heights = region.objective, region.rows, heights.copy()
    count = min(affordable_starts(objective) // len(rows), _MOST_ARM_STARTS)
    if not count:
        return heights
    starts = [one.result.theta for one in maxima if one.objective is objective][: (count + 1) // 2]
    starts += islice(random_starts(objective, outlyingness(objective.raw_cells)), count - len(starts))
    if len(objective.disc_mean):  # an arm on which the discrimination is more uneven than at the top
        uneven = region.top.theta.copy()
        uneven[objective.layout.b_disc] *= _MORE_UNEVEN
        starts.append(uneven)
    for (end, row), start in product(enumerate(rows), starts):
        if np.isnan(heights[end]):
            continue
        margin = _PAST_THE_END * (heights[end] - region.heights(row, region.top.theta))
        stretched = objective.steepened(start, heights[end] / region.heights(row, start))
        past = heights[end] + margin
        heights[end] = np.maximum(heights[end], _end_of_arm(region, row, past, [start, stretched]))
    return heights


def _end_of_arm(region: _Region, row: Floats, height: float, starts: Sequence[Floats]) -> float:
    """The greatest height on the arm that the starts lead to at this height, or −∞ if they lead to none."""
    point = _maximum_at_height(region, row, height, starts, _ARM_DECREMENT)
    if not point.is_maximum and -_NEAR_THE_LEVEL < point.value - region.level <= 0:
        # It is crawling along a thin ridge, which the centring of `disc` bends once a slope is held fixed.
        objective, top = region.objective, region.top
        theta, factors = point.theta * objective.uncentring(point.theta), objective.uncentring(top.theta)
        inverse = replace(top.inverse, root=top.inverse.root * factors[:, None])
        top = replace(top, theta=top.theta * factors, inverse=inverse)
        region = replace(region, objective=objective.with_disc_uncentred(), top=top)
        point = _maximum_at_height(region, row, height, [theta], _TOLERANCE)
    if not point.value > region.level or crosses(region.objective, point.theta):
        return -np.inf
    arm = replace(region, top=replace(region.top, theta=point.theta, value=point.value))
    farthest = _kept_in_order(arm, row, _step_along_profile(arm, row, point.theta))
    return float(np.maximum(height, region.heights(row, farthest)))


@dataclass(frozen=True)
class _ProfilePoint:
    theta: Floats
    value: float
    is_maximum: bool


def _maximum_at_height(
    region: _Region, row: Floats, height: float, starts: Sequence[Floats], tolerance: float
) -> _ProfilePoint:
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
        return _ProfilePoint(starts[0], -np.inf, is_maximum=False)
    scale = np.linalg.norm(usual_scale(objective)[:, None] * free, axis=0)
    found = maximise(
        derivatives, rests[values.argmax()], scale, lambda _, gain: gain < tolerance, _INNER_STEPS
    )
    (value,), (gradient,) = region.scores(theta(found.theta)[None])
    left = (gradient @ free + gradient @ along(found.theta) * height * centring) @ found.inverse.root
    is_maximum = bool(left @ left < NEGLIGIBLE) and not found.inverse.singular  # which may hide a gain
    return _ProfilePoint(theta(found.theta), value, is_maximum)


def _step_along_profile(region: _Region, row: Floats, theta: Floats) -> Floats:
    """One end the classical way, from a theta in the region: fit at each of a sequence of heights.

    It is slower than `_follow`, but keeps to a thin or bent ridge, as a row of vast discrimination makes.
    """
    centring, top = region.objective.disc_centring, region.top
    height, before, last_step = float(region.heights(row, theta)), theta, 1.0
    error = float(np.linalg.norm(row @ top.inverse.root) * np.exp(-theta @ centring))
    step = reach = max(error, abs(height - float(region.heights(row, top.theta)))) / _SHRINKAGE
    last_excess = _maximum_at_height(region, row, height, [theta], _TOLERANCE).value - region.level
    for _ in range(_MOST_STEPS):
        starts = [theta, theta + (theta - before) * step / last_step]
        point = _maximum_at_height(region, row, height + step, starts, _TOLERANCE)
        excess = point.value - region.level
        secant = (excess - last_excess) / step
        if not (excess > 0 or (point.is_maximum and excess > -_NEAR_THE_LEVEL and secant < 0)):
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


def _extremes(rows: Floats, disc_centring: Floats, centres: Floats, root: Floats, radii: Floats) -> Floats:
    """The directions from the centres, per unit of radius, to the greatest heights on their ellipsoids."""
    along = rows @ root
    errors = np.linalg.norm(along, axis=1, keepdims=True)
    along /= errors
    if not disc_centring.any():
        return along @ root.T
    # The height depends on two directions only, so its maximum lies on a circle: search that by zooming in.
    centring_along = along @ (disc_centring @ root)[:, None]
    across = disc_centring @ root - centring_along * along
    centring_across = np.linalg.norm(across, axis=1, keepdims=True)
    middle, radius = (rows * centres).sum(axis=1, keepdims=True), radii[:, None]
    best = np.zeros_like(radius)
    for width in np.pi / _ZOOM ** np.arange(_ZOOMS):
        angles = best + width * np.linspace(-1, 1, 2 * _ZOOM + 1)
        cos, sin = radius * np.cos(angles), radius * np.sin(angles)
        heights = (middle + errors * cos) * np.exp(-centring_along * cos - centring_across * sin)
        best = np.take_along_axis(angles, heights.argmax(axis=1, keepdims=True), axis=1)
    return (np.cos(best) * along + np.sin(best) * across / centring_across) @ root.T


def _settle_together(region: _Region, rows: Floats, ends: Floats, z: float) -> NDArray[np.bool_]:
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
        done = step * step * rate < _TOLERANCE * (1 - rate)
        settled[moving[done]] = True
        going = ~done & (rate < 1)
        moving, last = moving[going], step[going]
        if not len(moving):
            break
    return settled


def _move_roughly(region: _Region, rows: Floats, ends: Floats, z: float) -> Floats:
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
def _follow(region: _Region, row: Floats, start: Floats) -> Floats:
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
        if np.linalg.norm(np.linalg.solve(inverse.root, step)) ** 2 < _TOLERANCE:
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
    return unbounded if theta is None else _step_along_profile(region, row, theta)
