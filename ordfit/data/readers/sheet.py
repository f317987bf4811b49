"""Turns a sheet of text cells, from a CSV file or a workbook, into a table of typed columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ordfit.data.labels import as_title, plain
from ordfit.data.readers.column_types import DecimalConvention, TextColumn, strip_cells
from ordfit.data.readers.markers import apply_markers
from ordfit.data.readers.options import Decimal, ReadOptions, file_error
from ordfit.data.readers.survey_headers import Header
from ordfit.data.table import Table, check_shape
from ordfit.limits import Limits
from ordfit.wording import counted, quote

_EXCEL_ROWS = 2**20  # a spreadsheet may export all its rows, blank or not
_TOTAL = re.compile(
    r"(grand )?totals?|totale|totaal|sum|summe|gesamt(summe|ergebnis)?|suma|somme|mean|average|mittelwert",
    re.IGNORECASE,
)
_MAX_SUBHEADINGS = 3


@dataclass(frozen=True)
class Sheet:
    header: Header
    cells: pl.DataFrame  # below the header, as `strip_cells` leaves them
    row_number: Callable[[int], int]  # a row of `cells` as the file numbers it; slow, and only for messages

    @property
    def header_row(self) -> int:
        return self.header.row + 1


@dataclass
class RowCounter:
    """Counts rows as they are read, so that far too many are refused early."""

    width: int
    limits: Limits
    rows: int = 0

    @property
    def over_limit(self) -> bool:
        return self.rows > self.limits.rows + _EXCEL_ROWS

    def add(self, rows: int) -> None:
        self.rows += rows
        if self.over_limit:
            self.limits.check("rows", self.rows, "", "The file has at least {} rows")
        check_shape(self.rows - 1, self.width, "", self.limits)


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def to_table(
    sheet: Sheet, options: ReadOptions, limits: Limits, usual_decimal: Decimal, notes: list[str]
) -> Table:
    """Each choice made for the caller is added to `notes`, which the table keeps."""
    frame = sheet.cells
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows = filled.arg_true()
    limits.check("rows", len(rows), "", "The file has {} rows")
    if not len(rows):
        raise file_error(f"The file has column names in row {sheet.header_row}, but no rows of data below.")
    if sheet.header_row > 1:
        notes.append(f"The column names are in row {sheet.header_row}.")
    if sheet.header.note:
        notes.append(sheet.header.note)
    if blank := rows[-1] + 1 - len(rows):
        notes.append(f"Skipped {counted(blank, 'blank row')}.")
    if len(rows) < len(frame):
        frame = frame.filter(filled)

    def row_number(row: int) -> int:
        return sheet.row_number(rows[row])

    names = _names(sheet, frame, notes)
    columns = [
        TextColumn.of(name, frame.to_series(index), column_letters(index), row_number, options)
        for index, name in names.items()
    ]
    if options.first_row is None:
        _check_subheadings(columns)
    if options.last_row is None:
        _check_totals(columns)
    convention = DecimalConvention.of(columns, usual_decimal)
    if options.decimal is None and convention.shown == {"comma"}:
        notes.append("Numbers have a decimal comma.")
    typed = {cells.name: cells.column(convention) for cells in columns}
    if options.missing is not None:
        written = {name: frame.to_series(index) for index, name in names.items()}
        typed, counts = apply_markers(typed, written, options.markers)
        notes += counts
    for index, title in enumerate(sheet.header.titles):
        if index in names:
            typed[names[index]] = replace(typed[names[index]], title=as_title(title, names[index]))
    return Table.of(typed).with_notes(notes)


def _names(sheet: Sheet, frame: pl.DataFrame, notes: list[str]) -> dict[int, str]:
    """The columns to keep, by their index."""
    written = strip_cells(pl.DataFrame({"name": sheet.header.names}, {"name": pl.String})).to_series()
    index_of: dict[str, int] = {}
    for index, (name, cells) in enumerate(zip(written, frame, strict=True)):
        letters = column_letters(index)
        if name is None:
            if cells.null_count() == len(cells):
                continue
            if not index_of and frame.width > index + 1 and cells.n_unique() == len(cells):
                notes.append(f"Left out column {letters}, an index with no name.")
                continue
            name = f"column_{letters}"
            notes.append(f"Column {letters} has no name, and is called {name}.")
        name = plain(name)
        if index_of.setdefault(name, index) != index:
            both = f"{column_letters(index_of[name])}{sheet.header_row} and {letters}{sheet.header_row}"
            raise file_error(f"Cells {both} both name a column {quote(name)}. Rename one, or set header_row.")
    return {index: name for name, index in index_of.items()}


def _check_subheadings(columns: Sequence[TextColumn]) -> None:
    """Units, or a survey's questions, below the names would become levels of the text columns."""
    numeric = [cells for cells in columns if cells.is_numeric_from(_MAX_SUBHEADINGS)]
    count = 0
    while count < _MAX_SUBHEADINGS and any(cells.is_text(count) for cells in numeric):
        if any(cells.is_number(count) for cells in numeric):
            break
        count += 1
    if count:
        cells = next(cells for cells in numeric if cells.is_text(0))
        first, after = cells.row_number(0), cells.row_number(count)
        raise file_error(
            f"Cell {cells.cell_name(0)} holds {quote(cells.text[0])} above a column of numbers, and row "
            f"{first} has no number at all. If it is a second heading, set first_row={after}; if it holds "
            f"the names, set header_row={first}; if it is data, set first_row={first}."
        )


def _check_totals(columns: Sequence[TextColumn]) -> None:
    cells = next((cells for cells in columns if cells.text[-1] is not None), None)
    if cells and _TOTAL.fullmatch(cells.text[-1].rstrip(": ")) and (cells.text == cells.text[-1]).sum() == 1:
        last = cells.row_number(-1)
        raise file_error(
            f"Cell {cells.cell_name(-1)} holds {quote(cells.text[-1])}, so the last row looks "
            f"like totals. To leave it out, set last_row={last - 1}; to keep it, set last_row={last}."
        )
