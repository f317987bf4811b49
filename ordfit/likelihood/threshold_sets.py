"""Threshold sets, which `thresholds_by` makes. Each is an ordinary model of its own rows, with shared slopes.

A *cut* is the place above one of the response's categories, so there are K − 1. `cs()` has a slope at each
cut, and a set has a threshold at the cut above each of its categories but the last. Where a set has an empty
category, one of its thresholds is not *fitted*: it only repeats a neighbour, and no probability reads it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families.structure import Structure, ThresholdSet
from ordfit.likelihood.values import Cells, Parameters, Predictors

IMPOSSIBLE = -1
"""The place of a category that has probability zero in a set."""


@dataclass(frozen=True)
class Submodel:
    """One threshold set, over only the categories that are possible in it."""

    structure: Structure  # which has no sets
    categories: Ints  # among the response's
    place: Ints  # (categories of the response,): among its own, or IMPOSSIBLE
    thresholds: slice  # all the set's, in `Parameters.thresholds`
    fitted: Ints  # those at its `cuts`
    repeats: Ints  # for each of `thresholds`, its place among `fitted`, or that of the one that it repeats

    @property
    def cuts(self) -> Ints:
        return self.categories[:-1]

    def parameters(self, whole: Parameters) -> Parameters:
        return replace(whole, thresholds=whole.thresholds[:, self.fitted], b_cs=whole.b_cs[..., self.cuts])

    def cells(self, own: Cells) -> Cells:
        """Cells of this set, with their categories renumbered."""
        return replace(own, y=self.place[own.y])


def declared_sets(structure: Structure) -> tuple[ThresholdSet, ...]:
    """A structure without sets has one, with every category."""
    return structure.sets or (ThresholdSet(tuple(range(structure.categories))),)


@lru_cache(maxsize=256)
def submodels(structure: Structure) -> tuple[Submodel, ...]:
    """One for each of `declared_sets`."""
    found, start = [], 0
    for one in declared_sets(structure):
        declared = np.array(one.categories, np.int64)
        kept = np.flatnonzero(~np.isin(declared, one.empty))
        place = np.full(structure.categories, IMPOSSIBLE)
        place[declared[kept]] = range(len(kept))
        own = slice(start, start := start + len(declared) - 1)
        repeats = nearest_below(kept[:-1], np.arange(len(declared) - 1))
        plain = replace(structure, categories=len(kept), sets=())
        found.append(Submodel(plain, declared[kept], place, own, own.start + kept[:-1], repeats))
    return tuple(found)


def nearest_below(among: Ints, values: Ints) -> Ints:
    """The place of the last of `among` that is at most each value, or else 0."""
    return np.maximum(np.searchsorted(among, values, side="right") - 1, 0)


def threshold_count(structure: Structure) -> int:
    """The width of `Parameters.thresholds`."""
    return submodels(structure)[-1].thresholds.stop if structure.sets else structure.categories - 1


def fitted_cuts(structure: Structure) -> Ints:
    """Those at which some set has a fitted threshold."""
    if not structure.sets:
        return np.arange(structure.categories - 1)
    return np.unique(np.concatenate([one.cuts for one in submodels(structure)]))


def cut_of_threshold(structure: Structure) -> Ints:
    """(thresholds,): the cut whose `cs()` slopes move each."""
    cuts = np.zeros(threshold_count(structure), np.int64)
    for one in submodels(structure):
        if len(one.cuts):
            cuts[one.thresholds] = one.cuts[one.repeats]
    return cuts


def neighbours(structure: Structure) -> tuple[Ints, Ints]:
    """The fitted thresholds below and above each gap between two of one set."""
    fitted = [one.fitted for one in submodels(structure)]
    return np.concatenate([own[:-1] for own in fitted]), np.concatenate([own[1:] for own in fitted])


def rows_by_set(structure: Structure, predictors: Predictors) -> Iterator[tuple[int, slice | Ints]]:
    """The number of each set that has rows, with those: as a slice, if the rows are sorted by set."""
    count, sets = len(submodels(structure)), predictors.threshold_set
    if sets is None:
        assert count == 1, "These rows have lost their threshold sets."
        sets = predictors.set_of_row
    order = None if (sets[1:] >= sets[:-1]).all() else np.argsort(sets, kind="stable")
    edges = np.searchsorted(sets if order is None else sets[order], np.arange(count + 1))
    for number, (start, stop) in enumerate(pairwise(edges.tolist())):
        if stop > start:
            yield number, slice(start, stop) if order is None else order[start:stop]


def rows_by_submodel(structure: Structure, predictors: Predictors) -> Iterator[tuple[Submodel, slice | Ints]]:
    """As `rows_by_set`. The submodels are looked up once, since that hashes every set."""
    models = submodels(structure)
    return ((models[number], rows) for number, rows in rows_by_set(structure, predictors))


def possible_cells(structure: Structure) -> tuple[Ints, Ints]:
    """The set and the category of each combination whose probability is not zero, sorted as cells are."""
    categories = [one.categories for one in submodels(structure)]
    return np.repeat(np.arange(len(categories)), [*map(len, categories)]), np.concatenate(categories)


def counts_by_set(structure: Structure, cells: Cells) -> Floats:
    """(sets, categories)."""
    shape = max(len(structure.sets), 1), structure.categories
    places = cells.predictors.set_of_row * structure.categories + cells.y if structure.sets else cells.y
    return np.bincount(places, cells.counts, shape[0] * shape[1]).astype(np.float64).reshape(shape)
