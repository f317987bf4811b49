"""Levels with the same rows, which need only one integral."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordfit.arrays import Ints
from ordfit.inference.mixed.terms import EffectTerm, sharing_levels
from ordfit.likelihood.collapse import distinct_rows, rank_rows, representatives
from ordfit.likelihood.values import Cells


def distinct_levels(cells: Cells, terms: Sequence[EffectTerm]) -> tuple[Cells, list[EffectTerm], Ints]:
    """With a single grouping, levels with the same rows have the same integral. This keeps one of each kind,
    and gives the kind of every level of the largest grouping.
    """
    largest, *others = sharing_levels(terms)
    level, levels = terms[largest[0]].level, terms[largest[0]].levels
    if others:
        return cells, list(terms), np.arange(levels)
    z = [column for term in terms for column in term.z.T]
    row, count = rank_rows([distinct_rows(cells.predictors)[0], cells.y, cells.counts, *z], len(cells))
    # A level is known by two sums of random 64-bit numbers, one for each of its rows, in any order.
    marks, sums = np.random.default_rng(0).integers(2**64, size=(2, count), dtype=np.uint64), []
    for mark in marks:
        sums.append(np.zeros(levels, np.uint64))
        np.add.at(sums[-1], level, mark[row])
    kind, kinds = rank_rows([total.astype(np.float64) for total in sums], levels)  # 53 bits of each
    kept = np.flatnonzero(representatives(kind, kinds)[kind[level]] == level)
    kept_terms = [replace(term, level=kind[level[kept]], levels=kinds, z=term.z[kept]) for term in terms]
    return cells[kept], kept_terms, kind
