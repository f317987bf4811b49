"""The integral of exp f over the random effects, around their conditional mode û.

Adaptive Gauss–Hermite quadrature (Liu and Pierce 1994) evaluates each level's f at û + Cz, where CC′ = H⁻¹
and z are the nodes of the standard normal. With the one node z = 0 it is Laplace's approximation.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import sparse, special

from ordfit.arrays import Floats, Ints, chunks
from ordfit.inference.mixed.blocks import Blocks
from ordfit.inference.mixed.bordered import LevelFactors
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.effect_design import Roots
from ordfit.inference.mixed.rows import FixedPart

_CHUNK_VALUES = 2**15  # of (thresholds, nodes, cells), so that temporaries stay in the cache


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


class LevelIntegrals:
    """Of a single grouping, whose levels are independent. Each stands for `copies` levels with its rows."""

    def __init__(self, level: Ints, copies: Floats) -> None:
        self._level, self._copies = level, copies
        cells = np.arange(len(level))
        self._to_levels = sparse.csr_array((np.ones(len(level)), (level, cells)), (len(copies), len(level)))

    def __call__(self, mode: ConditionalMode, points: int, fixed: FixedPart) -> Integral:
        """Of the cells in `fixed`. The `mode` only places the nodes, and may be that of other counts."""
        assert isinstance(mode.factor, LevelFactors)
        point, level, scales = mode.point, self._level, mode.factor.roots
        rows, (own,), (grouping,), (root,) = (
            fixed.rows,
            point.design.own,
            point.design.groupings,
            point.roots,
        )
        centres, (nodes, log_weights) = grouping.by_level(point.effects), _rule(points, grouping.size)
        at_centres = point.rows if fixed is point.fixed else fixed.shifted(point.shifts)
        peaks = self._to_levels @ at_centres.values[0] - np.square(centres).sum(axis=1) / 2

        # Sums over the nodes, each weighted by its share of the level's integral, times that integral.
        mass, by_row = np.zeros(len(centres)), np.zeros(point.rows.gradient[:, 0].shape)
        by_root, by_mode, by_scales = np.zeros(scales.shape), np.zeros(centres.shape), np.zeros(scales.shape)
        for some in chunks(len(nodes), rows.width * len(level), _CHUNK_VALUES):
            effects = centres[:, :, None] + scales @ nodes[some].T  # (levels, coefficients, nodes)
            if points == 1:
                found = at_centres
            else:
                shifts: Floats = own.z @ (root @ effects).reshape(centres.size, -1)
                found = fixed.shifted(shifts.reshape(rows.targets, len(level), -1).swapaxes(1, 2).copy())
            heights = self._to_levels @ found.values.T - np.square(effects).sum(axis=1) / 2
            shares = np.exp(heights - peaks[:, None] + log_weights[some])  # (levels, nodes)
            at_cells = shares.T[:, level]
            weighted = np.where(at_cells > 0, found.gradient * at_cells, 0)  # far out, 0 meets ∞
            scores = rows.by_target(weighted).swapaxes(1, 2).reshape(own.z.shape[0], -1)
            totals = (own.z_transposed @ scores).reshape(effects.shape)
            slopes = root.T @ totals - effects * shares[:, None]
            mass += shares.sum(axis=1)
            by_row += weighted.sum(axis=1)
            by_root += totals @ effects.mT
            by_mode += slopes.sum(axis=2)
            by_scales += slopes @ nodes[some]

        # C follows H through a Cholesky factor, whose derivative keeps one triangle (Murray 2016).
        lower = np.tril(by_scales.mT @ scales / mass[:, None, None] + np.eye(grouping.size))
        by_information = scales @ (lower + np.tril(lower, -1).mT) @ scales.mT
        weights = self._copies / mass
        return Integral(
            float(self._copies @ (peaks + np.log(mass) - mode.factor.log_determinants / 2)),
            by_row * weights[level],
            [np.einsum("j,jab->ab", weights, by_root)],
            (by_mode * weights[:, None]).ravel(),
            [by_information * self._copies[:, None, None]],
        )


@cache
def _rule(points: int, dimensions: int) -> tuple[Floats, Floats]:
    """The nodes (nodes, dimensions), and the log of each one's weight over the normal density there."""
    nodes, weights = special.roots_hermitenorm(points)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    grid = np.array(list(product(range(points), repeat=dimensions)))
    return nodes[grid], log_weights[grid].sum(axis=1)
