"""The log posterior near one point, as a quadratic in theta and the group effects."""

from dataclasses import dataclass, replace

import numpy as np

from ordfit.sampling.effects import Effects, Sparse
from ordfit.sampling.priors import pull
from ordfit.sampling.target import Target
from ordfit.stats.arrays import Cells, Floats
from ordfit.stats.derivatives import Derivatives, relaxed_derivatives

_CROSS_ENTRIES = 2_000_000  # of (cells, theta) at a time


@dataclass(frozen=True)
class Quadratic:
    """A function of theta, to second order."""

    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True)
class Likelihood:
    theta: Quadratic
    effect_gradient: Floats  # (effects,)
    effect_information: Sparse | None  # (effects, effects)
    cross: Floats  # (effects, theta)


def likelihood(target: Target, effects: Effects | None, theta: Floats, r: Floats) -> Likelihood:
    if effects is None:
        found = relaxed_derivatives(target.structure, theta, target.cells)
        quadratic = Quadratic(found.value, found.gradient, found.information)
        return Likelihood(quadratic, r, None, np.zeros((0, len(theta))))

    given = target.cells.predictors
    cells = replace(target.cells, predictors=replace(given, offset=given.offset + effects.z @ r, groups=()))
    value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    by_effect, weights = np.zeros((len(r), 1 + len(theta))), np.zeros(len(cells))
    size = _CROSS_ENTRIES // len(theta)
    for rows in (slice(start, start + size) for start in range(0, len(cells), size)):
        found = _concave(target, theta, cells[rows])
        value, gradient = value + found.value, gradient + found.gradient
        information += found.information
        z = effects.z if size >= len(cells) else effects.z[rows]
        by_effect += z.T @ np.column_stack([found.eta_score, found.eta_cross])
        weights[rows] = found.eta_information
    quadratic = Quadratic(value, gradient, information)
    return Likelihood(quadratic, by_effect[:, 0], effects.information(weights), by_effect[:, 1:])


def _concave(target: Target, theta: Floats, cells: Cells) -> Derivatives:
    """Second derivatives from only the cells that curve downwards in eta, scaled to the total of all.

    Outliers under the cauchit link curve upwards, and would give some levels a negative variance.
    """
    found = relaxed_derivatives(target.structure, theta, cells, by_row=True)
    curved = found.eta_information > -1e-9
    if curved.all() or not np.isfinite(found.value):
        return found
    share = max(found.eta_information.sum() / (found.eta_information[curved].sum() + 1e-9), 0.3)
    fewer = replace(cells, counts=cells.counts * curved * share)
    second = relaxed_derivatives(target.structure, theta, fewer, by_row=True)
    return replace(second, value=found.value, gradient=found.gradient, eta_score=found.eta_score)


def bell_priors(target: Target, theta: Floats) -> Quadratic:
    """Normal priors that touch the separate priors at `theta`, where their value is 0."""
    pairs = zip(target.priors, (target.prior_map @ theta).tolist(), strict=True)
    slopes, curvatures = np.array([pull(prior, value) for prior, value in pairs]).T
    return Quadratic(0.0, slopes @ target.prior_map, (target.prior_map.T * curvatures) @ target.prior_map)


def joint_priors(target: Target, theta: Floats) -> Quadratic:
    """What keeps cumulative thresholds apart, and a Dirichlet prior as that many observations per category.

    The barrier, −log Σ 1/gap over the corners, stands for the Jacobian of a map onto positive gaps.
    """
    value, corners = 0.0, target.corners
    slopes, bends = np.zeros(target.gaps.shape[:2]), np.zeros(target.gaps.shape)
    for k, gap in enumerate(target.gaps):
        widths = corners @ (gap @ theta)
        if widths.min() <= 0:
            return Quadratic(-np.inf, theta, np.eye(len(theta)))
        total = (1 / widths).sum()
        value -= np.log(total)
        slopes[k] = (widths**-2 / total) @ corners
        bends[k] = (2 * (corners.T * (widths**-3 / total)) @ corners - slopes[k, :, None] * slopes[k]) @ gap
    flat = target.gaps.reshape(-1, len(theta))
    gradient, information = slopes.ravel() @ flat, flat.T @ bends.reshape(flat.shape)
    if not target.concentration:
        return Quadratic(value, gradient, information)

    y = np.arange(target.structure.categories)
    imagined = Cells(target.anchor[0 * y], y, np.full(len(y), target.concentration))
    found = relaxed_derivatives(target.structure, theta, imagined)
    return Quadratic(value + found.value, gradient + found.gradient, information + found.information)
