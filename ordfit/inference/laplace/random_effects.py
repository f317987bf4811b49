"""Random terms as sparse matrices, and linear algebra over all their effects at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from operator import add
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.values import GroupRows, GroupTarget

Sparse = sparse.csr_array
Number = TypeVar("Number", np.float64, np.int64)

_TINY = 1e-300  # stands in for a divisor of 0
_LEAST_LEFT = 1e-9  # of an effect's information, once another term has absorbed its share
_CG_STEPS = 200
_CG_TOLERANCE = 1e-12  # of the squared residual, relative to the first: six digits


@dataclass(frozen=True)
class RandomTerm:
    """Adds `matrix @ r` to η or to log d, where each level's effects r are normal with one covariance.

    Its effects lie by coefficient, then by level.
    """

    rows: GroupRows
    effects: slice  # among those of all the terms
    mean_precision: float = 0.0  # of a further normal prior, about 0, on the mean of its first coefficient

    @property
    def target(self) -> GroupTarget:
        return self.rows.target

    @property
    def levels(self) -> int:
        return self.rows.levels

    @property
    def size(self) -> int:
        """Its coefficients."""
        return self.rows.z.shape[1]

    @property
    def pairs(self) -> int:
        """Its correlations."""
        return self.size * (self.size - 1) // 2 if self.rows.correlated else 0

    @property
    def effect_of(self) -> Ints:
        """(cells, coefficients): the effect, among its own, that each value of z multiplies."""
        return self.levels * np.arange(self.size) + self.rows.level[:, None]

    @property
    def matrix(self) -> Sparse:
        """(cells, its effects)."""
        z = self.rows.z
        parts = z.ravel(), self.effect_of.ravel(), self.size * np.arange(len(z) + 1)
        return Sparse(parts, shape=(len(z), self.size * self.levels))

    @cached_property
    def column_sizes(self) -> Floats:
        """The root mean square of each column of z, or 1 where that is 0 or there are no cells."""
        squares = np.square(self.rows.z).sum(axis=0) / max(len(self.rows.z), 1)
        return np.sqrt(np.where(squares > 0, squares, 1))

    def by_level(self, values: NDArray[Number]) -> NDArray[Number]:
        """Its part of (all effects, ...), as (levels, coefficients, ...)."""
        return values[self.effects].reshape(self.size, self.levels, *values.shape[1:]).swapaxes(0, 1)


class SmoothTerm(RandomTerm):
    """A smooth's penalised columns, which are `rows.z`. Each counts as a level with one coefficient."""

    @property
    def size(self) -> int:
        return 1

    @property
    def matrix(self) -> Sparse:
        return Sparse(self.rows.z)

    @cached_property
    def column_sizes(self) -> Floats:
        squares = np.square(self.rows.z).sum() / max(len(self.rows.z), 1)
        return np.sqrt([squares or 1])


