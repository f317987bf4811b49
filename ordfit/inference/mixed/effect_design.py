"""The matrix Z of all the random terms, and the products of it that the marginal likelihood needs."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.mixed.cholesky import elimination
from ordfit.inference.mixed.cholesky.blocks import Blocks, Factor, SparsityPattern, meetings_of
from ordfit.inference.mixed.cholesky.bordered import BlockDiagonalPattern, BorderedPattern
from ordfit.inference.mixed.terms import EffectTerm, groupings_of, target_count

Roots = list[Floats]
"""Λ of each grouping, or a derivative by it."""


class EffectDesign:
    def __init__(self, terms: Sequence[EffectTerm]) -> None:
        self.terms, self.groupings, self.targets = terms, groupings_of(terms), target_count(terms)
        self.size = self.groupings[-1].effects.stop
        self.meetings = meetings_of(self.groupings)
        self.own = [one for one in self.meetings if one.first == one.second]
        ends = accumulate([0, *(term.parameters for term in terms)])
        self.parameters = [slice(*both) for both in pairwise(ends)]  # of each term, among those of all

    @cached_property
    def pattern(self) -> SparsityPattern:
        if len(self.groupings) == 1:
            return BlockDiagonalPattern()
        if self._stages is None:
            return BorderedPattern(self.groupings, self.meetings)
        return elimination.StagedPattern(self.size, self.meetings, self._stages)

    @property
    def dense_size(self) -> int:
        """The effects that are left for a dense factorisation. This takes far less than `pattern` does."""
        return self.size - self.groupings[0].effects.stop if self._stages is None else len(self._stages.left)

    @cached_property
    def _stages(self) -> elimination.Order | None:
        """None where all but the largest grouping are best left dense."""
        largest = self.groupings[0]
        others = self.size - largest.effects.stop
        if others <= elimination.SMALL_DENSE:
            return None
        border = self.meetings[1 : len(self.groupings)]
        degrees = sum(np.bincount(one.first_level, minlength=largest.levels) * one.shape[2] for one in border)
        updates = largest.size * elimination.update_count(np.asarray(degrees))
        fills_in = updates > min(others**2 / 4, elimination.MOST_UPDATES)
        return None if fills_in else elimination.order_of(self.size, self.meetings)

    def roots(self, values: Floats) -> Roots:
        """From the parameters of all the terms."""
        roots = [np.zeros((grouping.size, grouping.size)) for grouping in self.groupings]
        for root, grouping in zip(roots, self.groupings, strict=True):
            for term, columns in grouping.columns.items():
                root[columns, columns] = self.terms[term].root(values[self.parameters[term]])
        return roots

    def by_parameter(self, by_root: Roots) -> Floats:
        gradient = np.empty(self.parameters[-1].stop)
        for matrix, grouping in zip(by_root, self.groupings, strict=True):
            for term, columns in grouping.columns.items():
                gradient[self.parameters[term]] = self.terms[term].by_parameter(matrix[columns, columns])
        return gradient

    def shifts(self, roots: Roots, standard: Floats) -> Floats:
        """ZΛu, (targets, cells), from u (effects,)."""
        parts = (
            own.z @ (grouping.by_level(standard) @ root.T).ravel()
            for own, grouping, root in zip(self.own, self.groupings, roots, strict=True)
        )
        return sum(parts, np.zeros(1)).reshape(self.targets, -1)

    def totals(self, by_shift: Floats) -> list[Floats]:
        """Z′ times (targets, cells): for each grouping, (levels, coefficients)."""
        return [(own.z_transposed @ by_shift.ravel()).reshape(own.shape[:2]) for own in self.own]

    def by_effect(self, roots: Roots, by_shift: Floats) -> Floats:
        """Λ′Z′ times (targets, cells), as (effects,)."""
        pairs = zip(self.totals(by_shift), roots, strict=True)
        return np.concatenate([(totals @ root).ravel() for totals, root in pairs])

    def by_root(self, by_shift: Floats, standard: Floats) -> Roots:
        """The derivative of Σ `by_shift` · ZΛu."""
        pairs = zip(self.totals(by_shift), self.groupings, strict=True)
        return [totals.T @ grouping.by_level(standard) for totals, grouping in pairs]

    def products(self, weights: Floats) -> Blocks:
        """Z′WZ."""
        return [one.products(weights) for one in self.meetings]

    def factor(self, roots: Roots, products: Blocks) -> Factor:
        """Of H = I + Λ′Z′WZΛ. Raises LinAlgError unless it is positive definite."""
        blocks = []
        for one, block in zip(self.meetings, products, strict=True):
            scaled = _between(roots[one.first].T, block, roots[one.second])
            blocks.append(scaled + np.eye(one.shape[1]) if one.first == one.second else scaled)
        return self.pattern.factor(blocks)

    def trace_derivatives(self, roots: Roots, products: Blocks, matrix: Blocks) -> tuple[Floats, Roots]:
        """Of tr(`matrix` · H): by each cell's W, (targets, targets, cells), and by Λ."""
        by_weight, by_root = np.zeros(1), [np.zeros_like(root) for root in roots]
        for one, product, block in zip(self.meetings, products, matrix, strict=True):
            first, second = roots[one.first], roots[one.second]
            by_cell = one.by_cell(_between(first, block, second.T))
            by_root[one.first] += 2 * _sum_of_products(product, second, block)
            if one.first != one.second:  # the block stands on both sides of the diagonal
                by_cell = by_cell + by_cell.swapaxes(0, 1)
                by_root[one.second] += 2 * _sum_of_products(product.mT, first, block.mT)
            by_weight = by_weight + by_cell
        return by_weight, by_root


def _between(left: Floats, blocks: Floats, right: Floats) -> Floats:
    """left @ block @ right for every block, as two long products and not many tiny ones."""
    count, rows, columns = blocks.shape
    halves = (blocks.reshape(-1, columns) @ right).reshape(count, rows, columns)
    return (halves.mT.reshape(-1, rows) @ left.T).reshape(count, columns, rows).mT


def _sum_of_products(left: Floats, middle: Floats, right: Floats) -> Floats:
    """Σ left @ middle @ right′ over the blocks."""
    halves = (left.reshape(-1, len(middle)) @ middle).reshape(left.shape)
    return halves.swapaxes(0, 1).reshape(left.shape[1], -1) @ right.mT.reshape(-1, right.shape[1])
