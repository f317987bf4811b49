"""The data and the parameter values of a likelihood. Categories and group levels count from zero."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints

UNSEEN = -1
"""The level of a new row whose group the fit did not see."""

GroupTarget = Literal["location", "discrimination"]  # what random effects add to: η, or log d


@dataclass(frozen=True)
class GroupRows:
    """One group term at each row. `(1 + x || g)` is one term, with `correlated` false."""

    level: Ints  # (rows,)
    z: Floats  # (rows, coefficients); an intercept is a column of ones
    levels: int
    correlated: bool
    target: GroupTarget = "location"

    def __getitem__(self, rows: slice | Ints) -> Self:
        return type(self)(self.level[rows], self.z[rows], self.levels, self.correlated, self.target)


@dataclass(frozen=True)
class Predictors:
    """Design matrices. A part that the model lacks has no columns."""

    x: Floats  # (rows, slopes)
    cs: Floats  # (rows, category-specific columns)
    disc: Floats  # (rows, discrimination columns)
    offset: Floats  # (rows,)
    groups: tuple[GroupRows, ...] = ()
    threshold_set: Ints | None = None  # (rows,): each one's level of `thresholds_by`, if the model has that

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def matrices(self) -> tuple[Floats, ...]:
        return self.x, self.cs, self.disc, *(term.z for term in self.groups)

    @property
    def has_discrimination(self) -> bool:
        """Whether d can be other than 1."""
        return self.disc.shape[1] > 0 or any(term.target == "discrimination" for term in self.groups)

    @property
    def set_of_row(self) -> Ints:
        """`threshold_set`, or zeros without it."""
        return np.zeros(len(self), np.int64) if self.threshold_set is None else self.threshold_set

    def __getitem__(self, rows: slice | Ints) -> Self:
        groups = tuple(term[rows] for term in self.groups)
        sets = None if self.threshold_set is None else self.threshold_set[rows]
        return type(self)(self.x[rows], self.cs[rows], self.disc[rows], self.offset[rows], groups, sets)


@dataclass(frozen=True)
class Cells:
    """The occupied cells of the table of predictors by response, with their counts.

    They are sorted by threshold set, and then by category.
    """

    predictors: Predictors
    y: Ints  # (cells,)
    counts: Floats  # (cells,)
    response: Floats | None = None  # (cells,), rising: a continuous one's values, whose intervals are `y`

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, cells: slice | Ints) -> Self:
        response = None if self.response is None else self.response[cells]
        return type(self)(self.predictors[cells], self.y[cells], self.counts[cells], response)


@dataclass(frozen=True)
class GroupParameters:
    """One group term's parameters at each draw."""

    sd: Floats  # (draws, coefficients)
    cor: Floats  # (draws, coefficients, coefficients); the identity for an uncorrelated term
    effects: NDArray[np.floating]  # (levels, coefficients, draws), so that one level's draws lie together
    # (draws, coefficients, coefficients): L, where LL′ is the covariance. Far from the origin of a slope's
    # column it keeps the digits that `sd` and `cor` lose.
    loadings: Floats | None = None

    def at_draws(self, draws: slice | Ints) -> Self:
        loadings = None if self.loadings is None else self.loadings[draws]
        return type(self)(self.sd[draws], self.cor[draws], self.effects[..., draws], loadings)

    def variances(self, z: Floats) -> Floats:
        """(rows, draws): of what a new level's effects add at each row of `z`."""
        variance = np.zeros((len(z), len(self.sd)))
        if self.loadings is not None:
            return sum((np.square(z @ column) for column in self.loadings.T), variance)
        for column in np.flatnonzero(z.any(axis=0)):
            covariance = self.cor[:, column] * self.sd * self.sd[:, column, None]
            variance += z[:, column, None] * np.dot(z, covariance.T)
        return variance


@dataclass(frozen=True)
class Parameters:
    """Parameter values at each draw, chain after chain. A point estimate is one draw."""

    thresholds: Floats  # (draws, categories − 1); with threshold sets, each set's side by side
    b: Floats  # (draws, slopes)
    b_cs: Floats  # (draws, category-specific columns, categories − 1)
    b_disc: Floats  # (draws, discrimination columns)
    groups: tuple[GroupParameters, ...] = ()
    smooth_sds: tuple[Floats, ...] = ()  # each (draws,): of the penalised coefficients of one s()

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, draws: slice | Ints) -> Self:
        blocks = {name: block[draws] for name, block in vars(self).items() if not isinstance(block, tuple)}
        groups = tuple(group.at_draws(draws) for group in self.groups)
        return replace(self, **blocks, groups=groups, smooth_sds=tuple(sd[draws] for sd in self.smooth_sds))
