"""The proportional-odds likelihood in closed form: a faster twin of the chain rule in `derivatives`.

It is the default model, with the cumulative family, the logit link, and no `cs()` or `disc`. For a cell
between the thresholds l < u, let A = exp(η − u) and B = exp(l − η). Their product is the same for every
cell of a category, and

    p = F(u − η) − F(l − η) = (1 − AB) / ((1 + A)(1 + B)).

So a cell takes one exponential and one logarithm, and nothing cancels in either tail. With a = A / (1 + A),
b = B / (1 + B) and q = AB / (1 − AB), the derivatives of log p are

|   | score | information with u | with l | with η |
|---|---|---|---|---|
| u | a + q | a(1 − a) + q(1 + q) | −q(1 + q) | −a(1 − a) |
| l | −b − q | | b(1 − b) + q(1 + q) | −b(1 − b) |
| η | b − a | | | a(1 − a) + b(1 − b) |

On many cells it is about four times as fast as the chain rule, which takes over where odds would overflow.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ordfit.arrays import Floats, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.values import Cells, Parameters

_CHUNK_ENTRIES = 32_768  # of (points, cells), so that a chunk's temporaries stay in the cache
_CHUNK_VALUES = 2**17  # of the design matrix, likewise
_FEWEST_CELLS = 512  # matrix products over fewer run far below their speed
_FEW_RUNS = 8  # of one category, which are worth setting up however short they are
_LONG_RUN = 100  # cells, on which the chain rule takes as long as a run takes to set up
_LARGEST = 150.0  # of |η| and of the thresholds: the odds can then still be squared


class OutOfRange(Exception):
    """Some odds would overflow."""


def applies(structure: Structure, cells: Cells) -> bool:
    """Whether this is the model, and has few enough categories for its cells to be the faster here."""
    is_parallel = not (cells.predictors.cs.shape[1] or cells.predictors.disc.shape[1])
    if not (is_parallel and structure.link == "logit" and family_of(structure).has_ordered_thresholds):
        return False
    return int(np.count_nonzero(cells.y[1:] != cells.y[:-1])) < _FEW_RUNS + len(cells) // _LONG_RUN


def scores(points: Parameters, cells: Cells) -> tuple[Floats, Floats]:
    """Values (points,), and gradients (points, thresholds + slopes)."""
    totals = _Totals(points)
    for chunk in _chunks(points, cells):
        totals.add(chunk)
    return totals.scores()


def derivatives(point: Parameters, cells: Cells) -> tuple[float, Floats, Floats]:
    """The value, gradient and information at one point, by the thresholds and then the slopes."""
    totals, thresholds, slopes = _Totals(point), point.thresholds.shape[1], point.b.shape[1]
    # For the upper and the lower threshold of each category:
    own, with_slopes = np.zeros((2, thresholds + 1)), np.zeros((2, thresholds + 1, slopes))
    information = np.zeros((thresholds + slopes, thresholds + slopes))
    for chunk in _chunks(point, cells):
        totals.add(chunk)
        densities = chunk.tails / chunk.one_plus_odds  # a(1 − a) and b(1 − b)
        densities *= chunk.counts
        own[:, chunk.category] += densities.sum(axis=(1, 2))
        with_slopes[:, chunk.category] -= (densities @ chunk.x)[:, 0]
        weighted = chunk.x.T * np.sqrt(densities[0] + densities[1])
        information[thresholds:, thresholds:] += weighted @ weighted.T
    q, k = totals.q[0], np.arange(thresholds)
    coupling = totals.counts * q * (1 + q)
    own += coupling
    information[k, k] = own[0, :-1] + own[1, 1:]
    information[k[1:], k[:-1]] = information[k[:-1], k[1:]] = -coupling[1:-1]
    information[:thresholds, thresholds:] = with_slopes[0, :-1] + with_slopes[1, 1:]
    information[thresholds:, :thresholds] = information[:thresholds, thresholds:].T
    (value,), (gradient,) = totals.scores()
    return float(value), gradient, information


class _Chunk:
    """Some cells of one category at several points. Arrays are (2, points, cells), the upper side first."""

    def __init__(self, slopes: Floats, factors: Floats, cells: Cells, rows: slice) -> None:
        """`factors` is (categories, 2, points, 1): exp(−u) and exp(l)."""
        self.x, self.counts, self.category = cells.predictors.x[rows], cells.counts[rows], cells.y[rows.start]
        eta, offset = slopes @ self.x.T, cells.predictors.offset[rows]
        if offset.any():
            eta += offset
        if not (eta.min() > -_LARGEST and eta.max() < _LARGEST):
            raise OutOfRange
        upper, lower = factors[self.category]
        odds, exp_eta = np.empty((2, *eta.shape)), np.exp(eta, out=eta)
        np.multiply(exp_eta, upper, out=odds[0])
        np.divide(lower, exp_eta, out=odds[1])
        excess = np.add(odds[0], odds[1], out=eta)  # of (1 + A)(1 + B) over 1
        excess += upper * lower
        self.log_denominators = np.log1p(excess, out=excess) @ self.counts  # (points,)
        self.one_plus_odds = odds + 1
        self.tails = np.divide(odds, self.one_plus_odds, out=odds)  # a and b


def _chunks(points: Parameters, cells: Cells) -> Iterator[_Chunk]:
    thresholds = points.thresholds.T[..., None]
    if not np.abs(thresholds).max() < _LARGEST:
        raise OutOfRange
    factors = np.zeros((len(thresholds) + 1, 2, len(points), 1))
    factors[:-1, 0], factors[1:, 1] = np.exp(-thresholds), np.exp(thresholds)
    size = max(min(_CHUNK_ENTRIES // len(points), _CHUNK_VALUES // max(points.b.shape[1], 1)), _FEWEST_CELLS)
    changes = np.flatnonzero(cells.y[1:] != cells.y[:-1]) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(cells)]):
        for rows in chunks(stop - start, values=size):
            yield _Chunk(points.b, factors, cells, slice(start + rows.start, start + rows.stop))


class _Totals:
    """Sums over chunks. What is the same throughout a category is added at the end."""

    def __init__(self, points: Parameters) -> None:
        self._gaps = np.full((len(points), points.thresholds.shape[1] + 1), np.inf)  # u − l of each category
        self._gaps[:, 1:-1] = np.maximum(points.thresholds[:, 1:] - points.thresholds[:, :-1], 0)
        self.counts = np.zeros(self._gaps.shape[1])
        self._values, self._by_slopes = np.zeros(len(points)), np.zeros(points.b.shape)
        self._tails = np.zeros((2, *self._gaps.shape))

    def add(self, chunk: _Chunk) -> None:
        by_eta = chunk.tails[1] - chunk.tails[0]
        by_eta *= chunk.counts
        self._values -= chunk.log_denominators
        self._by_slopes += by_eta @ chunk.x
        self._tails[..., chunk.category] += chunk.tails @ chunk.counts
        self.counts[chunk.category] += chunk.counts.sum()

    @property
    def q(self) -> Floats:
        """(points, categories). Where a category has no cell, its thresholds are free to cross."""
        return np.where(self.counts > 0, 1 / np.expm1(self._gaps), 0)

    def scores(self) -> tuple[Floats, Floats]:
        q = self.q
        upper, lower = self._tails + self.counts * q
        values = self._values - np.log1p(q) @ self.counts
        return values, np.concatenate([upper[:, :-1] - lower[:, 1:], self._by_slopes], axis=1)
