"""Draws of the random effects given the data, for checks of a maximum-likelihood fit.

A level with few rows has a skewed conditional distribution. Normal draws around the modes would then
replicate the data a little wrongly at every level, and a check would add that up to a misfit. So they are
only the start of some random-walk Metropolis sweeps, which move all the levels of a term at once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats
from ordfit.families.structure import Structure
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.values import Cells, GroupParameters, Parameters

SWEEPS = 10  # each leaves about two thirds of the start's bias
_STEP = 2.0  # in conditional SDs, over the root of a term's coefficients (Roberts, Gelman and Gilks 1997)
_SINGULAR = 1e-14  # a singular value of a correlation matrix's root that is 0 but for rounding


@np.errstate(all="ignore")
def metropolis_effects(
    structure: Structure,
    cells: Cells,
    start: Parameters,
    conditional_roots: Sequence[Floats],
    random: np.random.Generator,
) -> Parameters:
    """`start` with its effects moved. Each term's root is (levels, coefficients, columns)."""
    here, values = start, log_likelihood(structure, start, cells)
    for term, (rows, root) in enumerate(zip(cells.predictors.groups, conditional_roots, strict=True)):
        steps = np.asarray(np.linalg.qr(root.mT, mode="r")).mT * (_STEP / np.sqrt(root.shape[1]))
        by_level = sparse.csr_array(
            (cells.counts, (rows.level, np.arange(len(cells)))), (rows.levels, len(cells))
        )
        whitening = np.moveaxis(_whitening(start.groups[term]), 0, -1).copy()  # draws last, as in the effects
        for _ in range(SWEEPS):
            effects = here.groups[term].effects
            proposed = effects + steps @ random.standard_normal((len(steps), steps.shape[2], len(start)))
            there = log_likelihood(structure, _with_effects(here, term, proposed), cells)
            before, after = (
                np.square(np.einsum("abd,jbd->jad", whitening, own)) for own in (effects, proposed)
            )
            gain = by_level @ (there - values) + (before - after).sum(axis=1) / 2
            is_taken = gain > -random.standard_exponential(gain.shape)
            here = _with_effects(here, term, np.where(is_taken[:, None], proposed, effects))
            values = np.where(is_taken[rows.level], there, values)
    return here


def _whitening(group: GroupParameters) -> Floats:
    """(draws, coefficients, coefficients): it makes the effects standard normal, where they vary at all."""
    assert group.loadings is not None
    by_sd = np.where(group.sd > 0, 1 / group.sd, 0)
    return np.linalg.pinv(by_sd[..., None] * group.loadings, _SINGULAR) * by_sd[:, None]


def _with_effects(parameters: Parameters, term: int, effects: Floats) -> Parameters:
    groups = list(parameters.groups)
    groups[term] = replace(groups[term], effects=effects)
    return replace(parameters, groups=tuple(groups))
