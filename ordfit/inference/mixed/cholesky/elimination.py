"""Sparse Cholesky factors for nested and partly crossed groupings, whose levels seldom meet.

Effects are eliminated in stages. Each takes effects with few neighbours, no two of them neighbours of each
other (multiple minimum degree: Liu 1985), so a whole stage is a few array operations. The stages and their
fill are found once. Running them backwards gives the inverse at the factor's own entries (Takahashi, Fagan
and Chen 1973), which the gradient needs and SciPy's sparse solvers do not offer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ordfit.arrays import Floats, Ints
from ordfit.inference.mixed.cholesky.blocks import Blocks, Meetings
from ordfit.inference.mixed.cholesky.dense import DenseFactor

MOST_UPDATES = 20_000_000  # in all the stages: each takes 24 bytes
SMALL_DENSE = 200  # effects, whose dense factor costs no more than a stage does

_UPDATE_COST = 300  # in the multiplications of a dense factor and inverse, of which m effects take m³
_LEAST_SHARE = 0.002  # of the effects left, that a stage must take
_ROUNDS = 4  # of choosing a stage's effects, after which few more can be added


@dataclass(frozen=True)
class _Stage:
    """An *edge* joins one of its effects to a neighbour. Each pair of an effect's edges makes an update."""

    effects: Ints
    starts: Ints  # (effects + 1,): of each one's edges
    neighbour: Ints  # (edges,)
    owner: Ints  # (edges,): among `effects`
    pivot_entry: Ints  # (effects,): like the next two, a place among the factor's entries
    edge_entry: Ints  # (edges,)
    update_entry: Ints  # (updates,)
    first: Ints  # (updates,): an edge, as is `second`
    second: Ints


class Order(NamedTuple):
    stages: list[tuple[Ints, Ints, Ints]]  # each one's `effects`, `starts` and `neighbour`
    left: Ints  # the effects that no stage takes


class StagedPattern:
    def __init__(self, size: int, meetings: Sequence[Meetings], order: Order) -> None:
        self.size, self.shapes = size, [one.shape for one in meetings]
        rows, columns = np.hstack([one.entries for one in meetings])
        eliminations, self.dense = order
        self.dense_size = len(self.dense)

        def key(one: Ints, other: Ints) -> Ints:
            return np.minimum(one, other) * size + np.maximum(one, other)

        pairs = [_pairs(starts) for _, starts, _ in eliminations]
        fill = [key(at[one], at[other]) for (_, _, at), (one, other) in zip(eliminations, pairs, strict=True)]
        keys = np.unique(np.concatenate([key(rows, columns), *map(np.unique, fill)]))
        self.entries, self.given = len(keys), np.searchsorted(keys, key(rows, columns))
        self.stages = []
        for (effects, starts, neighbour), pair, filled in zip(eliminations, pairs, fill, strict=True):
            owner = np.repeat(np.arange(len(effects)), np.diff(starts))
            wanted = key(effects, effects), key(effects[owner], neighbour), filled
            pivots, edges, updates = (np.searchsorted(keys, one) for one in wanted)
            self.stages.append(_Stage(effects, starts, neighbour, owner, pivots, edges, updates, *pair))
        place = np.full(size, -1)
        place[self.dense] = np.arange(self.dense_size)
        ends = place[np.array(np.divmod(keys, size))]
        self.dense_entry = np.flatnonzero((ends >= 0).all(axis=0))
        self.dense_place = tuple(ends[:, self.dense_entry])

    def factor(self, blocks: Blocks) -> "StagedFactor":
        return StagedFactor(self, blocks)


