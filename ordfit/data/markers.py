"""Markers: the values that a caller says mean "missing". They match entries by meaning, as levels do."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ordfit.data.column import MISSING, Column
from ordfit.data.labels import Label, Lookup, as_number, letters_and_digits, meaning
from ordfit.data.table import Table

# difflib's ratio for one wrong letter in seven. "Agree" and "Disagree" have 0.77.
_NEAR = 0.85
_MAX_COMPARED = 1000  # labels, since difflib takes about 50 µs for each


def count_matches(column: Column, markers: Sequence[Label]) -> list[int]:
    """How many entries each marker matches."""
    markers = list(map(column.own_spelling, markers))
    if column.labels is None:
        numbers = np.array([*map(as_number, markers)], np.float64)
        return [int(np.count_nonzero(column.values == number)) for number in numbers]
    codes, labels = column.coded
    entries = np.bincount(codes[codes >= 0], minlength=len(labels))
    return [int(entries[found].sum()) for found in _matches(labels, markers)]


def blank(column: Column, markers: Sequence[Label]) -> Column:
    """The column with those entries missing, and without the markers among its labels."""
    if not markers:
        return column
    markers = list(map(column.own_spelling, markers))
    if column.labels is None:
        numbers = np.array([*map(as_number, markers)], np.float64)
        return replace(column, values=np.where(np.isin(column.values, numbers), np.nan, column.values))
    marked = {index for found in _matches(column.labels, markers) for index in found}
    if not marked:
        return column
    remaining = [index for index in range(len(column.labels)) if index not in marked]
    recoded = np.full(len(column.labels), MISSING)
    recoded[remaining] = range(len(remaining))
    values = column.values.copy()
    values[values >= 0] = recoded[values[values >= 0]]
    return replace(column, values=values, labels=tuple(column.labels[index] for index in remaining))


def blank_table(table: Table, markers: Mapping[str, Sequence[Label]]) -> Table:
    """Those of the columns that the table has."""
    return table.replace({name: blank(table[name], own) for name, own in markers.items() if name in table})


def unmarked(labels: Sequence[Label], markers: Sequence[Label]) -> list[Label]:
    marked = {index for found in _matches(labels, markers) for index in found}
    return [label for index, label in enumerate(labels) if index not in marked]


def intended(marker: Label, labels: Iterable[Label]) -> str | None:
    """The label for which a marker that matches nothing may be a typing slip."""
    if (
        not isinstance(marker, str)
        or as_number(marker) is not None
        or not (key := letters_and_digits(marker))
    ):
        return None
    known = {letters_and_digits(label): label for label in labels if isinstance(label, str)}
    # "Site 11" is near "Site 1", but no slip for it.
    if key not in known and key.isalpha() and len(known) <= _MAX_COMPARED:
        short = [other for other in known if len(other) <= 2 * len(key)]
        key = next(iter(difflib.get_close_matches(key[:100], short, 1, _NEAR)), key)
    return known.get(key)


def _matches(labels: Sequence[Label], markers: Sequence[Label]) -> list[list[int]]:
    """For each marker, the positions of the labels that spell it."""
    if not markers:
        return []
    numeric = all(as_number(marker) is not None for marker in markers)
    spellings: dict[object, list[int]] = {}
    for index, label in enumerate(labels):
        if not (numeric and isinstance(label, str) and as_number(label) is None):  # skips free text
            spellings.setdefault(meaning(label), []).append(index)
    groups = list(spellings.values())
    lookup = Lookup([labels[group[0]] for group in groups])
    return [groups[found] if (found := lookup.find(marker)) >= 0 else [] for marker in markers]
