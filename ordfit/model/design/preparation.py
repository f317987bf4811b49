"""Applies what a request says of its columns: the levels that come with the data, and the missing values."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ordfit.data.column import Column
from ordfit.data.labels import Label, Lookup
from ordfit.data.markers import blank, count_matches, intended, unmarked
from ordfit.data.request_table import UNDECLARED, RequestTable
from ordfit.errors import Faults
from ordfit.model.request import ModelRequest
from ordfit.wording import child, counted, joined, quote

AnyRequest = TypeVar("AnyRequest", bound=ModelRequest)


def prepare(
    request: AnyRequest, data: RequestTable, names: Sequence[str], numeric: Collection[str] = ()
) -> tuple[AnyRequest, RequestTable]:
    """For these columns, of which the formula takes the `numeric` ones as numbers.

    A marker is no level, so it leaves `levels` too. Notes count what each matched.
    """
    faults, columns, notes = Faults(), {}, list[str]()
    for name in dict.fromkeys(names):
        markers = request.missing_values.get(name)
        if name not in data.table or (markers is None and name not in request.data_levels):
            continue
        with faults.gathering():
            column = data.table[name]
            if name in request.data_levels and name not in request.levels:
                column = in_order(data, name, request.data_levels[name])
            if markers is not None:
                counts = count_matches(column, markers)
                notes += _notes(name, markers, counts)
                column = _settled(blank(column, markers), markers)
                _check_slips(name, column, markers, counts, faults)
            columns[name] = column
    faults.stop()
    levels = {
        name: unmarked(own, request.missing_values.get(name, ())) for name, own in request.levels.items()
    }
    table = data.table.replace(columns).with_notes(notes)
    return request.model_copy(update={"levels": levels}), replace(data, table=table)


def in_order(data: RequestTable, name: str, levels: Sequence[Label]) -> Column:
    """A column as an ordered categorical with these levels."""
    data.check_usable(name)
    column, codes = data.table[name], data.codes(name, Lookup(levels))
    data.refuse_unlisted(name, (codes < 0) & ~column.missing(), levels, UNDECLARED)
    return Column(
        codes.astype(np.int64), tuple(levels), ordered=True, literal=column.literal, note=column.note
    )


def _settled(column: Column, markers: Sequence[Label]) -> Column:
    """The markers also say whether a file's NA among two-letter codes is one of them."""
    if column.doubt is not None and column.doubt.as_labels and not (markers and "NA" in column.coded[1]):
        return replace(column, doubt=None)
    return column


def _notes(name: str, markers: Sequence[Label], counts: Sequence[int]) -> Iterator[str]:
    if markers:
        found = [
            f"{quote(marker)} in {counted(n, 'cell')}" for marker, n in zip(markers, counts, strict=True)
        ]
        yield f"In column {quote(name)}, `missing_values` matched {joined(found)}."


def _check_slips(
    name: str, remaining: Column, markers: Sequence[Label], counts: Sequence[int], faults: Faults
) -> None:
    """A marker may match nothing, as a code book's often do, unless it nearly spells one of the labels."""
    for index, (marker, count) in enumerate(zip(markers, counts, strict=True)):
        if not count and (near := intended(marker, remaining.labels or ())):
            detail = f"Column {quote(name)} has no {quote(marker)}. Did you mean {quote(near)}?"
            faults.add(child("/missing_values", name, index), f"{detail} If not, leave it out.")
