"""Whether one model is a special case of another, judged by their design matrices and not by their formulas.

So `x` is nested in `poly(x, 2)`, in `factor(x)` and in `cs(x)`, but not in `log(x) + z`; and
`(1 + x || g)` is nested in `(1 + x | g)`.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.labels import meaning
from ordfit.families import family_of
from ordfit.inference.mixed.problem import effect_terms, fixed_part
from ordfit.inference.mixed.terms import EffectTerm
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.coordinates import threshold_basis
from ordfit.likelihood.threshold_sets import submodels
from ordfit.likelihood.values import Predictors
from ordfit.model.design.design import Design
from ordfit.model.spec import Model

_LEFT_OVER = 1e-6  # of a column's length: more than this is not rounding


Nesting = Literal["inside", "boundary"]
"""Where the smaller model lies in the larger: on its `boundary` if that takes a variance of zero."""


def nesting(small: Design, small_cells: Ints, large: Design, large_cells: Ints) -> Nesting | None:
    """None unless `large` can give every distribution that `small` can, at these pairs of cells."""
    if _form(small.model) != _form(large.model):
        return None
    pairs = [
        (design.model, design.cells[cells]) for design, cells in ((small, small_cells), (large, large_cells))
    ]
    small_rows, large_rows = (fixed_part(*pair)[1].predictors for pair in pairs)
    if not _has_fixed_effects(large.model, large_rows, small.model, small_rows):
        return None
    return _among_random_effects(*(_independent_parts(effect_terms(*pair)) for pair in pairs))


def _has_fixed_effects(large: Model, large_rows: Predictors, small: Model, small_rows: Predictors) -> bool:
    """Each threshold set of the larger must lie within one of the smaller, and have the same categories."""
    of_row = large_rows.set_of_row, small_rows.set_of_row
    sets = np.column_stack(of_row)[representatives(*rank_rows(of_row, len(large_rows)))]
    if len(np.unique(sets[:, 0])) < len(sets):
        return False
    cuts, free = 0, True
    for own, other in ((submodels(large.structure)[i], submodels(small.structure)[j]) for i, j in sets):
        if not np.array_equal(own.categories, other.categories):
            return False
        if len(own.cuts):
            basis = threshold_basis(own.structure)
            if not _spans(basis, threshold_basis(other.structure), with_constant=False):
                return False
            cuts, free = max(cuts, len(basis)), free and basis.shape[1] == len(basis)
    in_set = (large_rows.set_of_row[:, None] == sets[1:, 0]).astype(np.float64)
    slopes = np.column_stack([large_rows.x, large_rows.cs, in_set])
    # A constant added to a cs() column moves each threshold by its own amount, which only free ones absorb.
    by_threshold = np.column_stack([large_rows.cs, in_set]) if free else large_rows.cs
    # A constant in log d rescales all the other parameters, which an offset cannot follow.
    rescalable = not (small_rows.offset.any() or large_rows.offset.any())
    return (
        _spans(
            slopes, np.column_stack([small_rows.x, small_rows.offset - large_rows.offset]), with_constant=True
        )
        and _spans(by_threshold if cuts > 1 else slopes, small_rows.cs, with_constant=free)
        and _spans(large_rows.disc, small_rows.disc, with_constant=rescalable)
    )


def _independent_parts(terms: list[EffectTerm]) -> list[EffectTerm]:
    """With each coefficient of an uncorrelated term as a term of its own."""
    return [
        replace(term, z=z)
        for term in terms
        for z in (np.hsplit(term.z, term.size) if term.covariance == "uncorrelated" else [term.z])
    ]


def _among_random_effects(small: list[EffectTerm], large: list[EffectTerm]) -> Nesting | None:
    held = [[part for part in small if _holds(term, part)] for term in large]
    if not all(any(part is other for parts in held for other in parts) for part in small):
        return None
    is_filled = (
        parts and _spans(np.hstack([part.z for part in parts]), term.z, with_constant=False)
        for term, parts in zip(large, held, strict=True)
    )
    return "inside" if all(is_filled) else "boundary"


def _holds(term: EffectTerm, part: EffectTerm) -> bool:
    """Whether `term` can have any covariance that `part` can."""
    rows = len(term.level)
    counts = {rank_rows(levels, rows)[1] for levels in ([term.level], [part.level], [term.level, part.level])}
    if term.target != part.target or len(counts) > 1:
        return False
    if "shared" in (term.covariance, part.covariance):  # one SD for all, so the very same columns
        return term.size == part.size and np.allclose(_in_proportion(term.z), _in_proportion(part.z))
    return _spans(term.z, part.z, with_constant=False)


def _in_proportion(z: Floats) -> Floats:
    return z / np.abs(z).max()


def _form(model: Model) -> tuple[object, ...]:
    """Equal for two names of one likelihood: `cratio` mirrors `sratio`, and two categories need no family."""
    family, categories = family_of(model.structure), list(map(meaning, model.categories))
    return categories, model.is_continuous, family.link, None if len(categories) == 2 else family.stan_code


def _spans(basis: Floats, targets: Floats, with_constant: bool) -> bool:
    if not targets.shape[1]:
        return True
    basis, targets = _unit_columns(basis, with_constant), _unit_columns(targets, with_constant)
    inverse = np.linalg.pinv(basis.T @ basis, hermitian=True)
    for _ in range(2):  # the second pass recovers the digits that the normal equations lose
        targets -= basis @ (inverse @ (basis.T @ targets))
    return bool((np.linalg.norm(targets, axis=0) < _LEFT_OVER).all())


def _unit_columns(matrix: Floats, centred: bool) -> Floats:
    matrix = matrix - (matrix[0] if centred else 0.0)  # a copy, in which a constant column is exactly zero
    if centred:
        matrix -= matrix.mean(axis=0)
    lengths = np.sqrt(np.einsum("rc,rc->c", matrix, matrix))
    matrix /= np.where(lengths > 0, lengths, 1)
    return matrix
