"""The integral of exp f over the random effects, around their conditional mode û.

Adaptive Gauss–Hermite quadrature (Liu and Pierce 1994) evaluates each level's f at û + Cz, where CC′ = H⁻¹
and z are the nodes of the standard normal. With the one node z = 0 it is Laplace's approximation.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ordfit.arrays import Floats, Ints, chunks
from ordfit.inference.mixed.cholesky.blocks import Blocks
from ordfit.inference.mixed.cholesky.bordered import LevelFactors
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.effect_design import Roots
from ordfit.inference.mixed.rows import FixedPart

_CHUNK_VALUES = 2**17  # of (thresholds, nodes, cells): temporaries stay near the cache


@dataclass(frozen=True)
class Integral:
    """Its log, and the partial derivatives of that by the four things that it depends on."""

    value: float
    by_row: Floats  # (parts, cells): a row gradient
    by_root: Roots
    by_mode: Floats  # (effects,)
    by_information: Blocks  # by H, times −2


def laplace(mode: ConditionalMode) -> Integral:
    point = mode.point
    return Integral(
        point.value - mode.factor.log_determinant / 2,
        point.rows.gradient[:, 0],
        point.design.by_root(point.scores, point.effects),
        point.gradient,
        mode.factor.inverse_blocks(),
    )


class AdaptiveQuadrature:
    """Of a single grouping, whose levels are independent. Each stands for `copies` levels with its rows."""

    def __init__(self, level: Ints, copies: Floats) -> None:
        self._level, self._copies = level, copies
        cells = np.arange(len(level))
        self._to_levels = sparse.csr_array((np.ones(len(level)), (level, cells)), (len(copies), len(level)))

    def __call__(self, mode: ConditionalMode, points: int, fixed: FixedPart) -> Integral:
        """Of the cells in `fixed`. The `mode` only places the nodes, and may be that of other counts."""
        assert isinstance(mode.factor, LevelFactors)
        point, level, scales = mode.point, self._level, mode.factor.roots
        rows, (own,), (grouping,), (root,) = fixed.rows, point.design.own, point.design.groupings, point.roots
        centres, rule = grouping.by_level(point.effects), _rule(points, grouping.size)
        at_centres = point.rows if fixed is point.fixed else fixed.scores(point.shifts)
        peaks = self._to_levels @ at_centres.values[0]

        # With u = [û C] times a node's (1, z), the shifts are linear in that, and u′u/2 is in its products.
        affine = np.concatenate([centres[:, :, None], scales], axis=2)  # (levels, coefficients, 1 + those)
        axes: Floats = own.z @ (root @ affine).reshape(centres.size, -1)
        axes = np.ascontiguousarray(axes.reshape(rows.targets, len(level), -1).mT)
        squares = np.ascontiguousarray((affine.mT @ affine).reshape(len(centres), -1).T) / 2

        # Sums over the nodes, each weighted by its share of the level's integral, times that integral:
        # of the products, and of the row gradient times (1, z).
        moments = np.zeros(squares.shape)
        row_moments = np.zeros((len(at_centres.gradient), 1 + grouping.size, len(level)))
        for some in chunks(len(rule.nodes), rows.width * len(level), _CHUNK_VALUES):
            shifts = np.array([np.dot(rule.nodes[some], one) for one in axes])
            found = at_centres if points == 1 else fixed.scores(shifts)
            heights = (self._to_levels @ found.values.T).T - np.dot(rule.products[some], squares)
            shares = np.exp(heights + (squares[0] - peaks) + rule.log_weights[some, None])  # (nodes, levels)
            at_cells = shares.take(level, axis=1)
            weighted = found.gradient * at_cells
            if not shares.all():  # far out, 0 meets ∞
                weighted[:, at_cells == 0] = 0
            moments += np.dot(rule.products[some].T, shares)
            for total, part in zip(row_moments, weighted, strict=True):
                total += np.dot(rule.nodes[some].T, part)

        mass = moments[0]
        row_moments /= mass[level]
        scores = rows.by_target(row_moments).mT.reshape(own.z.shape[0], -1)
        totals = (own.z_transposed @ scores).reshape(affine.shape)
        by_affine = root.T @ totals - affine @ (moments / mass).T.reshape(-1, *[1 + grouping.size] * 2)
        # C follows H through a Cholesky factor, whose derivative keeps one triangle (Murray 2016).
        lower = np.tril(by_affine[:, :, 1:].mT @ scales + np.eye(grouping.size))
        by_information = scales @ (lower + np.tril(lower, -1).mT) @ scales.mT
        copies = self._copies
        return Integral(
            float(copies @ (peaks - squares[0] + np.log(mass) - mode.factor.log_determinants / 2)),
            row_moments[:, 0] * copies[level],
            [np.tensordot(totals * copies[:, None, None], affine, ([0, 2], [0, 2]))],
            (by_affine[:, :, 0] * copies[:, None]).ravel(),
            [by_information * copies[:, None, None]],
        )


class _Rule(NamedTuple):
    nodes: Floats  # (nodes, 1 + dimensions): 1, and then z
    products: Floats  # (nodes, (1 + dimensions)²): of every two of those
    log_weights: Floats  # (nodes,): of each one's weight over the normal density there


@cache
def _rule(points: int, dimensions: int) -> _Rule:
    z, weights = special.roots_hermitenorm(points)
    log_weights = np.log(weights / weights.sum()) + z**2 / 2
    grid = np.array(list(product(range(points), repeat=dimensions)))
    nodes = np.column_stack([np.ones(len(grid)), z[grid]])
    products = (nodes[:, :, None] * nodes[:, None]).reshape(len(nodes), -1)
    return _Rule(nodes, products, log_weights[grid].sum(axis=1))
