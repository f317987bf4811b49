"""Where Newton's method starts on a likelihood with a single maximum, and on what scale."""

import numpy as np

from ordfit.arrays import Floats
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.coordinates import Layout, alpha_of_sets, threshold_basis
from ordfit.likelihood.derivatives import relaxed_derivatives
from ordfit.likelihood.threshold_sets import counts_by_set, possible_cells, submodels
from ordfit.likelihood.values import Cells, Predictors

EMPTY_COUNT = 0.5  # stands in for an empty category, as in the empirical logit
_HOPELESS = 20.0  # times a usual log-likelihood


def is_log_concave(structure: Structure, cells: Cells) -> bool:
    """Whether the log-likelihood is surely concave in the thresholds and slopes, and so has one maximum."""
    return family_of(structure).is_log_concave and not cells.predictors.disc.shape[1]


def starting_point(structure: Structure, cells: Cells) -> Floats:
    """A theta with no slopes, whose thresholds give the observed shares."""
    theta = np.zeros(Layout.of(structure, cells.predictors).size)
    offset = cells.predictors.offset @ cells.counts / cells.counts.sum()
    each = zip(submodels(structure), alpha_of_sets(structure), counts_by_set(structure, cells), strict=True)
    for one, alpha, counts in each:
        if len(one.fitted):
            family, own = family_of(one.structure), counts[one.categories]
            lower, upper = family.sides(np.where(own > 0, own, EMPTY_COUNT))
            thresholds = family.link.quantile(lower / (lower + upper)) + offset
            theta[alpha] = np.linalg.lstsq(threshold_basis(one.structure), thresholds)[0]
    return theta


def start_without_slopes(objective: Objective) -> Floats:
    """`starting_point`. With an offset, the slopes cancel what they can of it, and the thresholds stand at
    the best of its middle and two ends.

    One tail of `cloglog` and `loglog` falls as exp(−eˣ), and Newton's method crawls back from far into it.
    """
    start = starting_point(objective.structure, objective.cells)
    layout, columns, counts = objective.layout, objective.cells.predictors, objective.cells.counts
    if not columns.offset.any():
        return start
    centred = columns.offset - columns.offset @ counts / counts.sum()
    x_mean = counts @ columns.x / counts.sum()
    x = (columns.x - x_mean) * np.sqrt(counts)[:, None]
    slopes = -np.linalg.lstsq(x.T @ x, (centred * np.sqrt(counts)) @ x)[0]
    left = centred + columns.x @ slopes
    basis = threshold_basis(objective.structure)
    shift = np.linalg.lstsq(basis, np.ones(len(basis)))[0]
    starts = np.tile(start, (3, 1))
    starts[:, layout.b] = slopes
    starts[:, layout.alpha] += np.outer([x_mean @ slopes, left.min(), left.max()], shift)
    return starts[objective.rough().scores(starts)[0].argmax()]


def usual_scale(objective: Objective) -> Floats:
    """The root of each coordinate's information in an ordinary fit. A rare category's gap has far more."""
    structure, cells = objective.structure, objective.cells
    sets, y = possible_cells(structure)
    counts, none = counts_by_set(structure, cells)[sets, y], np.zeros((len(y), 0))
    margin = Cells(Predictors(none, none, none, np.zeros(len(y)), threshold_set=sets), y, counts)
    alpha = relaxed_derivatives(structure, starting_point(structure, margin), margin).information.diagonal()
    information = np.full(objective.layout.size, counts.sum())
    information[objective.layout.alpha] = np.fmax(np.abs(alpha), 1)
    return np.sqrt(information)


def is_hopeless(value: float, usual: float) -> bool:
    """Whether a log-likelihood is so far below a usual one that Newton's method would crawl from there."""
    return not value > _HOPELESS * (usual - 1)
