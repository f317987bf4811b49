"""Symmetric matrices over all the random effects, held as the blocks where two levels share a cell.

Such a matrix is a list with an array (meetings, coefficients, coefficients) for each `Meetings`.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats, Ints
from ordfit.inference.mixed.terms import Grouping

Blocks = list[Floats]


class Meetings:
    """The pairs of levels of two groupings that share a cell. A grouping meets itself at every level."""

    def __init__(self, groupings: Sequence[Grouping], first: int, second: int) -> None:
        self.first, self.second = first, second
        one, other = groupings[first], groupings[second]
        if first == second:
            meeting = one.level
            self.first_level = self.second_level = np.arange(one.levels)
        else:
            keys, meeting = np.unique(one.level * other.levels + other.level, return_inverse=True)
            self.first_level, self.second_level = np.divmod(keys, other.levels)
        self.shape = len(self.first_level), one.size, other.size
        self._places = one.places(self.first_level)[:, :, None], other.places(self.second_level)[:, None]
        self._other_z = other.z
        places = np.broadcast_to(one.size * meeting[:, None] + np.arange(one.size), one.z.shape)
        parts = one.z.ravel(), places.ravel(), np.arange(0, one.z.size + 1, one.size)
        # (targets × cells, meetings × coefficients): the first grouping's z, at each cell's own meeting.
        self.z: Any = sparse.csr_array(parts, shape=(one.z.size // one.size, self.shape[0] * one.size))
        self.z_transposed = self.z.T

    @property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and the column of each value of the blocks, flattened."""
        rows, columns = np.broadcast_arrays(*self._places)
        return rows.ravel(), columns.ravel()

    def products(self, weights: Floats) -> Floats:
        """The blocks of Z′WZ, where each cell's W is in `weights` (targets, targets, cells)."""
        weighted = np.einsum("stc,tcq->scq", weights, self._other_z).reshape(-1, self.shape[2])
        return (self.z_transposed @ weighted).reshape(self.shape)

    def by_cell(self, blocks: Floats) -> Floats:
        """(targets, targets, cells): each cell's z₁′ B z₂, with the block B of its meeting."""
        halves = (self.z @ blocks.reshape(-1, self.shape[2])).reshape(self._other_z.shape)
        return np.einsum("scq,tcq->stc", halves, self._other_z)


def meetings_of(groupings: Sequence[Grouping]) -> list[Meetings]:
    """The first grouping's come first, and of those its own."""
    return [Meetings(groupings, *pair) for pair in combinations_with_replacement(range(len(groupings)), 2)]


class Factor(Protocol):
    """The Cholesky factor of a positive definite matrix H."""

    @property
    def log_determinant(self) -> float: ...

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times (effects, columns)."""

    def root_times(self, noise: Floats) -> Floats:
        """C times (effects, columns), where CC′ is H⁻¹."""

    def inverse_blocks(self) -> Blocks:
        """H⁻¹, only where H has blocks."""


class SparsityPattern(Protocol):
    """What can be worked out from where the blocks lie, whatever their values."""

    def factor(self, blocks: Blocks) -> Factor:
        """Raises LinAlgError unless the matrix is positive definite."""
