"""The random effects given the data, in the user's units, and how uncertain they are.

Given phi they are taken as normal around their mode, with covariance H⁻¹. The mode also moves with phi, and
both parts go into one root of the joint covariance (Kass and Steffey 1989), whose columns are

1. those of the root of phi's covariance;
2. one for each penalised coefficient of the smooths, which holds all of their conditional variance;
3. the rest of the group effects' conditional variance. That is exact for a few hundred effects. For more it
   is a random projection, which keeps the variance of any sum of effects to within about a tenth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats, Ints
from ordfit.inference.mixed.blocks import Factor
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.maximum import MarginalMaximum
from ordfit.inference.mixed.problem import MixedProblem

_STEP = 1e-4  # in standard errors
_MOST_COLUMNS = 256
_FEWEST_COLUMNS = 32
_PROJECTED_VALUES = 2**23  # effects × columns, beyond which there are fewer columns


@dataclass(frozen=True)
class TermEffects:
    modes: Floats  # (levels, coefficients)
    conditional_sds: Floats  # (levels, coefficients), given the estimates
    root: Floats  # (levels, coefficients, columns)


def conditional_modes(problem: MixedProblem, phi: Floats, standard: Floats) -> list[Floats]:
    """Each term's (levels, coefficients), from the standard effects of the distinct levels."""
    return [own @ problem.loadings(term, phi).T for term, own in enumerate(_by_term(problem, standard))]


def conditional_effects(
    problem: MixedProblem, maximum: MarginalMaximum, phi: Floats, distinct: ConditionalMode
) -> list[TermEffects]:
    """`phi` is the maximum's, or beside it on the boundary. The `distinct` levels have their mode there."""
    likelihood = problem.at_every_level
    mode = (
        distinct
        if likelihood is problem.likelihood
        else likelihood.mode(phi, problem.expanded(distinct.effects))
    )
    assert mode is not None
    design = likelihood.design
    smooth = [
        grouping.places(np.zeros(1, np.int64))[0, columns]
        for grouping in design.groupings
        for term, columns in grouping.columns.items()
        if design.terms[term].covariance == "shared"
    ]
    conditional = _conditional_root(
        mode.factor, design.size, np.concatenate([np.zeros(0, np.int64), *smooth])
    )
    root = np.hstack([problem.expanded(_moves_of_mode(problem, maximum, phi, distinct)), conditional])
    own = zip(design.meetings, mode.factor.inverse_blocks(), strict=True)
    variances = [block for one, block in own if one.first == one.second]

    found = {}
    for grouping, variance in zip(design.groupings, variances, strict=True):
        for term, columns in grouping.columns.items():
            loadings, standard = problem.loadings(term, phi), grouping.by_level(mode.effects)[:, columns]
            own_root = loadings @ grouping.by_level(root)[:, columns]
            tangents = problem.loading_tangents(term, phi, maximum.root.T)
            own_root[..., : len(phi)] += np.einsum("dab,jb->jad", tangents, standard, optimize=True)
            squares = np.vecdot(loadings @ variance[:, columns, columns], loadings)
            found[term] = TermEffects(standard @ loadings.T, np.sqrt(np.maximum(squares, 0)), own_root)
    return [found[term] for term in sorted(found)]


def _moves_of_mode(
    problem: MixedProblem, maximum: MarginalMaximum, phi: Floats, mode: ConditionalMode
) -> Floats:
    """Along each column of the root of phi's covariance."""
    likelihood = problem.likelihood
    if not likelihood.is_tempered(maximum.points):
        return maximum.regression @ maximum.root
    beside = (likelihood.mode(phi + _STEP * axis, mode.effects) or mode for axis in maximum.root.T)
    return np.column_stack([(one.effects - mode.effects) / _STEP for one in beside])


def _by_term(problem: MixedProblem, standard: Floats) -> list[Floats]:
    found: dict[int, Floats] = {}
    for number, grouping in enumerate(problem.likelihood.design.groupings):
        own = grouping.by_level(standard)[slice(None) if number else problem.kind]
        found |= {term: own[:, columns] for term, columns in grouping.columns.items()}
    return [found[term] for term in sorted(found)]


def _conditional_root(factor: Factor, size: int, smooth: Ints) -> Floats:
    """The second and third kinds of column."""
    count = min(max(_PROJECTED_VALUES // size, _FEWEST_COLUMNS), _MOST_COLUMNS)
    if size <= count:
        rest = factor.root_times(np.eye(size))
    else:
        signs = np.random.default_rng(0).integers(2, size=(size, count), dtype=np.int8)
        rest = factor.root_times((2 * signs - 1) / np.sqrt(count))
    if not len(smooth):
        return rest
    units = np.zeros((size, len(smooth)))
    units[smooth, np.arange(len(smooth))] = 1
    with_smooth = factor.solve(units)  # each effect's covariance with each penalised coefficient
    lower = linalg.cholesky(with_smooth[smooth], lower=True)
    own = linalg.solve_triangular(lower, with_smooth.T, lower=True).T
    if len(smooth) == size:
        return own
    return np.hstack([own, rest - own @ linalg.solve_triangular(lower, rest[smooth], lower=True)])
