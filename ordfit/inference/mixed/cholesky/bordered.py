"""Cholesky factors that eliminate the largest grouping level by level, and leave the others dense.

    H = [D  B]    D = LL′ is block diagonal, K = L⁻¹B is as sparse as B,
        [B′ C]    and the Schur complement S = C − K′K is dense.

This suits a single grouping, and crossed groupings whose levels meet so often that S would fill in anyway.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats, chunks
from ordfit.inference.mixed.cholesky.blocks import Blocks, Meetings
from ordfit.inference.mixed.cholesky.dense import DenseFactor
from ordfit.inference.mixed.terms import Grouping

_DENSE_SHARE = 0.1  # of B's entries: with more, dense products are faster than sparse ones
_PRODUCT_VALUES = 2**21  # of K S⁻¹ at a time


class LevelFactors:
    """Of a block-diagonal matrix."""

    def __init__(self, blocks: Floats) -> None:
        is_diagonal = blocks.shape[1] == 1 and blocks.min() > 0  # LAPACK takes far longer over each number
        lower = np.sqrt(blocks) if is_diagonal else np.linalg.cholesky(blocks)
        self.inverse_lower = 1 / lower if is_diagonal else np.linalg.inv(lower)
        self.roots = self.inverse_lower.swapaxes(1, 2)  # each level's C, where CC′ is its block's inverse
        self.log_determinants = 2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1)

    @property
    def log_determinant(self) -> float:
        return float(self.log_determinants.sum())

    def whiten(self, right: Floats) -> Floats:
        return (self.inverse_lower @ right.reshape(*self.roots.shape[:2], -1)).reshape(right.shape)

    def root_times(self, noise: Floats) -> Floats:
        return (self.roots @ noise.reshape(*self.roots.shape[:2], -1)).reshape(noise.shape)

    def solve(self, right: Floats) -> Floats:
        return self.root_times(self.whiten(right))

    def inverse_blocks(self) -> Blocks:
        return [self.roots @ self.inverse_lower]


class BlockDiagonalPattern:
    def factor(self, blocks: Blocks) -> LevelFactors:
        return LevelFactors(blocks[0])


class BorderedPattern:
    def __init__(self, groupings: Sequence[Grouping], meetings: Sequence[Meetings]) -> None:
        self.eliminated = groupings[0].effects.stop
        self.dense_size = groupings[-1].effects.stop - self.eliminated
        self.border, self.corner = meetings[1 : len(groupings)], meetings[len(groupings) :]
        self.corner_entries = [tuple(np.array(one.entries) - self.eliminated) for one in self.corner]
        rows, columns = np.hstack([one.entries for one in self.border])
        self._order = np.lexsort((columns, rows))
        self._rows, self._columns = rows[self._order], columns[self._order] - self.eliminated
        self._starts = np.searchsorted(self._rows, np.arange(self.eliminated + 1))

    def factor(self, blocks: Blocks) -> "BorderedFactor":
        return BorderedFactor(self, blocks)

    def border_matrix(self, blocks: Blocks) -> Floats | sparse.csr_array:
        values = np.concatenate([block.ravel() for block in blocks])[self._order]
        shape = self.eliminated, self.dense_size
        matrix = sparse.csr_array((values, self._columns, self._starts), shape=shape)
        return matrix.toarray() if len(values) > _DENSE_SHARE * shape[0] * shape[1] else matrix

    def border_of_product(self, left: Floats | sparse.csr_array, right: Floats) -> Blocks:
        """Only the entries of their product that lie in the border's blocks."""
        values = np.empty(len(self._order))
        for rows in chunks(self.eliminated, self.dense_size, _PRODUCT_VALUES):
            own = slice(self._starts[rows.start], self._starts[rows.stop])
            values[self._order[own]] = (left[rows] @ right)[self._rows[own] - rows.start, self._columns[own]]
        parts = np.split(values, np.cumsum([np.prod(one.shape) for one in self.border])[:-1])
        return [part.reshape(one.shape) for part, one in zip(parts, self.border, strict=True)]


class BorderedFactor:
    def __init__(self, pattern: BorderedPattern, blocks: Blocks) -> None:
        self._pattern, self._levels = pattern, LevelFactors(blocks[0])
        self._k_blocks = [
            self._levels.inverse_lower[one.first_level] @ block
            for one, block in zip(pattern.border, blocks[1:], strict=False)
        ]
        self._k = pattern.border_matrix(self._k_blocks)
        absorbed = self._k.T @ self._k
        complement = -(absorbed if isinstance(absorbed, np.ndarray) else absorbed.toarray(order="C"))
        for entries, block in zip(pattern.corner_entries, blocks[1 + len(pattern.border) :], strict=True):
            complement[entries] += block.ravel()
        self._dense = DenseFactor(complement)
        self.log_determinant = self._levels.log_determinant + self._dense.log_determinant

    def solve(self, right: Floats) -> Floats:
        first, rest = np.split(right, [self._pattern.eliminated])
        first = self._levels.whiten(first)
        return self._substitute(first, self._dense.solve(rest - self._k.T @ first))

    def root_times(self, noise: Floats) -> Floats:
        first, rest = np.split(noise, [self._pattern.eliminated])
        return self._substitute(first, self._dense.root_times(rest))

    def _substitute(self, first: Floats, rest: Floats) -> Floats:
        return np.concatenate([self._levels.root_times(first - self._k @ rest), rest])

    def inverse_blocks(self) -> Blocks:
        """With X = K S⁻¹, the three parts of the inverse are L′⁻¹(I + XK′)L⁻¹, −L′⁻¹X and S⁻¹."""
        pattern, levels, corner = self._pattern, self._levels, self._dense.inverse()
        products = pattern.border_of_product(self._k, corner)
        middle, border = np.zeros(levels.roots.shape) + np.eye(levels.roots.shape[1]), []
        for one, x, k in zip(pattern.border, products, self._k_blocks, strict=True):
            np.add.at(middle, one.first_level, x @ k.swapaxes(1, 2))
            border.append(-levels.roots[one.first_level] @ x)
        pairs = zip(pattern.corner_entries, pattern.corner, strict=True)
        corners = [corner[entries].reshape(one.shape) for entries, one in pairs]
        return [levels.roots @ middle @ levels.inverse_lower, *border, *corners]
