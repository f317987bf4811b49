"""Step 5 of the change of variables: the directions in which many levels' effects must move together.

With crossed terms, one term's effects can all rise while another's all fall, and only their priors resist.
Step 4 takes a level at a time, and makes that direction far too narrow. Such directions are found as the
eigenvectors of the effects' precision, in step 4's coordinates, whose eigenvalues are far from 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigsh

from ordfit.arrays import Floats, Ints
from ordfit.inference.laplace.random_effects import RandomDesign
from ordfit.inference.nuts.conditionals import Conditionals, semidefinite

Operator = Callable[[Floats], Floats]  # a symmetric matrix's product with (effects, columns)

_LEAST_PRECISION, _MOST_PRECISION = 0.05, 3.0  # between these, NUTS copes with a direction as it is
_MOST_DIRECTIONS = 64  # each gradient factorises two matrices of this order
_STANDS_OUT = 2.0  # where there are more, a direction is taken if it is this much worse than those left out
# With few levels an SD can range far above its mode, and an eigenvalue falls as it does. So for each such SD
# one more direction is taken, if its eigenvalue is under this.
_FEW_LEVELS, _DOUBTFUL_PRECISION = 15, 0.7
# A coefficient's part in a direction is a trace if it is under so many times the eigenvalue, and this share.
_TRACE, _LARGEST_TRACE = 5.0, 0.05
_LEAST_NEW = 0.3  # the sine of a companion's angle to the other directions
_MOST_DENSE = 300  # effects, up to which every eigenvalue is computed
_PROBES, _LEAST_ERROR = 8, 0.01  # random vectors, and the sum of (eigenvalue − 1)² that counts as none
# Half the values are from each end. The tolerance leaves an error of 1e-10 in an eigenvalue near 0.
_LANCZOS_VALUES, _LANCZOS_RESTARTS, _LANCZOS_TOLERANCE = 12, 20, 1e-5
_ROUNDING = 1e-13  # of an eigenvalue


@dataclass(frozen=True)
class JointDirections:
    """Each pair is about the posterior, and then about the normal distribution that step 4 implies."""

    directions: Floats  # (effects, directions): V
    information: Floats  # (2, directions, directions): the log-likelihood's, along V
    by_effect: Floats  # (2, directions, effects): how far its gradient along V falls as the effects rise
    shrinkage: Floats  # (directions, effects): V′ Σ⁻¹ at the mode's SDs

    @classmethod
    def of(cls, conditionals: Conditionals) -> Self:
        random, (factor, inverse) = conditionals.random, conditionals.factor_and_inverse()
        prior = random.design.block_diagonal([each.precision for each in random.covariances])
        precision, held, transposed = random.effect_information + prior, random.design.held_means, factor.T

        def times_precision(effects: Floats) -> Floats:
            return precision @ effects + held.T @ (held @ effects)

        values, axes = _eigenpairs(lambda u: transposed @ times_precision(factor @ u), random.design.size)
        uncertain_sds = sum(term.size for term in random.design.terms if term.levels <= _FEW_LEVELS)
        taken = _worth_taking(values, uncertain_sds)
        cleaned = _without_traces(factor @ axes[:, taken], values[taken], random.design, precision.diagonal())
        axes = np.linalg.qr(inverse @ cleaned)[0]
        axes = _extended(axes, inverse @ _companions(cleaned, random.design))
        directions, coordinates = factor @ axes, (inverse.T @ axes).T  # their product is the identity
        shrinkage = (prior @ directions).T
        by_effect = np.array([times_precision(directions).T, coordinates]) - shrinkage
        # Stan factorises the information at any SDs, and its Jacobian needs by_effect @ V to equal it.
        found = by_effect @ directions
        information = semidefinite((found + found.swapaxes(1, 2)) / 2) + _ROUNDING * np.eye(axes.shape[1])
        return cls(directions, information, by_effect + (information - found) @ coordinates, shrinkage)


def _without_traces(
    directions: Floats, eigenvalues: Floats, design: RandomDesign, precisions: Floats
) -> Floats:
    """With zeros for each coefficient whose effects a direction hardly needs to move.

    As that coefficient's SD neared 0, even a trace of it would block the whole direction, and make a funnel.
    `precisions` is each effect's, given all the others.
    """
    directions = directions.copy()
    for own, precision in zip(design.by_level(directions), design.by_level(precisions), strict=True):
        squares = np.einsum("ja,jak->ak", precision, own**2)
        own *= squares > np.minimum(_TRACE * eigenvalues, _LARGEST_TRACE)
    return directions


def _companions(directions: Floats, design: RandomDesign) -> Floats:
    """(effects, companions): each direction's pattern over a correlated term's levels, in each coefficient.

    As a correlation nears ±1, one coefficient's effects can move only if the other's follow.
    """
    found = [np.zeros((design.size, 0))]
    for term in (term for term in design.terms if term.pairs):
        own = term.by_level(directions)
        largest = (np.linalg.norm(own, axis=0) * term.column_sizes[:, None]).argmax(axis=0)
        patterns = own[:, largest, np.arange(len(largest))]
        for coefficient in range(term.size):
            found.append(np.zeros_like(directions))
            term.by_level(found[-1])[:, coefficient] = patterns
    companions = np.hstack(found)
    return companions[:, companions.any(axis=0)]


def _extended(axes: Floats, more: Floats) -> Floats:
    """The orthonormal `axes`, and those that `more` clearly add to them, as far as there is room."""
    more = more / np.linalg.norm(more, axis=0)
    added, sizes, _ = np.linalg.svd(more - axes @ (axes.T @ more), full_matrices=False)
    return np.hstack([axes, added[:, sizes > _LEAST_NEW]])[:, :_MOST_DIRECTIONS]


def _worth_taking(values: Floats, uncertain_sds: int) -> Ints:
    """The places of the eigenvalues whose directions repay their cost."""
    excess = _excess(values)
    left_out = np.sort(excess)[:-_MOST_DIRECTIONS].max(initial=0)
    if left_out > 1:
        return np.flatnonzero(excess > _STANDS_OUT * left_out)
    doubtful = [at for at in np.argsort(values) if excess[at] <= 1 and values[at] < _DOUBTFUL_PRECISION]
    return np.array([*np.flatnonzero(excess > 1), *doubtful[:uncertain_sds]], np.int64)[:_MOST_DIRECTIONS]


def _eigenpairs(precision: Operator, size: int) -> tuple[Floats, Floats]:
    """At least the outermost eigenvalues, and their vectors (size, values). None if all are near 1."""
    probes = np.random.default_rng(0).normal(size=(size, _PROBES))
    if not np.square(precision(probes) - probes).sum() / _PROBES > _LEAST_ERROR:
        return np.zeros(0), np.zeros((size, 0))
    if size > _MOST_DENSE:
        return _outermost_eigenpairs(precision, size)
    return np.linalg.eigh(precision(np.eye(size)))


def _excess(values: Floats) -> Floats:
    """The factor by which each eigenvalue lies outside the range that NUTS copes with."""
    return np.maximum(_LEAST_PRECISION / np.maximum(values, _ROUNDING), values / _MOST_PRECISION)


def _outermost_eigenpairs(precision: Operator, size: int) -> tuple[Floats, Floats]:
    """Lanczos's method can miss a repeated eigenvalue, so it is run again on what it has not yet found."""
    values, vectors, random = np.zeros(0), np.zeros((size, 0)), np.random.default_rng(0)

    def shifted(u: Floats) -> Floats:
        """Those found have the eigenvalue 1. Adding 1 to all makes ARPACK's tolerance an absolute one."""
        return precision(u) + u + vectors @ ((1 - values) * (u @ vectors))

    while len(values) <= _MOST_DIRECTIONS:
        operator = LinearOperator((size, size), shifted, dtype=np.float64)
        try:
            more, axes = eigsh(
                operator,
                _LANCZOS_VALUES,
                which="BE",
                v0=random.normal(size=size),
                maxiter=_LANCZOS_RESTARTS,
                tol=_LANCZOS_TOLERANCE,
            )
        except ArpackNoConvergence as partial:  # those that stand apart converge first
            more, axes = partial.eigenvalues.real, partial.eigenvectors.real
        except ArpackError:  # it can break down where few eigenvalues are distinct
            break
        if not (is_outlying := _excess(more - 1) > 1).any():
            return np.concatenate([values, more - 1]), np.hstack([vectors, axes])
        basis = np.linalg.qr(np.hstack([vectors, axes[:, is_outlying]]))[0]
        values, rotation = np.linalg.eigh(basis.T @ precision(basis))
        vectors = basis @ rotation
    return values, vectors
