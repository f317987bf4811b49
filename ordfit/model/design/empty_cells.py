"""Combinations of an interaction's levels that no row shows, and the columns that they make redundant.

As in R's `lm`, the later of some dependent columns is left out, and a new row can be predicted if it obeys
the same dependency (Searle 1971, Linear Models, on estimable functions). Only the factors' levels are
searched, so a dependency that comes of a number's values, or lies among main effects, remains to be refused.
A number that holds two codes, such as 0 and 1, counts as a factor.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, product

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.labels import Label, meaning
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.collinearity import dependencies
from ordfit.likelihood.values import Predictors
from ordfit.model.design.encoding import design_matrix
from ordfit.model.drop_columns import drop_columns
from ordfit.model.empty_levels import has_empty_level
from ordfit.model.frame import ModelFrame
from ordfit.model.spec import DesignColumn, LeftOut, Model
from ordfit.model.terms.base import Component
from ordfit.model.terms.monotonic import Monotonic
from ordfit.model.terms.numeric import Numeric

ROUNDING = 1e-9  # relative; a dependency among factors' columns has coefficients that are simple fractions
_CONSTANT = DesignColumn("", "", ())
_LARGEST_CODE, _CLOSEST_CODES = 100, 0.5  # beyond these, products of codes could seem dependent by rounding


def leave_out_empty_cells(model: Model, rows: Predictors, frame: ModelFrame) -> tuple[Model, Predictors]:
    """The model and its design matrices, without the columns that empty cells make redundant."""
    frame = _with_codes(model, frame)
    model = replace(model, unseen_steps=tuple(_unseen_steps(model, frame)))

    def search(
        kind: str, own: Sequence[DesignColumn], given: Sequence[DesignColumn], term: int | None = None
    ) -> list[LeftOut]:
        found = _redundant(model, frame, own, given)
        return [LeftOut(column, kind, term, *rest) for column, rest in found.items()]

    # A constant in cs() frees every threshold, and one in `disc` rescales all but an offset.
    left_out = search("b_cs", model.b_cs, [_CONSTANT] if model.structure.thresholds == "flexible" else [])
    gone = {one.column for one in left_out}
    left_out += search("b", model.b, [_CONSTANT, *(column for column in model.b_cs if column not in gone)])
    left_out += search("b_disc", model.b_disc, [] if model.offsets else [_CONSTANT])
    for term, group in enumerate(model.groups):
        left_out += search("sd", group.columns, [], term)
    if not left_out:
        return model, rows
    places = {(one.column, one.kind, one.term) for one in left_out}
    model, rows = drop_columns(model, rows, lambda column, kind, term: (column, kind, term) in places)
    return replace(model, left_out=tuple(left_out)), rows


def departures(model: Model, frame: ModelFrame) -> Floats:
    """(rows, left out): how far each row is from each dependency. At a fitted row all are exactly 0."""
    whole, places, entries = model.with_left_out, dict[tuple[Component, ...], int](), []
    for j, one in enumerate(model.left_out):
        beside = {column.name: column for column in (_CONSTANT, *whole.beside(one))}
        for name, share in (*one.shares.items(), (one.column.name, -1.0)):
            entries.append((places.setdefault(beside[name].components, len(places)), j, share))
    shares = np.zeros((len(places), len(model.left_out)))
    for place, j, share in entries:
        shares[place, j] += share
    matrix = design_matrix(frame, list(places))
    found = matrix @ shares
    return np.where(np.abs(found) > ROUNDING * (np.abs(matrix) @ np.abs(shares)), found, 0)


def _with_codes(model: Model, frame: ModelFrame) -> ModelFrame:
    """With levels and codes for each number in an interaction that holds just two codes."""
    variables, codes = dict(frame.variables), dict(frame.codes)
    products = (column.components for column in model.all_columns if len(column.components) > 1)
    for name in {one.variable for own in products for one in own if isinstance(one, Numeric)}:
        numbers = frame.as_numbers(name)
        low, high = float(numbers.min()), float(numbers.max())
        are_codes = max(-low, high) <= _LARGEST_CODE and high - low >= _CLOSEST_CODES
        if name not in codes and are_codes and np.isin(numbers, (low, high)).all():
            variables[name] = replace(variables[name], levels=(meaning(low), meaning(high)))
            codes[name] = (numbers == high).astype(np.int64)
    return replace(frame, variables=variables, codes=codes)


def _unseen_steps(model: Model, frame: ModelFrame) -> Iterator[dict[str, Label]]:
    """The cells of f * mo(x) below the lowest x, or above the highest, that a level of f has rows at.

    The steps share one coefficient, so none can be left out. Between two rows the order bounds the effect.
    """
    crossed = (
        (*_factors(column, frame), one.variable)
        for column in (*model.b, *model.b_disc)
        for one in column.components
        if isinstance(one, Monotonic) and _factors(column, frame)
    )
    for names in dict.fromkeys(crossed):
        shown = defaultdict(list)
        for codes in _occupied(frame, names)[0]:
            shown[codes[:-1]].append(codes[-1])
        for others, steps in shown.items():
            for step in np.unique(frame.codes[names[-1]]).tolist():
                if not min(steps) <= step <= max(steps):
                    yield _cell(frame, names, (*others, step))


def _redundant(
    model: Model, frame: ModelFrame, own: Sequence[DesignColumn], given: Sequence[DesignColumn]
) -> dict[DesignColumn, tuple[dict[str, float], dict[str, Label]]]:
    """Those of `own` to leave out, each with its `shares` and `cell`. The `given` columns come first."""
    factors = {column: _factors(column, frame) for column in (*given, *own)}
    if not any(len(factors[column]) > 1 for column in own):
        return {}
    # A declared level without rows keeps its columns, for the prior to fill.
    columns = [column for column in (*given, *own) if not has_empty_level(model, [column])]
    if len({frozenset(column.components) for column in columns}) < len(columns):
        return {}  # a term stands twice, which is refused
    by_numbers = defaultdict(list)  # `a:b:x` can repeat `a:x`, but not `a`
    for column in columns:
        by_numbers[frozenset(one for one in column.components if not _is_factor(one, frame))].append(column)
    found, candidates = {}, set(own)
    for alike in by_numbers.values():
        for names in _widest_interactions(factors[column] for column in alike):
            shown, occupied = _occupied(frame, names)
            if not (cell := _first_empty_cell(occupied, names, shown)):
                continue
            inside = [c for c in alike if c not in found and set(factors[c]) <= set(names)]
            matrix = design_matrix(
                occupied, [[one for one in c.components if _is_factor(one, frame)] for c in inside]
            )
            dependent = [last for *_, last in dependencies(matrix, np.zeros(len(inside)))]
            basis = np.setdiff1d(np.arange(len(inside)), dependent)
            solved = np.linalg.lstsq(matrix[:, basis], matrix[:, dependent])[0]
            for j, shares in zip(dependent, solved.T, strict=True):
                if inside[j] in candidates and len(factors[inside[j]]) > 1:
                    used = np.flatnonzero(np.abs(shares) > ROUNDING)
                    found[inside[j]] = {inside[basis[i]].name: float(shares[i]) for i in used}, cell
    # A factor that would lose every column follows from the others, as b does in `a + a:b` where b is a.
    remaining = {name for column in columns if column not in found for name in factors[column]}
    return {column: rest for column, rest in found.items() if remaining.issuperset(factors[column])}


def _is_factor(component: Component, frame: ModelFrame) -> bool:
    if isinstance(component, Numeric):
        variable = frame.variables[component.variable]
        return variable.kind == "number" and len(variable.levels) == 2
    return component.takes == "levels"


def _factors(column: DesignColumn, frame: ModelFrame) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.variable for one in column.components if _is_factor(one, frame)))


def _widest_interactions(factors: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Of these columns' factors, those of each interaction that is part of no other."""
    sets = {frozenset(names): names for names in factors if len(names) > 1}
    return (names for own, names in sets.items() if not any(own < other for other in sets))


def _occupied(frame: ModelFrame, names: Sequence[str]) -> tuple[list[tuple[int, ...]], ModelFrame]:
    """The combinations of these factors' codes that occur, and a row for each."""
    first = representatives(*rank_rows([frame.codes[name] for name in names], frame.rows))
    codes = {name: frame.codes[name][first] for name in names}
    shown = list(zip(*(codes[name].tolist() for name in names), strict=True))
    return shown, replace(frame, rows=len(first), numbers={}, codes=codes)


def _first_empty_cell(
    occupied: ModelFrame, names: Sequence[str], shown: Iterable[tuple[int, ...]]
) -> dict[str, Label]:
    combinations = product(*(np.unique(occupied.codes[name]).tolist() for name in names))
    return _cell(occupied, names, next(filterfalse(set(shown).__contains__, combinations), ()))


def _cell(frame: ModelFrame, names: Sequence[str], codes: Sequence[int]) -> dict[str, Label]:
    return {name: frame.variables[name].levels[code] for name, code in zip(names, codes, strict=False)}
