"""Applies what a request says of its columns: the levels that come with the data, and the missing values."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ordfit.data.column import Column
from ordfit.data.labels import Label, Lookup, Meaning, meaning
from ordfit.data.markers import blank, count_matches, intended, unmarked
from ordfit.data.ranks import in_rank_order
from ordfit.data.request_table import UNDECLARED, RequestTable
from ordfit.errors import Fault, Faults, InvalidInput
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
    levels, missing_values = dict(request.levels), dict(request.missing_values)
    for name in dict.fromkeys(names):
        if name not in data.table:
            continue
        with faults.gathering():
            if name in request.data_levels and name not in request.levels:
                column = in_order(data, name, request.data_levels[name])
            else:
                column = in_rank_order(data.table[name])
            markers = request.missing_values.get(name)
            if markers is not None:
                counts = count_matches(column, markers)
                notes += marker_notes(name, markers, counts)
                # A marked value may be all that kept the others from being in rank order.
                column = in_rank_order(_settled(blank(column, markers), markers))
                _check_slips(name, column, markers, counts, faults)
            column = columns[name] = column.as_codes() if name in numeric else column
            if column.value_labels and markers:
                spellings = [
                    *markers,
                    *map(column.own_spelling, markers),
                    *map(column.other_spelling, markers),
                ]
                missing_values[name] = list(dict.fromkeys(spellings))
            if column.value_labels and name in levels:
                levels[name] = _as_spelt(name, column, levels[name])
    faults.stop()
    levels = {name: unmarked(own, missing_values.get(name, ())) for name, own in levels.items()}
    table = data.table.replace(columns).with_notes(notes)
    update = {"levels": levels, "missing_values": missing_values}
    return request.model_copy(update=update), replace(data, table=table)


def in_order(data: RequestTable, name: str, levels: Sequence[Label]) -> Column:
    """A column as an ordered categorical with these levels."""
    data.check_usable(name)
    column, codes = data.table[name], data.codes(name, Lookup(levels))
    data.refuse_unlisted(name, (codes < 0) & ~column.missing(), levels, UNDECLARED)
    ordered = Column(codes.astype(np.int64), tuple(levels), ordered=True)
    return replace(ordered, literal=column.literal, note=column.note, title=column.title)


def _as_spelt(name: str, column: Column, levels: Sequence[Label]) -> list[Label]:
    """Levels that name codes or their labels, as the column spells them."""
    spelt = list(map(column.own_spelling, levels))
    first: dict[Meaning, Label] = {}
    for index, (level, own) in enumerate(zip(levels, spelt, strict=True)):
        if meaning(own) in first:
            detail = f"{quote(first[meaning(own)])} and {quote(level)} are one level of {quote(name)}."
            raise InvalidInput(Fault(child("/levels", name, index), f"{detail} List it once."))
        first[meaning(own)] = level
    return spelt


def _settled(column: Column, markers: Sequence[Label]) -> Column:
    """The markers also say whether a file's NA among two-letter codes is one of them."""
    if column.doubt is not None and column.doubt.as_labels and not (markers and "NA" in column.coded[1]):
        return replace(column, doubt=None)
    return column


def marker_notes(name: str, markers: Sequence[Label], counts: Sequence[int]) -> Iterator[str]:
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
