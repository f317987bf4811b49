"""Step 4 of the change of variables: each level's effects, given theta and the earlier terms.

This is an incomplete block Cholesky factorisation of the effects' precision, from the last term to the first.
It keeps the entries between nested levels, so it is complete where all the terms are nested.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import RandomEffectsMode
from ordfit.inference.laplace.random_effects import RandomTerm, Sparse

# A later term is conditioned on a level if it could absorb this share of the level's information. The share
# is 1 for a nested term, and 1 / J for one whose levels are each crossed with J of that kind.
_NESTED_SHARE = 0.45
_LEAST_KEPT = 0.1  # of the mode's estimate of a level's information: with less, the factorisation has failed
_TINY = 1e-300  # stands in for a divisor of 0


@dataclass(frozen=True)
class Conditionals:
    """A level's log-likelihood is about h′r − r′ information r / 2, and h falls by `coupling` @ effects."""

    random: RandomEffectsMode
    information: list[Floats]  # for each term, (levels, coefficients, coefficients)
    coupling: Sparse  # (effects, effects): nonzero only where the column's term is earlier than the row's

    @classmethod
    def of(cls, random: RandomEffectsMode) -> Self:
        design, left = random.design, random.effect_information
        information = design.diagonal_blocks(left)
        coupling = Sparse(left.shape)
        for later in reversed(range(1, len(design.terms))):
            term, pairs = design.terms[later], zip(random.covariances, information, strict=True)
            shared = _only(term.effects, design.size) @ left @ _only(slice(term.effects.start), design.size)
            kept = shared @ sparse.diags_array(_are_nested(design.terms[:later], shared, left.diagonal()))
            coupling += kept

            # Integrate the term out. What it takes from between two levels that it is crossed with stays.
            variance = design.block_diagonal([each.conditional(own) for each, own in pairs])
            left = Sparse(left - kept.T @ variance @ shared - (shared - kept).T @ variance @ kept)
            blocks = design.diagonal_blocks(left)[later - 1]
            information[later - 1] = _usable(blocks, random.information[later - 1])
        coupling.eliminate_zeros()
        return cls(random, information, coupling)

    @cached_property
    def precisions(self) -> list[Floats]:
        """Each level's, at the mode's SDs."""
        pairs = zip(self.information, self.random.covariances, strict=True)
        return [own + each.precision for own, each in pairs]

    @cached_property
    def system(self) -> Sparse:
        """At the mode's SDs, the effects solve `system` r = h + C u, where C C′ holds the `precisions`."""
        return self.random.design.block_diagonal(self.precisions) + self.coupling

    def factor_and_inverse(self) -> tuple[Sparse, Sparse]:
        """The derivative of the effects by the sampler's coordinates u at the mode's SDs, and its inverse."""
        design = self.random.design
        whitening = design.block_diagonal([np.linalg.inv(np.linalg.cholesky(p)) for p in self.precisions])
        factor = own = Sparse(whitening.T)
        for _ in design.terms[1:]:  # each pass carries u one term further
            factor = own - own @ whitening @ self.coupling @ factor
        return factor, whitening @ self.system


def _only(effects: slice, size: int) -> Sparse:
    """The diagonal matrix that keeps these effects."""
    is_kept = np.zeros(size)
    is_kept[effects] = 1
    return Sparse(sparse.diags_array(is_kept))


def _are_nested(earlier: Sequence[RandomTerm], shared: Sparse, information: Floats) -> Floats:
    """(effects,): 1 for those of each level within which a later term is nested, or nearly so; else 0.

    `shared` is the information between that term's effects and the `earlier` ones, and `information` is
    each effect's own.
    """
    inverse = 1 / np.maximum(information, _TINY)
    is_absorbed = inverse @ shared.multiply(shared) * inverse > _NESTED_SHARE
    found = np.zeros(len(information))
    for term in earlier:
        term.by_level(found)[term.by_level(is_absorbed).any(axis=1)] = 1
    return found


def _usable(blocks: Floats, fallback: Floats) -> Floats:
    """Positive semidefinite. Three crossed terms with few rows to a level can have too much taken away."""
    is_lost = (np.einsum("jaa->ja", blocks - _LEAST_KEPT * fallback) < 0).any(axis=1)
    return semidefinite(np.where(is_lost[:, None, None], fallback, blocks))


def semidefinite(matrices: Floats) -> Floats:
    """The symmetric matrices, with any negative eigenvalue raised to 0."""
    values, vectors = np.linalg.eigh(matrices)
    return matrices - (vectors * values.clip(max=0)[..., None, :]) @ vectors.swapaxes(-1, -2)
