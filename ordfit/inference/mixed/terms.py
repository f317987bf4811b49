"""Random terms: a matrix, the form of its effects' covariance, and a target.

A term's effects are r = Λu, where u is standard normal and Λ is a triangular root of the covariance, as in
lme4 (Bates, Mächler, Bolker and Walker 2015). The entries of Λ are not bounded here. The likelihood is the
same when a column changes sign, so a singular covariance is an ordinary stationary point and not an edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.blocks import Target
from ordfit.likelihood.outliers import column_outlyingness, leverage_weights

CovarianceKind = Literal["correlated", "uncorrelated", "shared"]
"""Of one level's effects: any at all, an SD for each, or one SD for them all."""

_TARGETS: tuple[Target, ...] = ("location", "discrimination")  # in the order of the shifts
_USUAL_SDS = {"location": 0.7, "discrimination": 0.25}  # starts from which few steps reach most estimates


@dataclass(frozen=True)
class EffectTerm:
    """Adds z · r[level] to its target. A dense matrix, such as a smooth's, is a term with one level."""

    level: Ints  # (cells,)
    levels: int
    z: Floats  # (cells, coefficients)
    covariance: CovarianceKind
    target: Target = "location"

    @property
    def size(self) -> int:
        return self.z.shape[1]

    @cached_property
    def entries(self) -> tuple[Ints, Ints, Ints]:
        """The row and column of each entry of Λ that is not 0, and the term's parameter that fills it."""
        diagonal = np.arange(self.size)
        if self.covariance == "correlated":
            rows, columns = np.tril_indices(self.size)
            return rows, columns, np.arange(len(rows))
        return diagonal, diagonal, diagonal if self.covariance == "uncorrelated" else 0 * diagonal

    @property
    def parameters(self) -> int:
        return int(self.entries[2][-1]) + 1

    @property
    def start(self) -> Floats:
        rows, columns, parameter = self.entries
        values = np.zeros(self.parameters)
        values[parameter[rows == columns]] = _USUAL_SDS[self.target]
        return values

    def root(self, values: Floats) -> Floats:
        """Λ (..., coefficients, coefficients) from the term's parameters (..., parameters)."""
        rows, columns, parameter = self.entries
        root = np.zeros((*values.shape[:-1], self.size, self.size))
        root[..., rows, columns] = values[..., parameter]
        return root

    def by_parameter(self, by_root: Floats) -> Floats:
        """From a gradient by Λ to that by the term's parameters."""
        rows, columns, parameter = self.entries
        return np.bincount(parameter, by_root[rows, columns]).astype(np.float64)

    @cached_property
    def outlyingness(self) -> Floats:
        """(cells,): as `outliers.outlyingness`. A smooth's columns have tails by design, and have none."""
        columns = () if self.covariance == "shared" else self.z.T
        return np.max([np.zeros(len(self.z)), *map(column_outlyingness, columns)], axis=0)

    def standardised(self, counts: Floats) -> tuple[Self, Floats]:
        """The same term with columns as near orthonormal as its covariance allows, and the matrix that takes
        its effects back to these columns' own.
        """
        counts = counts * leverage_weights(self.outlyingness)
        weighted = self.z * np.sqrt(counts / counts.sum())[:, None]
        sizes = np.linalg.norm(weighted, axis=0)
        if self.covariance == "shared":
            sizes[:] = np.linalg.norm(sizes)
        to_user = np.diag(1 / np.where(sizes > 0, sizes, 1))
        if self.covariance == "correlated":
            triangle = np.linalg.qr(weighted @ to_user, mode="r")
            if len(triangle) == self.size and np.diag(triangle).all():  # else some rows were held out
                to_user = to_user @ linalg.solve_triangular(triangle, np.diag(np.sign(np.diag(triangle))))
        return replace(self, z=self.z @ to_user), to_user


@dataclass(frozen=True)
class Grouping:
    """The terms that divide the cells in the same way, side by side. Its effects lie level by level."""

    level: Ints  # (cells,)
    levels: int
    z: Floats  # (targets, cells, coefficients); a column is 0 but for its own target
    columns: dict[int, slice]  # of each of its terms, by the term's number
    effects: slice  # among those of all the groupings

    @property
    def size(self) -> int:
        return self.z.shape[2]

    def by_level(self, values: Floats) -> Floats:
        """Its part of (all effects, ...), as (levels, coefficients, ...)."""
        return values[self.effects].reshape(self.levels, self.size, *values.shape[1:])

    def places(self, levels: Ints) -> Ints:
        """(levels, coefficients): where their effects lie among all."""
        return self.effects.start + self.size * levels[:, None] + np.arange(self.size)


def target_count(terms: Sequence[EffectTerm]) -> int:
    return 1 + max(_TARGETS.index(term.target) for term in terms)


def sharing_levels(terms: Sequence[EffectTerm]) -> list[list[int]]:
    """The terms' numbers, grouping by grouping. The one with the most effects is first."""
    found: list[list[int]] = []
    for number, term in enumerate(terms):
        for own in found:
            if terms[own[0]].levels == term.levels and np.array_equal(terms[own[0]].level, term.level):
                own.append(number)
                break
        else:
            found.append([number])
    return sorted(found, key=lambda own: -sum(terms[number].levels * terms[number].size for number in own))


def groupings_of(terms: Sequence[EffectTerm]) -> list[Grouping]:
    groupings, used = [], 0
    for own in sharing_levels(terms):
        first, ends = terms[own[0]], np.cumsum([terms[number].size for number in own]).tolist()
        columns = {
            number: slice(end - terms[number].size, end) for number, end in zip(own, ends, strict=True)
        }
        z = np.zeros((target_count(terms), len(first.level), ends[-1]))
        for number, place in columns.items():
            z[_TARGETS.index(terms[number].target), :, place] = terms[number].z
        start, used = used, used + first.levels * ends[-1]
        groupings.append(Grouping(first.level, first.levels, z, columns, slice(start, used)))
    return groupings
