"""Data sets as callers see them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self
from uuid import UUID

import msgspec
import numpy as np
from pydantic import Field

from ordfit.data.column import Column, ColumnType
from ordfit.data.labels import Label
from ordfit.data.non_answers import check_answers, find_suspects
from ordfit.data.readers.options import FileFormat
from ordfit.data.request_table import MIXED, RequestTable
from ordfit.data.scales import suggest_order
from ordfit.data.table import Table
from ordfit.errors import InvalidInput
from ordfit.results.schema import Record
from ordfit.store.records import DatasetRow

_MAX_LABELS, _MAX_NUMBERS = 500, 30  # the distinct values that are listed for one column
_MAX_CHARACTERS = 2_000_000  # of all columns' levels, so that free text is not sent back whole
_MAX_COLUMN_NOTES = 10  # a job shows the notes of all its own columns


class ValueLabel(Record):
    code: Label
    label: Label


class DatasetColumn(Record):
    name: str
    title: str | None = None
    """Its variable label, or its question's text."""
    type: ColumnType
    levels: list[Label] | None
    """Its distinct values, unless they are many or long. Sorted, unless `ordered`."""
    ordered: bool
    """Whether the file or the labels' ranks give the levels' order, so that a job need not."""
    suggested_order: list[Label] | None = None
    """Its answers, lowest first, if they have no order but look like a standard scale."""
    value_labels: list[ValueLabel] = Field(default_factory=list)
    """A job may name a value by either its code or its label."""
    missing: int
    non_answers: list[Label] = Field(default_factory=list)
    """The values that look like codes or labels for a missing answer."""
    note: str | None = None
    """How it was read."""
    problem: str | None
    """What a job that used this column as it stands would be told."""

    @classmethod
    def of(cls, table: Table, name: str) -> Self:
        column = table[name]
        few = column.has_at_most(_MAX_NUMBERS) if column.labels is None else len(column.labels) <= _MAX_LABELS
        source, problem = RequestTable(table, "/dataset"), None
        try:
            source.check_usable(name)
            if few or column.labels is None:
                check_answers(source, name, np.ones(len(table)))
            source.check_unmixed(name, MIXED)
            if few:
                source.observed(name)
        except InvalidInput as error:
            problem = str(error)
        room = _MAX_CHARACTERS // len(table.names)
        levels = list(column.levels()) if few and _characters(column.coded[1]) <= room else None
        pairs = column.value_labels if _characters(label for _, label in column.value_labels) <= room else ()
        return cls(
            name=name,
            title=column.title,
            type=column.type,
            levels=levels,
            ordered=column.ordered,
            suggested_order=suggest_order(levels)
            if levels and column.labels and not column.ordered
            else None,
            value_labels=[ValueLabel(code=code, label=label) for code, label in pairs],
            missing=int(column.missing().sum()),
            non_answers=_non_answers(column) if few or (problem and column.labels is None) else [],
            note=column.note,
            problem=problem,
        )


def _characters(labels: Iterable[Label]) -> int:
    return sum(len(str(label)) for label in labels)


def _non_answers(column: Column) -> list[Label]:
    """A column with few values may become the response, whose test is the stricter."""
    weights, roles = np.ones(len(column)), [False, True] if column.has_at_most(_MAX_NUMBERS) else [False]
    found = (value for role in roles for value in find_suspects(column, weights, response=role).values)
    return list(dict.fromkeys(found))


class Dataset(Record):
    id: UUID
    name: str | None
    created_at: datetime
    format: FileFormat
    rows: int
    columns: list[DatasetColumn]
    notes: list[str]
    """How the file was read."""


class DatasetPage(Record):
    items: list[Dataset]
    next: UUID | None


def describe(table: Table, format: FileFormat) -> bytes:
    """The fields of a `Dataset` that come from its table, as JSON to be stored."""
    columns = [DatasetColumn.of(table, name).model_dump() for name in table.names]
    notes = table.all_notes(_MAX_COLUMN_NOTES)
    return msgspec.json.encode({"format": format, "rows": len(table), "columns": columns, "notes": notes})


def dataset_json(dataset: DatasetRow) -> bytes:
    """A `Dataset`. Its description may list thousands of columns, so it is sent as it was stored."""
    head = msgspec.json.encode({"id": dataset.id, "name": dataset.name, "created_at": dataset.created_at})
    return b"%b,%b" % (head[:-1], _completed(dataset.description)[1:])


def _completed(description: bytes) -> bytes:
    """With the defaults of the fields that 0.1.0 did not store."""
    if b'"value_labels":' in description:
        return description
    old = msgspec.json.decode(description)
    return msgspec.json.encode(
        old | {"columns": [DatasetColumn(**one).model_dump() for one in old["columns"]]}
    )
