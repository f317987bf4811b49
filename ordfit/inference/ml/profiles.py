"""Profile-likelihood intervals for the slopes.

An interval spans the `Region` of high likelihood, whose ends `profile_ends` finds.

A likelihood that is not concave can have a region of several parts, or with several arms. Each local maximum
in it gives its own ends, and the other parameters are searched again with the slope held just past each end.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.ml.maximum import Maximum, affordable_starts, restarted
from ordfit.inference.ml.ordering import crosses
from ordfit.inference.ml.profile_ends import (
    NEAR_THE_LEVEL,
    TOLERANCE,
    find_ends,
    follow_each,
    kept_in_order,
    maximum_at_height,
    step_along_profile,
)
from ordfit.inference.ml.profile_region import HigherPoint, Region, extremes
from ordfit.inference.ml.search_starts import random_starts
from ordfit.inference.ml.starts import is_log_concave, usual_scale
from ordfit.inference.optimiser import (
    NEGLIGIBLE,
    VALUE_ROUNDING,
    InverseInformation,
)
from ordfit.likelihood.outliers import outlyingness

_REACH_HALVINGS = 16  # of the way out to a limit, among which the search for its bounds starts
_AT_THE_SUPREMUM = 1e-6  # a difference of log-likelihoods

# The search for other arms of the region.
_STRETCHED = 1.15  # an end farther or nearer than the Wald end by this factor marks an irregular likelihood
_PAST_THE_END = 1e-3  # of the end's distance from the estimate
_MOST_ARM_STARTS = 8
_MORE_UNEVEN = 6.0  # one start has this many times the estimate's `b_disc`
_ARM_DECREMENT = 1e-3


def profile_intervals(maxima: Sequence[Maximum], z: float) -> Floats:
    """(2, slopes) in the user's units, lower ends first. NaN where the data do not bound a slope.

    `maxima` are highest first. Raises HigherPoint, unless the likelihood is concave.
    """
    objective, top = maxima[0].objective, maxima[0].result
    if not len(objective.slope_rows):
        return np.zeros((2, 0))
    is_concave = is_log_concave(objective.structure, objective.cells)
    ceiling = np.inf if is_concave else top.value + NEGLIGIBLE + VALUE_ROUNDING * abs(top.value)
    region = Region(objective, top, top.value - z * z / 2, ceiling)
    with np.errstate(all="ignore"):
        ends = find_ends(region)
        stretch = np.nan_to_num(top.length(ends - top.theta) / z, nan=np.inf)
        is_quadratic = stretch.min() > 1 / _STRETCHED and stretch.max() < _STRETCHED
        is_regular = is_concave or (len(maxima) == 1 and is_quadratic)
        if not is_regular:
            _look_for_higher(region, maxima, ends, stretch)
        heights = region.heights(region.rows, ends)
        for other in maxima[1:]:
            if other.result.value > region.level:
                part = replace(region, objective=other.objective, top=other.result)
                heights = np.maximum(heights, part.heights(part.rows, find_ends(part)))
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
        region = Region(objective, top, supremum - z * z / 2, np.inf)
        starts = theta + extremes(rows, 0 * theta, theta[None], inverse.root, np.ones(len(rows)))
        ends = follow_each(region, rows, starts)
        ends = [kept_in_order(region, row, end) for row, end in zip(rows, ends, strict=True)]
        return region.heights(rows, np.reshape(ends, rows.shape))


def _look_for_higher(region: Region, maxima: Sequence[Maximum], ends: Floats, stretch: Floats) -> None:
    """An end much farther out than the Wald end may lie beyond another maximum, so fit from there."""
    for end in np.argsort(-stretch)[: max(affordable_starts(region.objective), 1)]:
        if _STRETCHED < stretch[end] < np.inf:
            best = restarted(maxima, region.objective, ends[end])[0]
            if best.result.value > region.ceiling:
                raise HigherPoint(best.objective, best.result.theta)


def _along_other_arms(region: Region, maxima: Sequence[Maximum], heights: Floats) -> Floats:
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


def _end_of_arm(region: Region, row: Floats, height: float, starts: Sequence[Floats]) -> float:
    """The greatest height on the arm that the starts lead to at this height, or −∞ if they lead to none."""
    point = maximum_at_height(region, row, height, starts, _ARM_DECREMENT)
    if not point.is_maximum and -NEAR_THE_LEVEL < point.value - region.level <= 0:
        # It is crawling along a thin ridge, which the centring of `disc` bends once a slope is held fixed.
        objective, top = region.objective, region.top
        theta, factors = point.theta * objective.uncentring(point.theta), objective.uncentring(top.theta)
        inverse = replace(top.inverse, root=top.inverse.root * factors[:, None])
        top = replace(top, theta=top.theta * factors, inverse=inverse)
        region = replace(region, objective=objective.with_disc_uncentred(), top=top)
        point = maximum_at_height(region, row, height, [theta], TOLERANCE)
    if not point.value > region.level or crosses(region.objective, point.theta):
        return -np.inf
    arm = replace(region, top=replace(region.top, theta=point.theta, value=point.value))
    farthest = kept_in_order(arm, row, step_along_profile(arm, row, point.theta))
    return float(np.maximum(height, region.heights(row, farthest)))
