"""Numbers the distinct rows of some columns, in an order that does not depend on the rows' own."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.values import UNSEEN, Predictors


def rank_rows(columns: Iterable[NDArray[Any]], rows: int) -> tuple[Ints, int]:
    """Each row's rank among the distinct rows, sorted by the first column, then the next; and their number.

    Integer columns are codes from zero, and need no sorting. A sort of all the columns at once would cost
    one pass for each, whereas one or two continuous columns usually tell all rows apart.
    """
    rank, size = np.zeros(rows, np.int64), 1
    for column in columns:
        codes, width = (column, int(column.max()) + 1) if column.dtype.kind == "i" else _ranks(column)
        rank, size = rank * width + codes, size * width
        if size > rows:
            rank, size = _ranks(rank)
            if size == rows:
                return rank, size
    shown = np.cumsum(np.bincount(rank) > 0)
    return shown[rank] - 1, int(shown[-1])


def representatives(rank: Ints, size: int) -> Ints:
    """One row of each rank."""
    rows = np.empty(size, np.int64)
    rows[rank] = np.arange(len(rank))
    return rows


def totals(rank: Ints, counts: Floats, size: int) -> Floats:
    """The sum of the counts at each rank."""
    return np.bincount(rank, counts, size).astype(np.float64, copy=False)


def distinct_rows(predictors: Predictors) -> tuple[Ints, Predictors]:
    """Each row's place among the distinct rows, and those. There must be at least one."""
    rank, size = rank_rows(_columns(predictors), len(predictors))
    return rank, predictors[representatives(rank, size)]


def _columns(predictors: Predictors) -> Iterator[NDArray[Any]]:
    """The largest term's levels first: rows are then sorted as its effects are stored."""
    yield from (term.level - UNSEEN for term in sorted(predictors.groups, key=lambda term: -term.levels))
    for matrix in predictors.matrices:
        yield from matrix.T
    yield predictors.offset
    if predictors.threshold_set is not None:
        yield predictors.threshold_set


def _ranks(values: NDArray[Any]) -> tuple[Ints, int]:
    distinct, inverse = np.unique(values, return_inverse=True)
    return inverse, len(distinct)
