"""Named columns of data, from a request or a file."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any, Literal, Self

import msgspec
import numpy as np

from ordfit.arrays import Ints
from ordfit.data.column import Column, Doubt
from ordfit.data.labels import Label
from ordfit.data.packing import Packed
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.wording import child, listing, quote

Orientation = Literal["rows", "columns", "stored"]


class _StoredColumn(msgspec.Struct, frozen=True, array_like=True):
    values: Packed
    labels: bytes  # JSON, whose integers have no bound
    ordered: bool
    categorical: bool = False
    doubt: Doubt | None = None
    order_lost: bool = False
    literal: bool = False
    note: str | None = None
    title: str | None = None
    value_labels: tuple[tuple[Label, Label], ...] = ()
    written_places: bytes = b""

    @classmethod
    def of(cls, column: Column) -> Self:
        labels = msgspec.json.encode(column.labels)
        details = {name: getattr(column, name) for name in cls.__struct_fields__[2:]}
        return cls(Packed.of(column.values), labels, **details)

    def column(self) -> Column:
        labels = msgspec.json.decode(self.labels)
        labels = None if labels is None else tuple(labels)
        details = {name: getattr(self, name) for name in self.__struct_fields__[2:]}
        return Column(self.values.array(), labels, **details)


class StoredTable(msgspec.Struct, frozen=True):
    version: Literal[1, 2]  # 2 has `Packed.places`, which a reader of 1 would overlook
    rows: int
    columns: dict[str, _StoredColumn]
    notes: tuple[str, ...] = ()


class Table:
    """Immutable. A column is converted when it is first read, so those that no model uses cost nothing."""

    def __init__(
        self,
        names: Iterable[str],
        rows: int,
        read: Callable[[str], Column],
        layout: Orientation = "stored",
        origin: Ints | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.names = tuple(names)
        self.notes = notes  # on how the whole was read; they quote no entry
        self._known = frozenset(self.names)
        self._rows = rows
        self._read = cache(read)
        self._layout: Orientation = layout
        self._origin = origin  # each row's index in the caller's data, after `take`

    @classmethod
    def of(cls, columns: Mapping[str, Column], rows: int | None = None) -> Self:
        """`rows` is needed only where there are no columns."""
        rows = len(next(iter(columns.values()), ())) if rows is None else rows
        return cls(columns, rows, columns.__getitem__)

    @classmethod
    def from_json(cls, data: Any, pointer: str, limits: Limits, limit: str = "rows") -> Self:
        """From a list of rows or an object of columns. `limit` names the limit on its rows."""
        if isinstance(data, list):
            limits.check(limit, len(data), pointer, "There are {} rows")
            if set(map(type, data)) - {dict}:
                index = next(index for index, row in enumerate(data) if type(row) is not dict)
                detail = f'Row {index + 1} is not an object. Write each row as {{"column": value, …}}.'
                raise InvalidInput(Fault(child(pointer, index), detail))
            names = dict.fromkeys(chain.from_iterable(data))
            table = cls(
                names, len(data), lambda name: Column.of([*map(dict.get, data, repeat(name))]), "rows"
            )
        elif isinstance(data, dict):
            rows = _common_length(data, pointer)
            limits.check(limit, rows, pointer, "There are {} rows")
            table = cls(data, rows, lambda name: Column.of(data[name]), "columns")
        else:
            raise InvalidInput(Fault(pointer, "Give the data as a list of rows or as an object of columns."))
        check_shape(len(table), len(table.names), pointer, limits)
        return table

    def __len__(self) -> int:
        return self._rows

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def __getitem__(self, name: str) -> Column:
        if name not in self._known:
            raise KeyError(name)
        return self._read(name)

    def take(self, rows: Ints | Sequence[int]) -> Self:
        """The rows at these indices. Errors still name them by their place in the caller's data."""
        index = np.asarray(rows, dtype=np.int64)
        origin = index if self._origin is None else self._origin[index]

        def read(name: str) -> Column:
            return self[name].take(index)

        return type(self)(self.names, len(index), read, self._layout, origin, self.notes)

    def select(self, names: Iterable[str]) -> Self:
        """Only these columns, read now, so that the rest can be freed."""
        columns = {name: self[name] for name in names}
        return type(self)(columns, len(self), columns.__getitem__, self._layout, self._origin, self.notes)

    def without(self, names: Container[str]) -> Self:
        kept = [name for name in self.names if name not in names]
        return type(self)(kept, len(self), self._read, self._layout, self._origin, self.notes)

    def replace(self, columns: Mapping[str, Column]) -> Self:
        """With these columns added, or in the place of their namesakes."""
        names = dict.fromkeys([*self.names, *columns])

        def read(name: str) -> Column:
            return columns[name] if name in columns else self[name]

        return type(self)(names, len(self), read, self._layout, self._origin, self.notes)

    def with_notes(self, notes: Iterable[str]) -> Self:
        """With these after its own."""
        return type(self)(
            self.names, len(self), self._read, self._layout, self._origin, (*self.notes, *notes)
        )

    def all_notes(self, most_columns: int | None = None) -> list[str]:
        """Those on the whole, then those on single columns."""
        of_columns = [note for name in self.names if (note := self[name].note)]
        return [*self.notes, *of_columns[:most_columns]]

    def titles(self) -> dict[str, str]:
        """Of the columns that have one."""
        return {name: title for name in self.names if (title := self[name].title)}

    def locate(self, pointer: str, name: str, rows: Ints) -> tuple[str, str]:
        """The pointer to the first of these entries, and words for them all, such as "rows 3 and 7"."""
        origin = rows if self._origin is None else np.unique(self._origin[rows])
        first = int(origin[0])
        keys: dict[Orientation, tuple[str | int, ...]] = {"rows": (first, name), "columns": (name, first)}
        words = f"{'row' if len(origin) == 1 else 'rows'} {listing((origin + 1).tolist())}"
        if pointer.endswith("/dataset"):
            words += " of the data (a header is not counted)"
        return child(pointer, *keys.get(self._layout, ())), words

    def to_columns(self) -> dict[str, list[Label | None]]:
        return {name: self[name].to_list() for name in self.names}

    def to_stored(self) -> StoredTable:
        return StoredTable(
            2, len(self), {name: _StoredColumn.of(self[name]) for name in self.names}, self.notes
        )

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self.to_stored())

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        return cls.from_stored(msgspec.msgpack.decode(data, type=StoredTable))

    @classmethod
    def from_stored(cls, stored: StoredTable) -> Self:
        return cls(
            stored.columns, stored.rows, lambda name: stored.columns[name].column(), notes=stored.notes
        )


def check_shape(rows: int, columns: int, pointer: str, limits: Limits) -> None:
    """Refuse a table that is too wide or has too many entries."""
    advice = "Leave out the columns that no model needs."
    limits.check("table_columns", columns, pointer, "There are {} columns", advice)
    limits.check("table_cells", rows * columns, pointer, "There are {} cells (rows × columns)", advice)


def _common_length(columns: dict[str, Any], pointer: str) -> int:
    first = next(iter(columns), "")
    for name, entries in columns.items():
        if not isinstance(entries, list):
            detail = f"Column {quote(name)} is not a list. Give a list of rows, or a list for each column."
            raise InvalidInput(Fault(child(pointer, name), detail))
        if len(entries) != len(columns[first]):
            detail = (
                f"Column {quote(name)} has {len(entries):,} values but {quote(first)} has "
                f"{len(columns[first]):,}. Give every column one value for each row."
            )
            raise InvalidInput(Fault(child(pointer, name), detail))
    return len(columns.get(first, ()))
