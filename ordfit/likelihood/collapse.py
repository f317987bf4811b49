"""Numbers the distinct rows of some columns, in an order that does not depend on the rows' own."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints
from ordfit.decimals import as_decimals
from ordfit.likelihood.values import UNSEEN, Predictors

_WORTH_COUNTING = 2048  # values; fewer are sorted in less time than it takes to look at their decimals
_COUNTERS_PER_ROW = 2  # with more, counting is slower than sorting
_FEW_TIES = 0.25  # of the rows: under this share repeat an earlier one, so under half of them tie


def rank_rows(columns: Iterable[NDArray[Any]], rows: int) -> tuple[Ints, int]:
    """Each row's rank among the distinct rows, sorted by the first column, then the next; and their number.

    Integer columns are codes from zero, and need no sorting. A sort of all the columns at once would cost
    one pass for each, whereas one or two continuous columns usually tell nearly all rows apart.
    """
    rank, size, rest = np.zeros(rows, np.int64), 1, iter(columns)
    for column in rest:
        codes, width = (column, int(column.max()) + 1) if column.dtype.kind == "i" else rank_values(column)
        rank, size = rank * width + codes, size * width
        if size > rows:
            rank, size = _rank_codes(rank, size)
            if size == rows:
                return rank, size
            if rows - size < _FEW_TIES * rows:
                return _break_ties(rank, size, rest)
    return _rank_codes(rank, size)


def rank_values(values: Floats) -> tuple[Ints, int]:
    """Each value's rank among the distinct ones, and their number. NaN ranks last."""
    if len(values) >= _WORTH_COUNTING and (decimals := as_decimals(values)):
        digits = decimals[0]
        if np.isfinite(span := np.ptp(digits)):
            return _rank_codes((digits - digits.min()).astype(np.int64), int(span) + 1)
    return _rank_by_argsort(values)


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


def _break_ties(rank: Ints, size: int, columns: Iterable[NDArray[Any]]) -> tuple[Ints, int]:
    """`rank_rows` of the ranks and these further columns, which are read only at the rows that still tie."""
    tied = np.flatnonzero(np.bincount(rank)[rank] > 1)
    coarse, _ = _rank_codes(rank[tied], size)
    fine, distinct = rank_rows(chain([coarse], (column[tied] for column in columns)), len(tied))
    parts = np.bincount(rank[tied[representatives(fine, distinct)]], minlength=size)  # of each tied rank
    added = np.cumsum(np.maximum(parts - 1, 0))
    refined = rank + added[rank]  # which is a tied rank's last part
    refined[tied] -= np.cumsum(parts)[rank[tied]] - 1 - fine
    return refined, size + int(added[-1])


def _rank_codes(codes: Ints, size: int) -> tuple[Ints, int]:
    """Of integers from zero that are all under `size`."""
    if size <= _COUNTERS_PER_ROW * len(codes):
        is_shown = np.zeros(size, bool)
        is_shown[codes] = True
        shown = np.cumsum(is_shown) - 1
        return shown[codes], int(shown[-1]) + 1
    row_bits = len(codes).bit_length()
    if size.bit_length() + row_bits >= np.iinfo(np.int64).bits:
        return _rank_by_argsort(codes)
    # Sorting the codes with each one's row in its last bits is several times as fast as `argsort`.
    keys = np.sort(codes << row_bits | np.arange(len(codes)))
    in_order = keys >> row_bits
    shown = np.cumsum(np.diff(in_order, prepend=in_order[0]) > 0)
    rank = np.empty_like(codes)
    rank[keys & (1 << row_bits) - 1] = shown
    return rank, int(shown[-1]) + 1


def _rank_by_argsort(values: NDArray[Any]) -> tuple[Ints, int]:
    distinct, inverse = np.unique(values, return_inverse=True)
    return inverse, len(distinct)
