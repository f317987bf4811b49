"""The information from which the search starts: that of a linear mixed model.

It is the marginal likelihood's, as if the cells' own information did not change with phi.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats, chunks
from ordfit.inference.laplace.covariance import covariance_information
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.marginal import Evaluation, MarginalLikelihood
from ordfit.inference.mixed.terms import EffectTerm
from ordfit.likelihood.derivatives import with_cell_derivatives

_CROSS_VALUES = 2**21  # of (cells, theta) at a time


@np.errstate(all="ignore")
def rough_information(likelihood: MarginalLikelihood, at: Evaluation) -> Floats:
    if (mode := likelihood.mode(at.phi, at.effects, np.inf)) is None:
        return np.eye(likelihood.size) * likelihood.rows.cells.counts.sum()
    design = likelihood.design
    own = zip(design.meetings, mode.factor.inverse_blocks(), strict=True)
    conditional = [block for one, block in own if one.first == one.second]
    by_term = {}
    for grouping, root, blocks in zip(design.groupings, mode.point.roots, conditional, strict=True):
        copies = likelihood.copies if len(design.groupings) == 1 else np.ones(grouping.levels)
        for number, own_columns in grouping.columns.items():
            learned = (np.eye(grouping.size) - blocks)[:, own_columns, own_columns]
            term, own_root = design.terms[number], root[own_columns, own_columns]
            by_term[number] = _variance_information(term, own_root, learned, copies)
    parts = [_fixed_information(likelihood, at.phi, mode), *(by_term[number] for number in sorted(by_term))]
    return np.nan_to_num(linalg.block_diag(*parts))


def _fixed_information(likelihood: MarginalLikelihood, phi: Floats, mode: ConditionalMode) -> Floats:
    """The Schur complement of the effects in the joint information."""
    design, cells, size = likelihood.design, likelihood.rows.cells, likelihood.fixed_size
    copies = likelihood.copies[design.groupings[0].level]
    predictors = replace(cells.predictors, offset=cells.predictors.offset + mode.point.shifts[0, 0])
    cells = replace(cells, predictors=predictors, counts=cells.counts * copies)
    information, totals = np.zeros((size, size)), [np.zeros((own.z.shape[1], size)) for own in design.own]
    for rows in chunks(len(cells), size, _CROSS_VALUES):
        by_theta, by_cell = with_cell_derivatives(
            likelihood.rows.structure, phi[:size] + likelihood.shift, cells[rows]
        )
        information += by_theta.information
        for total, own in zip(totals, design.own, strict=True):
            total += own.z[rows].T @ (by_cell.cross[0] / np.sqrt(copies[rows, None]))
    pairs = zip(totals, mode.point.roots, strict=True)
    cross = np.vstack(
        [(root.T @ total.reshape(-1, len(root), size)).reshape(-1, size) for total, root in pairs]
    )
    if likelihood.pinning is not None:
        information += likelihood.pinning
    return information - cross.T @ mode.factor.solve(cross)


def _variance_information(term: EffectTerm, root: Floats, learned: Floats, copies: Floats) -> Floats:
    """In standard effects a level's precision is the share of its variance that the data have `learned`, and
    each parameter changes that variance relative to itself. One is added, for SDs near 0.
    """
    relative = np.linalg.pinv(root) @ term.root(np.eye(term.parameters))
    return covariance_information(relative + relative.mT, learned, copies) + np.eye(term.parameters)
