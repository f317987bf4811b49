"""The random effects given the data, in the user's units, and how uncertain they are.

Given phi they are taken as normal around their mode, with covariance H⁻¹. The mode also moves with phi, and
both parts go into one root of the joint covariance (Kass and Steffey 1989), whose columns are

1. those of the root of phi's covariance;
2. one for each penalised coefficient of the smooths, which holds all of their conditional variance;
3. the rest of the group effects' conditional variance. That is exact for a few hundred effects. For more it
   is exact for the small groupings and for the others' means. What then remains is a random projection, which
   all but keeps the variance at one row, and keeps that of other sums of effects to within about a tenth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from ordfit.arrays import Floats, Ints
from ordfit.inference.mixed.cholesky.blocks import Factor
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.effect_design import EffectDesign
from ordfit.inference.mixed.maximum import MarginalMaximum
from ordfit.inference.mixed.problem import MixedProblem
from ordfit.inference.mixed.terms import Grouping

_STEP = 1e-4  # in standard errors
_MOST_COLUMNS = 256
_FEWEST_COLUMNS = 32
_PROJECTED_VALUES = 2**23  # effects × columns, beyond which there are fewer columns


@dataclass(frozen=True)
class TermEffects:
    modes: Floats  # (levels, coefficients)
    conditional_sds: Floats  # (levels, coefficients), given the estimates
    root: Floats  # (levels, coefficients, columns)
    loadings: Floats  # (1 + phi, coefficients, coefficients): see `StoredFit.loadings`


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
    conditional = _conditional_root(mode.factor, design, likelihood.rows.cells.counts)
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
            sds, with_tangents = np.sqrt(np.maximum(squares, 0)), np.concatenate([loadings[None], tangents])
            found[term] = TermEffects(standard @ loadings.T, sds, own_root, with_tangents)
    return [found[term] for term in sorted(found)]


def projected_columns(effects: int) -> int:
    """How many the random projection has."""
    return min(max(_PROJECTED_VALUES // max(effects, 1), _FEWEST_COLUMNS), _MOST_COLUMNS)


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


def _conditional_root(factor: Factor, design: EffectDesign, counts: Floats) -> Floats:
    """The second and third kinds of column."""
    size = design.size
    count = projected_columns(size)
    exact = [
        _units(size, grouping.places(np.zeros(1, np.int64))[0, columns])
        for grouping in design.groupings
        for term, columns in grouping.columns.items()
        if design.terms[term].covariance == "shared"
    ]
    groupings = [one for one in design.groupings if design.terms[min(one.columns)].covariance != "shared"]
    if size <= count or not groupings:
        rest = factor.root_times(np.eye(size))
    else:
        small = _small(groupings[1:], count // 2)
        large = groupings[: len(groupings) - len(small)]
        exact += [_units(size, np.arange(size)[one.effects]) for one in small]
        exact += [_means(size, one, counts) for one in large]
        rest = factor.root_times(_projection(design, large, count))
    if not exact:
        return rest
    sums = np.hstack(exact)
    with_sums = factor.solve(sums)  # each effect's covariance with each of them
    lower = linalg.cholesky(sums.T @ with_sums, lower=True)
    own = linalg.solve_triangular(lower, with_sums.T, lower=True).T
    if len(lower) == size:
        return own
    return np.hstack([own, rest - own @ linalg.solve_triangular(lower, sums.T @ rest, lower=True)])


def _small(groupings: list[Grouping], room: int) -> list[Grouping]:
    """The last ones, which are the smallest, as far as there is room for their effects."""
    totals = np.cumsum([one.levels * one.size for one in reversed(groupings)])
    return groupings[len(groupings) - np.count_nonzero(totals <= room) :]


def _units(size: int, places: Ints) -> Floats:
    units = np.zeros((size, len(places)))
    units[places, np.arange(len(places))] = 1
    return units


def _means(size: int, grouping: Grouping, counts: Floats) -> Floats:
    """(effects, coefficients): what averages its effects over the observations."""
    means, shares = np.zeros((size, grouping.size)), np.bincount(grouping.level, counts, grouping.levels)
    means[grouping.effects] = np.kron(shares[:, None] / shares.sum(), np.eye(grouping.size))
    return means


def _projection(design: EffectDesign, large: list[Grouping], count: int) -> Floats:
    """(effects, count): rows of length 1, of which those that meet in one observation are orthogonal.

    Each of the `large` groupings has columns of its own. Its levels take them in runs, each of which is one
    orthogonal matrix under random signs, so levels of the same run are orthogonal too.
    """
    random, rows = np.random.default_rng(0), np.zeros((design.size, count))
    shares = iter(np.array_split(np.arange(count), len(large)))
    for grouping in design.groupings:
        columns = next(shares) if any(grouping is one for one in large) else np.arange(count)
        width, effects = len(columns), grouping.levels * grouping.size
        run = fft.dct(np.eye(width), norm="ortho")[: width - width % grouping.size or width]
        signs = random.choice([-1.0, 1.0], (-(-effects // len(run)), 1, width))
        rows[grouping.effects, columns] = (run * signs).reshape(-1, width)[:effects]
    return rows
