"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

The importance ratio of a draw is 1/p, so outside the smoothed tail every weight × p is 1. All that is needed
of a cell's draws is then Σ p, Σ 1/p and the smallest few p: no sort, and no logarithm of each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp

from ordfit.arrays import Floats, Ints, Map, chunks
from ordfit.inference.diagnostics import psis

_TASK_CELLS = 512  # tails fitted at once, which should make NumPy's calls long enough to share the GIL
_SMALLEST = 1e-100  # below this a likelihood may have lost digits, and is made again from its logarithm

CellDraws = Callable[[slice | Ints], Floats]
"""Takes some cells and returns a new array (cells, draws)."""


@dataclass(frozen=True)
class PointwiseLoo:
    """For one observation in each cell, each (cells,). A cell's count multiplies its share of a total."""

    elpd: Floats
    p_loo: Floats
    pareto_k: Floats  # infinite where the tail could not be fitted; NaN where all weights are equal


def leave_one_out(
    likelihood: CellDraws, log_likelihood: CellDraws, cells: int, draws: int, parallel_map: Map = map
) -> PointwiseLoo:
    """`likelihood` is the quick way, and may fail in the far tails, where `log_likelihood` takes over."""
    tasks = [range(cells)[some] for some in chunks(cells, values=_TASK_CELLS)]
    tables = parallel_map(partial(_task, likelihood, log_likelihood, draws), tasks)
    return PointwiseLoo(*np.concatenate(list(tables), axis=1))


def total(pointwise: Floats, counts: Floats) -> tuple[float, float]:
    """The sum over all observations and its standard error, which is NaN for a single one."""
    observations, value = counts.sum(), counts @ pointwise
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = counts @ (pointwise - value / observations) ** 2 / (observations - 1)
    return float(value), float(np.sqrt(observations * variance))


def _task(likelihood: CellDraws, log_likelihood: CellDraws, draws: int, cells: range) -> Floats:
    """(elpd, p_loo, k) for each of these cells."""
    tail = min(psis.tail_length(draws), draws - 1)
    smallest, sums, body = np.empty((len(cells), tail + 1)), np.empty(len(cells)), np.empty(len(cells))
    with np.errstate(all="ignore"):
        for rows in chunks(len(cells), draws):
            p = likelihood(slice(cells.start + rows.start, cells.start + rows.stop))
            p.sum(axis=1, out=sums[rows])
            p.partition(tail)
            smallest[rows] = p[:, : tail + 1]
            # The tail's ratios are left out, not subtracted later: one of them may dwarf all the rest.
            np.divide(1, p, out=p)[:, tail:].sum(axis=1, out=body[rows])

        smallest.sort()
        least = smallest[:, 0]
        extreme = np.flatnonzero(~((least > _SMALLEST) & np.isfinite(sums)))
        # From here ratios are relative to the largest, and so in (0, 1].
        largest = least / np.ascontiguousarray(smallest.T[::-1])
        smoothed, k = psis.smooth(largest)
        weighted = draws - tail + (smoothed / largest[1:]).sum(axis=0)
        elpd = np.log(least * weighted / (least * body + smoothed.sum(axis=0)))
        table = np.array([elpd, np.log(sums / draws) - elpd, k])

        for some in chunks(len(extreme), draws):
            table[:, extreme[some]] = _from_logarithms(log_likelihood(cells.start + extreme[some]), tail)
    return table


def _from_logarithms(log_p: Floats, tail: int) -> Floats:
    """The same table for cells whose likelihoods, or their ratios, lie beyond the range of a double."""
    draws = log_p.shape[1]
    log_p = np.sort(log_p)[:, ::-1]
    log_weights = log_p[:, -1:] - log_p
    smoothed, k = psis.smooth(np.exp(log_weights[:, draws - tail - 1 :]).T)
    fitted = np.isfinite(k)
    log_weights[fitted, draws - tail :] = np.log(smoothed.T[fitted])
    elpd = logsumexp(log_weights + log_p, axis=1) - logsumexp(log_weights, axis=1)
    return np.array([elpd, logsumexp(log_p, axis=1) - np.log(draws) - elpd, k])
