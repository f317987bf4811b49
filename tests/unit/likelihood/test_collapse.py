"""Ranks of rows and of values, against NumPy's own sort of whole rows."""

import numpy as np
import pytest

from ordfit.likelihood.collapse import rank_rows, rank_values

COLUMNS = {
    "codes": lambda random, rows: random.integers(0, 5, rows),
    "many codes": lambda random, rows: random.integers(0, 3 * rows, rows),
    "ages": lambda random, rows: random.integers(18, 90, rows).astype(float),
    "decimals": lambda random, rows: random.normal(size=rows).round(2),
    "long decimals": lambda random, rows: (1000 * random.normal(size=rows)).round(5),
    "floats": lambda random, rows: random.normal(size=rows),
}


@pytest.mark.parametrize("rows", [1, 40, 5000])
@pytest.mark.parametrize("repeated", [0, 0.05, 0.6])
def test_rows_rank_as_a_sort_of_whole_rows_has_them(rows, repeated):
    random = np.random.default_rng(rows)
    for _ in range(20):
        columns = [
            COLUMNS[kind](random, rows) for kind in random.choice(list(COLUMNS), random.integers(1, 6))
        ]
        copied = np.where(random.random(rows) < repeated, random.integers(0, rows, rows), np.arange(rows))
        for place in range(random.integers(len(columns)) + 1):  # later columns may yet tell the copies apart
            columns[place] = columns[place][copied]
        distinct, expected = np.unique(np.column_stack(columns) + 0.0, axis=0, return_inverse=True)
        rank, size = rank_rows(columns, rows)
        assert size == len(distinct) and np.array_equal(rank, expected)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -0.0, 1e300, 0.1 + 0.2, 5e-324, 2.0**31])
def test_one_odd_value_among_short_decimals_keeps_its_rank(odd):
    values = np.r_[np.random.default_rng(0).normal(size=40_000).round(1), odd]
    distinct, expected = np.unique(values, return_inverse=True)
    rank, size = rank_values(values)
    assert size == len(distinct) and np.array_equal(rank, expected)