class StagedFactor:
    """H = L diag(pivots) L′ in the stages, and a dense factor of the rest."""

    def __init__(self, pattern: StagedPattern, blocks: Blocks) -> None:
        self._pattern, values = pattern, np.zeros(pattern.entries)
        values[pattern.given] = np.concatenate([block.ravel() for block in blocks])
        self._stages: list[tuple[_Stage, Floats, sparse.csr_array]] = []
        for stage in pattern.stages:
            pivots, edges = values[stage.pivot_entry], values[stage.edge_entry]
            if not (pivots > 0).all():
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            ratios = edges / pivots[stage.owner]
            np.subtract.at(values, stage.update_entry, ratios[stage.first] * edges[stage.second])
            columns = sparse.csr_array((ratios, stage.neighbour, stage.starts), (len(pivots), pattern.size))
            self._stages.append((stage, pivots, columns))
        rest = np.zeros((pattern.dense_size, pattern.dense_size))
        rest[pattern.dense_place] = values[pattern.dense_entry]
        self._dense = DenseFactor(rest)
        self.log_determinant = self._dense.log_determinant + sum(
            float(np.log(pivots).sum()) for _, pivots, _ in self._stages
        )

    def solve(self, right: Floats) -> Floats:
        x, dense = right.copy(), self._pattern.dense
        for stage, pivots, columns in self._stages:
            x -= columns.T @ x[stage.effects]
            x[stage.effects] /= pivots[:, None]
        x[dense] = self._dense.solve(x[dense])
        return self._substitute(x)

    def root_times(self, noise: Floats) -> Floats:
        x, dense = noise.copy(), self._pattern.dense
        for stage, pivots, _ in self._stages:
            x[stage.effects] /= np.sqrt(pivots)[:, None]
        x[dense] = self._dense.root_times(x[dense])
        return self._substitute(x)

    def _substitute(self, x: Floats) -> Floats:
        for stage, _, columns in reversed(self._stages):
            x[stage.effects] -= columns @ x
        return x

    def inverse_blocks(self) -> Blocks:
        pattern, inverse = self._pattern, np.zeros(self._pattern.entries)
        inverse[pattern.dense_entry] = self._dense.inverse()[pattern.dense_place]
        for stage, pivots, columns in reversed(self._stages):
            ratios, between = columns.data, inverse[stage.update_entry]
            edges = np.zeros(len(ratios))
            np.subtract.at(edges, stage.first, between * ratios[stage.second])
            np.subtract.at(edges, stage.second, between * ratios[stage.first] * (stage.first != stage.second))
            inverse[stage.edge_entry] = edges
            inverse[stage.pivot_entry] = 1 / pivots - np.bincount(stage.owner, edges * ratios, len(pivots))
        parts = np.split(inverse[pattern.given], np.cumsum(np.prod(pattern.shapes, axis=1))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, pattern.shapes, strict=True)]


def update_count(degrees: Ints) -> int:
    """For the elimination of effects with so many neighbours."""
    return int(degrees @ (degrees + 1)) // 2


def order_of(size: int, meetings: Sequence[Meetings]) -> Order:
    rows, columns = np.hstack([one.entries for one in meetings])
    graph = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size, size))
    graph, left = graph + graph.T, np.arange(size)  # each effect is also joined to itself
    random, found, updates = np.random.default_rng(0), [], 0
    while len(left) > SMALL_DENSE:
        degrees = np.diff(graph.indptr).astype(np.int64) - 1
        chosen = _apart(graph, degrees + random.random(len(left)), degrees <= np.median(degrees))
        kept, own = np.setdiff1d(np.arange(len(left)), chosen), update_count(degrees[chosen])
        is_worthwhile = _UPDATE_COST * own < len(left) ** 3 - len(kept) ** 3
        if (
            not is_worthwhile
            or len(chosen) < _LEAST_SHARE * len(left)
            or (updates := updates + own) > MOST_UPDATES
        ):
            break
        edges = graph[chosen][:, kept]
        found.append((left[chosen], edges.indptr.astype(np.int64), left[kept][edges.indices]))
        graph, left = sparse.csr_array(graph[kept][:, kept] + edges.T @ edges), left[kept]
    return Order(found, left)


def _apart(graph: sparse.csr_array, priority: Floats, is_open: NDArray[np.bool_]) -> Ints:
    """Open effects that are not neighbours: in each round, those lower than all around them (Luby 1986)."""
    chosen = np.zeros(len(priority), bool)
    for _ in range(_ROUNDS):
        ranks = np.where(is_open, priority, np.inf)
        chosen |= is_open & (ranks == np.minimum.reduceat(ranks[graph.indices], graph.indptr[:-1]))
        is_open = is_open & ~(graph @ chosen)
    return np.flatnonzero(chosen)


def _pairs(starts: Ints) -> tuple[Ints, Ints]:
    """Each edge with itself, and with each earlier edge of the same effect."""
    own_start = np.repeat(starts[:-1], np.diff(starts))
    partners = np.arange(starts[-1]) - own_start + 1
    first = np.repeat(np.arange(starts[-1]), partners)
    return first, np.arange(len(first)) - np.repeat(np.cumsum(partners) - partners - own_start, partners)
