"""The likelihood with one group term's effects integrated out, and a draw of those effects.

Each level's integral is taken by a lattice rule, which in one dimension is the trapezoid rule, with its nodes
where Laplace's approximation puts the level's effects. The lattice is shifted at random for every level and
point (Cranley and Patterson 1976), which makes the estimate unbiased, and one node is drawn in proportion to
its term of the sum. A Metropolis chain on such estimates has exactly the joint posterior of the parameters
and those effects as its stationary distribution (Andrieu and Roberts 2009). So too few nodes slow the
chains' mixing, and leave that distribution as it is.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ordfit.arrays import Floats, Map, chunks
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.laplace.covariance import covariance_matrices
from ordfit.inference.metropolis.coordinates import PointValues
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.user_units import effect_precision, user_effects
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.values import Cells, GroupParameters

_BLOCK_VALUES = 2**20  # cells × nodes × points at once: with fewer, threads mostly wait for the GIL
_COLUMNS = 1024  # nodes × points at once


@dataclass(frozen=True)
class Lattice:
    """Node k is k × generator / nodes in the unit cube. A coordinate t stands for `width` × logit(t) SDs."""

    nodes: int
    generator: tuple[int, ...]
    width: float


# For one coefficient and for two, ever finer. Fibonacci numbers give the most even lattices in the plane.
# Each width about minimises the estimate's variance on logit and probit levels of 2 to 30 rows.
_LINES = ((3, 1.2), (4, 1.2), (5, 1.8), (6, 1.8), (8, 2.2), (11, 2.5), (16, 2.7), (32, 3.0))
_PLANES = ((13, 8, 1.4), (21, 13, 1.4), (34, 21, 1.55), (55, 34, 1.8), (89, 55, 2.0))
LATTICES = (
    tuple(Lattice(nodes, (1,), width) for nodes, width in _LINES),
    tuple(Lattice(nodes, (1, step), width) for nodes, step, width in _PLANES),
)


@dataclass(frozen=True)
class _Block:
    levels: slice
    cells: Cells  # whose levels count from the block's first
    totals: sparse.csc_array  # (levels, cells): sums each level's observations


@dataclass(frozen=True)
class _Points:
    """Some points, with what all the levels share there."""

    at: slice
    theta: Floats
    precision: Floats  # (coefficients, coefficients, points): Σ⁻¹


class LevelIntegrals:
    def __init__(self, density: PosteriorDensity, mode: Mode) -> None:
        assert mode.random is not None
        self._density, (self._term,), random = density, density.terms, mode.random
        term, self._information = self._term.random, random.information[0]
        # To second order a level's log-likelihood is h′r − r′ I r / 2, where h is linear in theta.
        at_mode = self._information + random.covariances[0].precision
        self._h_by_theta = -at_mode @ term.by_level(random.regression)
        self._h = (at_mode @ term.by_level(random.effects)[..., None])[..., 0] - self._h_by_theta @ mode.theta
        self._blocks_of = cache(partial(_blocks, density))

    @property
    def lattices(self) -> tuple[Lattice, ...]:
        return LATTICES[self._term.random.size - 1]

    def __call__(
        self, values: PointValues, lattice: Lattice, seed: int, parallel_map: Map
    ) -> tuple[Floats, NDArray[np.floating]]:
        """The log-likelihood (points,), and the user's effects (levels, coefficients, points)."""
        term = self._term.random
        precisions = np.linalg.inv(covariance_matrices(term, values.covariance))
        parts = [
            _Points(at, values.theta[at], precisions[at].T.astype(np.float64, "C"))
            for at in chunks(len(values), lattice.nodes, _COLUMNS)
        ]
        effects = np.empty((term.levels, term.size, len(values)), effect_precision(self._term))
        blocks = self._blocks_of(_BLOCK_VALUES >> (lattice.nodes * len(parts[0].theta) - 1).bit_length())
        tasks = list(product(range(len(parts)), range(len(blocks))))

        def integrate(task: tuple[int, int]) -> Floats:
            points, block = parts[task[0]], blocks[task[1]]
            with np.errstate(all="ignore"):
                value, drawn = self._of_block(block, points, lattice, np.random.default_rng([seed, *task]))
                effects[block.levels, :, points.at] = user_effects(
                    self._density, self._term, points.theta, drawn
                )
            return value

        total = term.levels * np.linalg.slogdet(precisions)[1] / 2
        for (part, _), value in zip(tasks, parallel_map(integrate, tasks), strict=True):
            total[parts[part].at] += value
        return total, effects

    def _of_block(
        self, block: _Block, points: _Points, lattice: Lattice, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        effects, log_terms, volume = self._nodes(block, points, lattice, random)
        levels, size, nodes, count = effects.shape
        for a, b in product(range(size), repeat=2):  # the effects' prior
            log_terms -= effects[:, a] * (points.precision[a, b] / 2) * effects[:, b]
        group = GroupParameters(np.empty(0), np.empty(0), effects.reshape(levels, size, -1))
        structure, repeated = self._density.structure, np.tile(points.theta, (nodes, 1))
        parameters = replace(unpack(structure, repeated, block.cells.predictors), groups=(group,))
        for some in chunks(len(block.cells), len(parameters), 2 * _BLOCK_VALUES):
            by_cell = log_likelihood(structure, parameters, block.cells[some])
            totals = block.totals if len(by_cell) == len(block.cells) else block.totals[:, some]
            log_terms += (totals @ by_cell).reshape(log_terms.shape)

        peak = log_terms.max(axis=1)
        log_terms -= peak[:, None]
        sums = np.exp(log_terms, out=log_terms)
        for node in range(1, nodes):
            sums[:, node] += sums[:, node - 1]
        chosen = (sums[:, :-1] < random.random((levels, 1, count)) * sums[:, -1:]).sum(axis=1)
        firsts = np.arange(levels * size).reshape(levels, size, 1) * (nodes * count) + np.arange(count)
        drawn = effects.take(firsts + count * chosen[:, None])
        return (peak + np.log(sums[:, -1] * volume)).sum(axis=0), drawn

    def _nodes(
        self, block: _Block, points: _Points, lattice: Lattice, random: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """The effects (levels, coefficients, nodes, points); the log of each node's weight, (levels, nodes,
        points); and the factor (levels, points) that a level's weights share.

        With C C′ = I + Σ⁻¹, the effects are C′⁻¹ (C⁻¹ h + z), where z is the node in SDs.
        """
        root = _cholesky(self._information[block.levels, :, :, None] + points.precision)
        centre = self._h[block.levels, :, None] + self._h_by_theta[block.levels] @ points.theta.T
        levels, size, count = centre.shape
        for a in range(size):
            centre[:, a] = (centre[:, a] - (root[:, a, :a] * centre[:, :a]).sum(axis=1)) / root[:, a, a]

        effects, log_weights = np.empty((levels, size, lattice.nodes, count)), np.zeros(1)
        for a in reversed(range(size)):
            places = np.arange(lattice.nodes)[:, None] * lattice.generator[a] % lattice.nodes / lattice.nodes
            shift = random.random((levels, 1, count))
            # The lattice repeats after one step of its first coordinate, which so never wraps around.
            t = (places + shift) % 1 if a else places + shift / lattice.nodes
            log_complement, log_t = np.log(1 - t), np.log(t, out=t)
            own = np.subtract(log_t, log_complement, out=effects[:, a])
            own *= (lattice.width / root[:, a, a])[:, None]
            own += (centre[:, a] / root[:, a, a])[:, None]
            for b in range(a + 1, size):
                own -= (root[:, b, a] / root[:, a, a])[:, None] * effects[:, b]
            log_t += log_complement
            log_weights = np.subtract(log_weights, log_t, out=log_t)
        diagonal = root[:, np.arange(size), np.arange(size)]
        return effects, log_weights, (lattice.width / diagonal).prod(axis=1) / lattice.nodes


def _cholesky(matrices: Floats) -> Floats:
    """In place, in the lower triangles of (levels, size, size, points). LAPACK is slow on tiny matrices."""
    for a in range(matrices.shape[1]):
        np.sqrt(matrices[:, a, a], out=matrices[:, a, a])
        matrices[:, a + 1 :, a] /= matrices[:, a, a, None]
        matrices[:, a + 1 :, a + 1 :] -= matrices[:, a + 1 :, a, None] * matrices[:, None, a + 1 :, a]
    return matrices


def _blocks(density: PosteriorDensity, cells_each: int) -> list[_Block]:
    """Runs of whole levels, with about so many cells."""
    cells, rows = density.cells, density.terms[0].random.rows
    by_level, sizes = np.argsort(rows.level, kind="stable"), np.bincount(rows.level, minlength=rows.levels)
    before = np.concatenate([[0], np.cumsum(sizes)])
    firsts = np.unique(np.cumsum(np.maximum(sizes, 1)) // cells_each, return_index=True)[1]
    blocks = []
    for first, end in pairwise([*firsts, rows.levels]):
        own = np.sort(by_level[before[first] : before[end]])  # still by category
        some, level = cells[own], rows.level[own] - first
        group = replace(rows, level=level, z=rows.z[own], levels=end - first)
        totals = sparse.csc_array((some.counts, level, np.arange(len(own) + 1)), (end - first, len(own)))
        predictors = replace(some.predictors, groups=(group,))
        blocks.append(_Block(slice(first, end), replace(some, predictors=predictors), totals))
    return blocks