class RandomDesign:
    """For each target, the matrix Z of all the random terms side by side, with zeros for the other's."""

    def __init__(self, terms: Sequence[RandomTerm]) -> None:
        self.terms, self.size = terms, terms[-1].effects.stop
        self.targets: tuple[GroupTarget, ...] = ("location",)
        if any(term.target == "discrimination" for term in terms):
            self.targets += ("discrimination",)
        self.z = [_side_by_side(terms, target) for target in self.targets]
        self._z_transposed = [z.T.tocsr() for z in self.z]
        held = [term for term in terms if term.mean_precision]
        self.held_means = np.zeros((len(held), self.size))  # times the effects, each is standard normal
        for row, term in zip(self.held_means, held, strict=True):
            term.by_level(row)[:, 0] = np.sqrt(term.mean_precision) / term.levels
        places = self.by_level(np.arange(self.size))
        # Where the levels' own blocks lie in an (effects, effects) matrix.
        self._rows = np.concatenate([at.repeat(at.shape[1], axis=1).ravel() for at in places])
        self._columns = np.concatenate([at.repeat(at.shape[1], axis=0).ravel() for at in places])
        self._term_of: Ints = np.repeat(np.arange(len(places)), [at.size for at in places])

    def information(self, weights: Floats) -> Sparse:
        """Σ Zₐ′ diag(weightsₐᵦ) Zᵦ over pairs of targets. `weights` is (targets, targets, cells)."""
        parts = []
        for a, b in product(range(len(self.z)), repeat=2):
            z = self.z[b]
            scaled = z.data * weights[a, b].repeat(np.diff(z.indptr))
            parts.append(self._z_transposed[a] @ Sparse((scaled, z.indices, z.indptr), shape=z.shape))
        return reduce(add, parts)

    def by_level(self, values: NDArray[Number]) -> list[NDArray[Number]]:
        return [term.by_level(values) for term in self.terms]

    def diagonal_blocks(self, matrix: Sparse) -> list[Floats]:
        """For each term, (levels, coefficients, coefficients)."""
        ends = np.cumsum([term.levels * term.size**2 for term in self.terms])
        parts = np.split(np.asarray(matrix[self._rows, self._columns]), ends[:-1])
        return [part.reshape(-1, term.size, term.size) for part, term in zip(parts, self.terms, strict=True)]

    def block_diagonal(self, blocks: Sequence[Floats]) -> Sparse:
        """The inverse of `diagonal_blocks`. A term's entry may be one block that all its levels share."""
        shapes = [(term.levels, term.size, term.size) for term in self.terms]
        values = [np.broadcast_to(block, shape).ravel() for block, shape in zip(blocks, shapes, strict=True)]
        return Sparse((np.concatenate(values), (self._rows, self._columns)), shape=(self.size, self.size))

    def unabsorbed_share(self, information: Sparse, conditional: Sparse) -> Floats:
        """The share of each effect's information that is left once later terms are integrated out.

        `conditional` holds each level's variance given everything else. The variances that the later
        terms add to an effect's estimate are summed, which is exact for a balanced nested design.
        """
        inflation, own = np.ones(self.size), np.maximum(information.diagonal(), _TINY)
        for later in (term.effects for term in self.terms[1:]):
            shared = information[: later.start, later]
            absorbed = (shared @ conditional[later, later]).multiply(shared).sum(axis=1) / own[: later.start]
            inflation[: later.start] += absorbed / np.maximum(1 - absorbed, _LEAST_LEFT)
        return 1 / inflation

    def coupling(self, information: Sparse, shares: Floats) -> Sparse:
        """The part of `information` whose column is of an earlier term than its row, times `shares`."""
        entries = information.tocoo()
        earlier = self._term_of[entries.col] < self._term_of[entries.row]
        rows, columns = entries.row[earlier], entries.col[earlier]
        return Sparse((entries.data[earlier] * shares[rows], (rows, columns)), shape=information.shape)


def _side_by_side(terms: Sequence[RandomTerm], target: GroupTarget) -> Sparse:
    cells = len(terms[0].rows.z)
    blocks = [
        term.matrix if term.target == target else Sparse((cells, term.size * term.levels)) for term in terms
    ]
    return Sparse(sparse.hstack(blocks, format="csr"))


def conjugate_gradients(matrix: Sparse, low_rank: Floats, preconditioner: Sparse, right: Floats) -> Floats:
    """Solves (matrix + low_rank′ low_rank) x = right, for every column at once, where SciPy takes one.

    Factorising instead would fill in to a dense matrix when two large terms are crossed.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = preconditioner @ residual
    size = first = np.einsum("ij,ij->j", residual, direction)
    for _ in range(_CG_STEPS):
        if (size <= _CG_TOLERANCE * first).all():
            break
        image = matrix @ direction
        if len(low_rank):
            image += low_rank.T @ (low_rank @ direction)
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), _TINY)
        solution += step * direction
        residual -= step * image
        preconditioned = preconditioner @ residual
        size, before = np.einsum("ij,ij->j", residual, preconditioned), size
        direction = preconditioned + size / np.maximum(before, _TINY) * direction
    return solution
