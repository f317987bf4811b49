"""The model frame, as R calls it: a model's variables at some rows, checked but not yet encoded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from ordfit.arrays import Floats, Ints, chunks
from ordfit.data.column import Mask
from ordfit.data.labels import Label, Lookup, as_number

_CHUNK_VALUES = 2**15  # so that the temporaries stay in the cache


@dataclass(frozen=True)
class Variable:
    """A column of the data that a term reads. `group` is for one that only names group levels."""

    name: str
    kind: Literal["number", "category", "group"]
    levels: tuple[Label, ...] = ()  # a category's first level is its reference
    mean: float | None = None  # weighted; these three are set for a number
    minimum: float | None = None
    maximum: float | None = None
    empty: tuple[Label, ...] = ()  # a category's declared levels that no row shows

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels)


@dataclass(frozen=True)
class ModelFrame:
    rows: int
    variables: Mapping[str, Variable]
    refuse: Callable[[str, Mask, str, str], None]  # as `RequestTable.refuse`
    numbers: dict[str, Floats] = field(default_factory=dict)
    codes: dict[str, Ints] = field(default_factory=dict)  # each row's index among the variable's levels

    def as_numbers(self, name: str) -> Floats:
        """A variable that the formula takes both as levels and as a number may have only its codes."""
        if name in self.numbers:
            return self.numbers[name]
        return np.array([*map(as_number, self.variables[name].levels)], np.float64)[self.codes[name]]


def weighted_mean(x: Floats, counts: Floats) -> float:
    """Exact for a constant."""
    return float(x[0] + sum((x[rows] - x[0]) @ counts[rows] for rows in _chunks(x)) / counts.sum())


def moments(x: Floats, counts: Floats) -> tuple[float, float]:
    """The mean and SD as if counts were expanded to rows, with divisor n − 1."""
    mean = weighted_mean(x, counts)
    squares = sum(np.square(x[rows] - mean) @ counts[rows] for rows in _chunks(x))
    return mean, float(np.sqrt(squares / max(counts.sum() - 1, 1)))


def _chunks(x: Floats) -> Iterator[slice]:
    return chunks(len(x), values=_CHUNK_VALUES)


def quantiles(x: Floats, counts: Floats, shares: Sequence[Fraction]) -> list[float]:
    """R's default (Hyndman and Fan 1996, type 7), as if counts were expanded to rows.

    The shares are exact, so that a quantile that falls on a value equals it, and ties can be seen.
    Interpolating between two ranks is averaging over one observation's width, which serves fractions too.
    """
    order = np.argsort(x)
    values, ends, found = x[order], np.cumsum(counts[order]), []
    for share in shares:
        rank, part = divmod(share * max(Fraction(ends[-1]) - 1, Fraction(0)), 1)
        first, last = np.searchsorted(ends[:-1], [rank, rank + 2], side="right")
        # The share of that observation which lies beyond each value's last one.
        beyond = np.clip(rank + 1 - ends[first:last] + float(part), 0, 1)
        steps = np.diff(values[first : last + 1])
        whole = np.count_nonzero(beyond == 1)
        found.append(float(values[first + whole] + beyond[whole:] @ steps[whole:]))
    return found
