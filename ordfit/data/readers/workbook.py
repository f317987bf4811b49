"""xlsx workbooks, read by calamine."""

import datetime
import io
from collections.abc import Iterator
from itertools import chain, islice

import polars as pl
import python_calamine as calamine

from ordfit.data.readers.column_types import strip_cells
from ordfit.data.readers.header import head_rows
from ordfit.data.readers.options import ReadOptions, file_error
from ordfit.data.readers.sheet import Sheet, to_table
from ordfit.data.readers.survey_headers import read_header
from ordfit.data.readers.workbook_size import NOT_A_WORKBOOK, check_workbook
from ordfit.data.table import Table
from ordfit.limits import Limits
from ordfit.wording import listing, quote, suggestion

_BATCH_ROWS = 500  # at least, since each batch has a cost for each column
_BATCH_CELLS = 100_000
_REPR_USES_EXPONENT = 1e16
_CLEARLY_LONGER = 3  # times the rows of any other sheet


def read(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    check_workbook(content, limits)
    try:
        sheet, notes = _choose_sheet(calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)), options)
    except calamine.CalamineError:
        raise file_error(NOT_A_WORKBOOK) from None
    return to_table(_to_sheet(sheet, options), options, limits, "point", notes)


def _choose_sheet(
    book: calamine.CalamineWorkbook, options: ReadOptions
) -> tuple[calamine.CalamineSheet, list[str]]:
    """The sheet that was asked for, or else the one that is clearly the longest, with a note."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if options.sheet is not None:
        names = [sheet.name for sheet in sheets]
        if options.sheet not in names:
            detail = f"There is no sheet {quote(options.sheet)}.{suggestion(options.sheet, names)}"
            raise file_error(f"{detail} The sheets are {listing(names)}.", "sheet")
        return book.get_sheet_by_name(options.sheet, load_merged_cells=False), []
    longest, heights = None, {}
    for name in (sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height:
            heights[name] = sheet.height
            longest = sheet if longest is None or sheet.height > longest.height else longest
    if longest is None:
        raise file_error("The workbook has no data in any visible sheet.")
    if sum(_CLEARLY_LONGER * height > longest.height for height in heights.values()) > 1:
        detail = f"The sheets {listing(list(heights))} all hold data. Name one, as in sheet={longest.name}."
        raise file_error(detail, "sheet")
    reason = ", the longest" if len(heights) > 1 else ""
    return longest, [f"Read the sheet {quote(longest.name)}{reason}."]


def _to_sheet(sheet: calamine.CalamineSheet, options: ReadOptions) -> Sheet:
    rows = _rows(sheet, "," if options.decimal == "comma" else ".")
    head = list(islice(rows, head_rows(options)))
    header = read_header(head, options)
    body = islice(chain(head, rows), header.skipped, options.last_row)
    schema = {str(column): pl.String for column in range(len(header.names))}
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(body, max(_BATCH_ROWS, _BATCH_CELLS // len(schema)))):
        batches.append(strip_cells(pl.DataFrame(batch, schema, orient="row")))
    return Sheet(header, pl.concat(batches), lambda index: header.skipped + index + 1)


def _rows(sheet: calamine.CalamineSheet, mark: str) -> Iterator[list[str]]:
    """From A1, with each cell as a CSV file would hold it, so that one set of rules reads both."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            if cell.is_integer() and abs(cell) < _REPR_USES_EXPONENT:
                return str(int(cell))
            written = repr(cell)
            if written[-4:-3] == "." and "e" not in written:
                written += "0"  # or 1.234 could be read as grouped thousands
            return written.replace(".", mark)
        if isinstance(cell, calamine.CellError):
            return cell.value
        return cell.isoformat() if isinstance(cell, datetime.date) else str(cell).replace("\0", "")

    if sheet.end is None:
        return
    width = sheet.end[1] + 1
    for row in sheet.iter_rows(preserve_errors=True):
        filled = row if row.count("") < len(row) else ()  # above a stray value, nearly every row is blank
        yield [*[""] * (width - len(filled)), *map(text, filled)]
