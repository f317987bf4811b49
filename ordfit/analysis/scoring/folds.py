"""Which observations each fold holds out. That depends on the rows and the seed, and not on the model."""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.collapse import rank_rows, representatives, totals

_MOST_DEALT = 2**22  # observations that are dealt one by one


@dataclass(frozen=True)
class Folds:
    """An entry for each row and fold that share an observation, by row and then by fold."""

    row: Ints
    fold: Ints
    counts: Floats


def by_observations(y: Ints, counts: Floats, folds: int, random: np.random.Generator) -> Folds:
    """Each category is shuffled and dealt out evenly, so one with two observations is in every refit.

    A row's count is that many observations, which go their own ways. Holding the row out whole would empty
    its cell of a frequency table, and sharing it evenly would make every fold a copy of the rest.
    """
    dealt = np.minimum(counts, max(_MOST_DEALT // len(y), 1)).astype(np.int64)
    row = random.permutation(np.repeat(np.arange(len(y)), dealt))
    row = row[np.argsort(y[row], kind="stable")]
    fold, sizes = _round_robin(len(row), folds, random), np.ones(len(row))
    if len(large := np.flatnonzero(counts > dealt)):
        rest = random.multinomial((counts - dealt)[large].astype(np.int64), np.full(folds, 1 / folds))
        place, own = np.nonzero(rest)
        row = np.append(row, large[place])
        fold = np.append(fold, own)
        sizes = np.append(sizes, rest[place, own])
    entry, entries = rank_rows([row, fold], len(row))
    first = representatives(entry, entries)
    return Folds(row[first], fold[first], totals(entry, sizes, entries))


def by_groups(group: Ints, counts: Floats, folds: int, random: np.random.Generator) -> Folds:
    """The folds have as many groups as one another, give or take one. `group` counts from zero."""
    fold_of_group = random.permutation(group.max() + 1) % folds
    return Folds(np.arange(len(group)), fold_of_group[group], counts)


def _round_robin(size: int, folds: int, random: np.random.Generator) -> Ints:
    return random.permutation(folds)[np.arange(size) % folds]
