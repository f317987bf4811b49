"""The predictors of a study of some size, made by repeating or thinning a pattern of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.values import Predictors
from ordfit.model.spec import Model

_MOST_BALANCED = 6  # columns; later ones would divide the rows too finely to matter


@dataclass(frozen=True)
class StudySample:
    model: Model  # whose groups have this sample's levels
    rows: Ints  # of the pattern
    predictors: Predictors
    counts: Floats


@dataclass(frozen=True)
class Pattern:
    """Distinct rows of predictors, in the proportions of `counts`."""

    model: Model
    predictors: Predictors
    counts: Floats
    group: str | None  # the grouping whose levels a size counts; with none, it counts observations

    def sample(self, size: int, random: np.random.Generator) -> StudySample:
        if self.group is not None:
            return self._of_levels(size, random)
        strata = [
            *(rank_rows([term.level], len(self.counts))[0] for term in self.predictors.groups),
            *self._arms,
        ]
        counts = apportion(self.counts, size, strata, random)
        rows = np.flatnonzero(counts)
        return StudySample(self.model, rows, self.predictors[rows], counts[rows].astype(np.float64))

    def covering(self, size: int, random: np.random.Generator) -> StudySample:
        """Of at least this size, with every row of the pattern, however rare."""
        if self.group is not None:
            return self._of_levels(max(size, int(self._level.max()) + 1), random)
        counts = np.ceil(self.counts * size / self.counts.sum())
        return StudySample(self.model, np.arange(len(counts)), self.predictors, counts)

    def rows_at(self, size: int) -> int:
        """About how many distinct rows a sample has."""
        if self.group is None:
            return min(size, len(self.counts))
        return -(-size * len(self.counts) // (int(self._level.max()) + 1))

    def _of_levels(self, size: int, random: np.random.Generator) -> StudySample:
        """Each new level copies an old one's rows. Groups nested in it are new too, and others shared."""
        level = self._level
        sizes, first = np.bincount(level), representatives(level, level.max() + 1)
        columns = (*self._arms, *(term.level for term in self.predictors.groups if term.levels < len(sizes)))
        between = [column[first] for column in columns if _is_constant_within(column, level)]
        source = np.repeat(np.arange(len(sizes)), apportion(np.ones(len(sizes)), size, between, random))
        copy, rows = copies(level, source)

        predictors, groups, terms = self.predictors[rows], [], []
        for group, old, term in zip(
            self.model.groups, self.predictors.groups, predictors.groups, strict=True
        ):
            if _is_constant_within(level, old.level):
                new, levels = rank_rows([copy, term.level], len(rows))
                labels = tuple(range(levels))
                groups.append(replace(group, levels=labels, members=(labels,) * len(group.variables)))
                terms.append(replace(term, level=new, levels=levels))
            else:
                groups.append(group)
                terms.append(term)
        model = replace(self.model, groups=tuple(groups))
        predictors = replace(predictors, groups=tuple(terms))
        return StudySample(model, rows, predictors, self.counts[rows])

    @cached_property
    def _level(self) -> Ints:
        """Of `group` at each row, among those that occur."""
        term = [group.name for group in self.model.groups].index(str(self.group))
        return rank_rows([self.predictors.groups[term].level], len(self.counts))[0]

    @cached_property
    def _arms(self) -> list[Ints]:
        """The first design columns that have few values, as a factor's do."""
        rows = self.predictors
        ranked = (
            rank_rows([column], len(rows)) for matrix in (rows.x, rows.cs, rows.disc) for column in matrix.T
        )
        return [rank for rank, values in ranked if values <= 3][:_MOST_BALANCED]


def apportion(weights: Floats, size: int, strata: Sequence[Ints], random: np.random.Generator) -> Ints:
    """Whole numbers that sum to `size`, each its exact share rounded up or down without bias.

    This is systematic sampling (Madow 1949). The items are ordered by the strata, so that the first of those
    is balanced too, and each later one within it. Their levels are shuffled at every step, since a regular
    order could fall in step with the sampling and take one arm alone.
    """
    shares = weights * size / weights.sum()
    whole = np.floor(shares).astype(np.int64)
    left = size - int(whole.sum())
    if not left:
        return whole
    keys, cell = [], np.zeros(len(weights), np.int64)
    for stratum in strata:
        cell, cells = rank_rows([cell, stratum], len(weights))
        keys.append(random.random(cells)[cell])
    order = np.lexsort([random.random(len(weights)), *reversed(keys)])
    ends = np.cumsum((shares - whole)[order])
    chosen = np.searchsorted(ends[:-1], (random.random() + np.arange(left)) * ends[-1] / left, side="right")
    return whole + np.bincount(order[chosen], minlength=len(weights))


def copies(level: Ints, source: Ints) -> tuple[Ints, Ints]:
    """All the rows at each level that `source` lists: each one's place in that list, and its old index."""
    sizes = np.bincount(level)
    copy = np.repeat(np.arange(len(source)), sizes[source])
    place = np.arange(len(copy)) - (np.cumsum(sizes[source]) - sizes[source])[copy]
    return copy, np.argsort(level, kind="stable")[(np.cumsum(sizes) - sizes)[source][copy] + place]


def _is_constant_within(values: Ints, level: Ints) -> bool:
    seen = np.zeros(level.max() + 1, np.int64)
    seen[level] = values
    return np.array_equal(seen[level], values)
