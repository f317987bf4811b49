"""A cell's margins: the linear functions of the parameters with which its likelihood rises.

Each sets the cell's own category against others, which lose all probability as it goes to infinity. With
every margin there the cell is certain, and with any at minus infinity it is impossible.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import threshold_distances
from ordfit.likelihood.threshold_sets import Submodel, rows_by_set, submodels
from ordfit.likelihood.values import Cells, Parameters, Predictors

_ROUNDING = 1e-6  # of a distance along a direction


def distances_by_set(
    structure: Structure, points: Parameters, rows: Predictors
) -> Iterator[tuple[Submodel, slice | Ints, Floats]]:
    """Each threshold set's rows, with their τₖ − ηₖ as (thresholds, rows, points).

    The offset and random effects are left out, so these are linear in the points.
    """
    rows = replace(rows, disc=rows.disc[:, :0], offset=np.zeros(len(rows)), groups=())
    points = replace(points, b_disc=points.b_disc[:, :0], groups=())
    for number, own in rows_by_set(structure, rows):
        if len((one := submodels(structure)[number]).fitted):
            yield one, own, threshold_distances(one.structure, one.parameters(points), rows[own])


def fates(
    structure: Structure, direction: Parameters, cells: Cells
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether a direction moves any distance of each cell, and whether it makes the cell certain.

    It raises each margin by 0, or by at least 1.
    """
    is_moved, is_certain = np.zeros((2, len(cells)), bool)
    for some in chunks(len(cells), structure.categories):
        for one, own, u in distances_by_set(structure, direction, cells.predictors[some]):
            y = one.place[cells.y[some][own]]
            is_absent = margins_of(structure, np.ones_like(u), y) == 0
            is_moved[some][own] = (np.abs(u) > _ROUNDING).any(axis=(0, 2))
            is_certain[some][own] = ((margins_of(structure, u, y) > 1 / 2) | is_absent).all(axis=(0, 2))
    return is_moved, is_certain


def margins_of(structure: Structure, u: Floats, y: Ints) -> Floats:
    """(margins, rows, points), from the distances and each row's category. Those that a row lacks are 0."""
    family, k, rows = family_of(structure), np.arange(len(u))[:, None, None], np.arange(len(y))
    if family.has_ordered_thresholds:
        padded = np.pad(u, [(1, 1), (0, 0), (0, 0)])
        return np.array([-padded[y, rows], padded[y + 1, rows]])
    if family.is_sequential:
        return towards_own(u, y) * (k <= y[:, None])
    # Adjacent categories: under the logit link, log P(own) − log P(other).
    sums = np.pad(u.cumsum(axis=0), [(1, 0), (0, 0), (0, 0)])
    return sums - sums[y, rows]


def towards_own(u: Floats, y: Ints) -> Floats:
    """Each distance, with the sign for which more of it favours the side that holds the row's category."""
    return np.where(np.arange(len(u))[:, None, None] < y[:, None], -u, u)
