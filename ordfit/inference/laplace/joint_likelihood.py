"""The log-likelihood as a function of theta and the random effects together, to second order."""

from dataclasses import dataclass, replace

import numpy as np

from ordfit.arrays import Floats, chunks
from ordfit.families.structure import Structure
from ordfit.inference.laplace.random_effects import RandomDesign, Sparse
from ordfit.likelihood.derivatives import CellDerivatives, Derivatives, with_cell_derivatives
from ordfit.likelihood.values import Cells, GroupTarget

_CROSS_ENTRIES = 2_000_000  # of (cells, theta) at a time
_ROUNDING = 1e-9  # a cell's information this little below 0 is 0
_LEAST_CONCAVE_SHARE = 0.3  # the concave cells' information is scaled down no further, lest steps overshoot
_LARGEST_LOG_DISC = 50.0  # past it a cell is certain, and has no information


@dataclass(frozen=True)
class JointDerivatives:
    by_theta: Derivatives
    effect_gradient: Floats  # (effects,)
    effect_information: Sparse  # (effects, effects)
    cross: Floats  # (effects, theta): the information between the two
    unit_information: Floats | None  # (cells,): each one's in η, over d²; None where d is always 1
    variance_loss: float  # what the value has lost to `eta_losses`


def given_effects(cells: Cells, design: RandomDesign, theta: Floats, effects: Floats) -> tuple[Cells, Floats]:
    """With the effects in the offset. Those of log d become a last `disc` column, with the slope 1."""
    predictors = replace(cells.predictors, offset=cells.predictors.offset + design.z[0] @ effects)
    if len(design.z) > 1:
        predictors = replace(predictors, disc=np.column_stack([predictors.disc, design.z[1] @ effects]))
        theta = np.append(theta, 1)
    return replace(cells, predictors=predictors), theta


def joint_derivatives(
    structure: Structure,
    cells: Cells,
    design: RandomDesign,
    theta: Floats,
    effects: Floats,
    eta_losses: Floats | None = None,
) -> JointDerivatives:
    """Each cell loses `eta_losses` × d² / 2: what the uncertainty of its η costs it on average.

    Without that, a larger d and smaller effects would always seem better, and the two would run away.
    """
    size = len(theta)
    cells, theta = given_effects(cells, design, theta, effects)
    disc = cells.predictors.disc
    squared_d = np.exp(2 * np.minimum(disc @ theta[len(theta) - disc.shape[1] :], _LARGEST_LOG_DISC))
    losses = None if eta_losses is None else eta_losses * squared_d

    total = Derivatives(0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta))))
    by_effect = np.zeros((len(effects), 1 + len(theta)))
    weights = np.zeros((len(design.z), len(design.z), len(cells)))
    for rows in chunks(len(cells), len(theta), _CROSS_ENTRIES):
        by_theta, by_cell = _concave_derivatives(structure, theta, cells[rows], design.targets)
        total += by_theta
        if losses is not None:
            total += _subtract_losses(losses[rows], disc[rows], by_cell)
        for z, score, cross in zip(design.z, by_cell.score, by_cell.cross, strict=True):
            by_effect += (z if len(score) == len(cells) else z[rows]).T @ np.column_stack([score, cross])
        weights[..., rows] = by_cell.information
    return JointDerivatives(
        Derivatives(total.value, total.gradient[:size], total.information[:size, :size]),
        by_effect[:, 0],
        design.information(weights),
        by_effect[:, 1 : 1 + size],
        weights[0, 0] / np.maximum(squared_d, np.finfo(float).tiny) if disc.shape[1] else None,
        0.0 if losses is None else float(losses.sum()) / 2,
    )


def _subtract_losses(losses: Floats, disc: Floats, by_cell: CellDerivatives) -> Derivatives:
    """The derivatives of −Σ losses / 2, where each goes as d². Those by each log d go into `by_cell`."""
    size = by_cell.cross.shape[-1]
    b_disc = slice(size - disc.shape[1], size)
    if len(by_cell.targets) > 1:
        by_cell.score[1] -= losses
        by_cell.information[1, 1] += 2 * losses
        by_cell.cross[1, :, b_disc] += 2 * losses[:, None] * disc
    gradient, information = np.zeros(size), np.zeros((size, size))
    gradient[b_disc], information[b_disc, b_disc] = -losses @ disc, 2 * (disc.T * losses) @ disc
    return Derivatives(-float(losses.sum()) / 2, gradient, information)


def _concave_derivatives(
    structure: Structure, theta: Floats, cells: Cells, targets: tuple[GroupTarget, ...]
) -> tuple[Derivatives, CellDerivatives]:
    """With second derivatives from only the cells that are concave in their targets, scaled to the total.

    Outliers under the cauchit link are convex, and would give some levels a negative variance.
    """
    by_theta, by_cell = with_cell_derivatives(structure, theta, cells, targets)
    information = least = by_cell.information[0, 0]
    if len(targets) > 1:  # the lesser eigenvalue
        [_, between], [_, own] = by_cell.information
        least = (information + own) / 2 * (1 + _ROUNDING) - np.hypot((information - own) / 2, between)
    is_concave = least > -_ROUNDING
    if is_concave.all() or not np.isfinite(by_theta.value):
        return by_theta, by_cell
    share = max(information.sum() / (information[is_concave].sum() + _ROUNDING), _LEAST_CONCAVE_SHARE)
    concave = replace(cells, counts=np.where(is_concave, cells.counts * share, 0))
    second, second_by_cell = with_cell_derivatives(structure, theta, concave, targets)
    by_theta = replace(by_theta, information=second.information)
    return by_theta, replace(second_by_cell, score=by_cell.score)
