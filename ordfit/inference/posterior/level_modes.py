"""Levels whose effect has a second mode that the chains never reached.

Under a link with heavy tails, a level whose rows lie at both ends of the scale is explained about as well by
a high effect as by a low one. Each such level doubles the posterior's modes, so no search over all the
parameters finds them. Instead each level's effect is scanned, with everything else at its posterior mean.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.values import Cells, GroupParameters, GroupRows, Parameters

_GRID = np.linspace(-5, 5, 101)  # in SDs of the effects
_MOST_UNVISITED = 0.05  # of a level's mass


def unvisited_levels(structure: Structure, cells: Cells, draws: Parameters) -> tuple[Ints, ...]:
    """For each group term. Only those with an intercept in η are scanned."""
    return tuple(
        _of_term(structure, cells, draws, number)
        if not family_of(structure).is_log_concave and rows.target == "location" and _has_intercept(rows)
        else np.zeros(0, np.int64)
        for number, rows in enumerate(cells.predictors.groups)
    )


def _has_intercept(rows: GroupRows) -> bool:
    return bool((rows.z == 1).all(axis=0).any())


def _of_term(structure: Structure, cells: Cells, draws: Parameters, number: int) -> Ints:
    """A level's *effect* here is what it adds to η at the term's mean row."""
    rows, group = cells.predictors.groups[number], draws.groups[number]
    mean_row = rows.z.mean(axis=0)
    sd = float(np.sqrt(group.variances(mean_row[None]).mean()))
    parts = (mean_row @ group.effects[some] for some in chunks(rows.levels, group.effects[0].size))
    least, greatest, mean, spread = np.hstack(
        [[own.min(axis=1), own.max(axis=1), own.mean(axis=1), own.std(axis=1)] for own in parts]
    )[:, :, None]
    effects = np.hstack([mean, np.tile(sd * _GRID, (rows.levels, 1))])  # (levels, 1 + grid)
    log_density = _log_likelihoods(structure, cells, draws, rows, effects - mean) - (effects / sd) ** 2 / 2

    # The peak that was visited may be narrower than the grid, so its mass is taken as a normal's.
    is_far = (effects < least - spread) | (effects > greatest + spread)
    visited = np.where(is_far, -np.inf, log_density).max(axis=1) + np.log(np.sqrt(2 * np.pi) * spread[:, 0])
    far = special.logsumexp(np.where(is_far, log_density, -np.inf), axis=1) + np.log(
        sd * (_GRID[1] - _GRID[0])
    )
    return np.flatnonzero(far - visited > special.logit(_MOST_UNVISITED))


def _log_likelihoods(
    structure: Structure, cells: Cells, draws: Parameters, rows: GroupRows, shifts: Floats
) -> Floats:
    """Of each level, with its η moved by each of `shifts` (levels, points) from the posterior mean."""
    points = shifts.shape[1]

    def at_mean(block: Floats) -> Floats:
        return block.mean(axis=0, keepdims=True).repeat(points, axis=0)

    def held(effects: Floats) -> GroupParameters:
        return GroupParameters(
            np.empty(0), np.empty(0), np.broadcast_to(effects, (*effects.shape[:2], points))
        )

    means = [held(group.effects.mean(axis=2, keepdims=True, dtype=np.float64)) for group in draws.groups]
    thresholds, b, b_cs, b_disc = map(at_mean, (draws.thresholds, draws.b, draws.b_cs, draws.b_disc))
    parameters = Parameters(thresholds, b, b_cs, b_disc, (*means, held(shifts[:, None])))
    shifted = (*cells.predictors.groups, replace(rows, z=np.ones((len(cells), 1))))
    cells = replace(cells, predictors=replace(cells.predictors, groups=shifted))
    totals = np.zeros(shifts.shape)
    for some in chunks(len(cells), points):
        by_cell = log_likelihood(structure, parameters, cells[some])
        np.add.at(totals, rows.level[some], cells.counts[some, None] * by_cell)
    return totals
