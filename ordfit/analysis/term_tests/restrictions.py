"""What each test restricts. By the principle of marginality, a term is tested in the model that lacks the
interactions which contain it (Fox 2016, Applied Regression Analysis, §7.3.2).
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Self

import numpy as np
from scipy.linalg import null_space

from ordfit.arrays import Floats
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.empty_levels import has_empty_level
from ordfit.model.parameters import Slope, model_parameters
from ordfit.model.spec import Model
from ordfit.model.terms.base import Component
from ordfit.model.terms.splines import Spline
from ordfit.model.terms.transform import Transform

_NAMES = {"location": "{}", "thresholds": "cs({})", "discrimination": "disc({})"}
_GRID = 1000  # points at which a polynomial is matched to a straight line


@dataclass(frozen=True, eq=False)
class Restriction:
    """One term's coefficients are all zero or, if there are `lines`, are a combination of those."""

    slopes: dict[int, Slope]  # by their indices among the parameters
    lines: Floats  # (slopes, straight lines): the coefficients that make each; no two share a slope

    @classmethod
    def to_zero(cls, slopes: dict[int, Slope]) -> Self:
        return cls(slopes, np.zeros((len(slopes), 0)))

    @property
    def is_penalised(self) -> bool:
        return any(slope.column.is_penalised for slope in self.slopes.values())

    @property
    def df(self) -> int:
        return len(self.slopes) - self.lines.shape[1]

    def apply(self, values: Floats) -> Floats:
        """From rows for the slopes to the `df` combinations of them that are restricted to zero."""
        return null_space(self.lines.T).T @ values if self.lines.size else values


@dataclass(frozen=True)
class Null:
    """A null hypothesis, in the model that the `given` restrictions leave."""

    own: Restriction
    given: tuple[Restriction, ...]


@dataclass(frozen=True)
class TermNulls:
    term: str
    whole: Null
    nonlinear: Null | None


@dataclass(frozen=True)
class _Term:
    name: str
    is_of_disc: bool
    components: frozenset[str]  # each by `_origin`
    curves: frozenset[str]  # those that are bases
    zero: Restriction

    def contains(self, other: "_Term") -> bool:
        """cs() moves the same distances as the other slopes do, so their terms can contain each other."""
        return self.is_of_disc == other.is_of_disc and self.components > other.components


def term_nulls(model: Model) -> list[TermNulls]:
    """In the order of the parameters. Slopes at an empty level or beside an empty category are left out."""
    terms, lines, found = list(_terms(model)), _Lines(model), []
    straightened = cache(lambda index, curves: lines.restriction(terms[index].zero.slopes, curves))
    interactions = [index for index, term in enumerate(terms) if len(term.components) > 1]
    for index, term in enumerate(terms):
        relatives = [other for other in interactions if terms[other].contains(term)]
        whole, nonlinear = Null(term.zero, tuple(terms[other].zero for other in relatives)), None
        if penalised := {i: one for i, one in term.zero.slopes.items() if one.column.is_penalised}:
            nonlinear = Null(Restriction.to_zero(penalised), ())
        elif term.curves and (own := straightened(index, term.curves)).df:
            nonlinear = Null(own, tuple(straightened(other, term.curves) for other in relatives))
        found.append(TermNulls(term.name, whole, nonlinear))
    return found


def _terms(model: Model) -> Iterator[_Term]:
    grouped: dict[tuple[str, str], dict[int, Slope]] = defaultdict(dict)
    has_empty, unfitted = any(variable.empty for variable in model.variables), unfitted_parameters(model)
    for index, one in enumerate(model_parameters(model)):
        is_unseen = one.name in unfitted or (has_empty and has_empty_level(model, one.columns))
        if isinstance(one, Slope) and not is_unseen:
            grouped[one.kind, one.column.term][index] = one
    targets: dict[str, str] = {block.kind: block.target for block in SLOPE_BLOCKS}
    for (kind, name), slopes in grouped.items():
        components = next(iter(slopes.values())).column.components
        yield _Term(
            _NAMES[targets[kind]].format(name),
            targets[kind] == "discrimination",
            frozenset(map(_origin, components)),
            frozenset(_origin(one) for one in components if isinstance(one, Transform) and one.is_basis),
            Restriction.to_zero(slopes),
        )


def _origin(component: Component) -> str:
    """Names what the formula wrote, and so is the same for all the columns that were learned from it."""
    if component.takes == "levels":
        return f"factor({component.variable})"
    return re.sub(r"\d+$", "", component.name) if component.is_basis else component.name


class _Lines:
    """Writes a straight line in the columns of a basis, which all span one."""

    def __init__(self, model: Model) -> None:
        self._variables = {variable.name: variable for variable in model.variables}

    def restriction(self, slopes: dict[int, Slope], curves: frozenset[str]) -> Restriction:
        """That the term is linear in these bases: there is a line for each column of the rest of it."""
        components = [one for slope in slopes.values() for one in slope.column.components]
        weights: dict[Component, float] = {}
        for curve in curves:
            basis = [one for one in dict.fromkeys(components) if _origin(one) == curve]
            weights.update(zip(basis, self._weights(basis), strict=True))
        places: dict[object, int] = {}
        lines = np.zeros((len(slopes), len(slopes)))
        for row, slope in zip(lines, slopes.values(), strict=True):
            rest = slope.threshold, *(one for one in slope.column.components if one not in weights)
            row[places.setdefault(rest, len(places))] = prod(
                weights.get(c, 1) for c in slope.column.components
            )
        return Restriction(slopes, lines[:, : len(places)])

    def _weights(self, components: Sequence[Component]) -> list[float]:
        basis = [one for one in components if isinstance(one, Transform)]
        if isinstance(first := basis[0], Spline):  # its knots determine it, and an even grid may miss them
            x = np.array([*first.outer, *first.inner])
        else:
            ends = first.argument.ends(self._variables)
            x = np.linspace(ends.min(), ends.max(), _GRID)
        columns = np.column_stack([one.apply(x) for one in basis])
        columns -= columns.mean(axis=0)
        sizes = np.linalg.norm(columns, axis=0)
        weights = np.linalg.lstsq(columns / sizes, x - x.mean())[0] / sizes
        return (weights / np.abs(weights).max()).tolist()
