"""Finds the row of column names among the first rows of a sheet."""

from collections import Counter
from collections.abc import Sequence

from ordfit.data.labels import as_number
from ordfit.data.readers.options import ReadOptions, file_error
from ordfit.wording import listing

HEAD_ROWS = 200
_MAX_HEADER_ROW = 10_000
_MAX_TITLE_ROWS = 10  # that are as wide as the table
_MIN_FILLED_SHARE = 0.2  # of the later rows, for a column to count as in use
TextRows = Sequence[Sequence[str]]


def head_rows(options: ReadOptions) -> int:
    """How many rows `find_header` should see."""
    return HEAD_ROWS + min(options.header_row or 0, _MAX_HEADER_ROW)


def find_header(head: TextRows, options: ReadOptions) -> int:
    """The index of the first row that names every column in use, past any title or export details."""
    filled = list(map(filled_columns, head))
    rows = [index for index, columns in enumerate(filled) if columns]
    if not rows:
        raise file_error(f"The file is empty, or has nothing in its first {HEAD_ROWS} rows.")
    if options.header_row is not None:
        if options.header_row - 1 not in rows:
            raise file_error(f"Row {options.header_row} is empty, so it holds no names.", "header_row")
        return options.header_row - 1

    used = columns_in_use(head)
    named = set(used[1:] or used)  # an index column has no name
    complete = [
        index for index in rows if named <= filled[index] or has_row_names(head[index], head[index + 1 :])
    ]
    header = complete[0] if complete else rows[0]

    def cells_like_data(index: int) -> list[bool]:
        return [like_data(head, index, column) for column in filled[index]]

    if any(cells_like_data(header)):
        above = max((index for index in rows if index < header), default=None)
        if above is not None and 2 * len(filled[above]) > len(used) and not any(cells_like_data(above)):
            return above  # a header that leaves a column unnamed
    for index in complete[
        1:_MAX_TITLE_ROWS
    ]:  # export details may be as wide as a narrow table, but a gap follows them
        if any(cells_like_data(index)):
            break
        if not filled[index - 1]:
            return index
    if all(cells_like_data(header)):
        cells = listing([cell for cell in head[header] if cell.strip()], most=4)
        raise file_error(
            f"Row {header + 1} holds {cells}, which look like data and not like column names. Add a row of "
            f"names; or, if these are the names, set header_row={header + 1}."
        )
    return header


def filled_columns(row: Sequence[str]) -> set[int]:
    return {column for column, cell in enumerate(row) if cell.strip()}


def columns_in_use(head: TextRows) -> list[int]:
    """Judged by the later half of the rows, which is past any header."""
    rows = [row for row in head if any(map(str.strip, row))]
    later = rows[len(rows) // 2 :]
    uses = Counter(column for row in later for column in filled_columns(row))
    return sorted(column for column, count in uses.items() if count / len(later) >= _MIN_FILLED_SHARE)


def rows_above_data(header: int, options: ReadOptions) -> int:
    """`header` is the index of the row of names."""
    if options.first_row is None:
        return header + 1
    if options.first_row <= header + 1:
        detail = f"The column names are in row {header + 1}, so the data cannot start in row"
        raise file_error(f"{detail} {options.first_row}. Raise first_row, or set header_row.", "first_row")
    return options.first_row - 1


def has_row_names(names: Sequence[str], body: TextRows) -> bool:
    """Whether each row starts with its number, for which R's `write.table` has no field in the header."""
    rows = [row for row in body if row]
    numbered = all(len(row) == len(names) + 1 and row[0].isdigit() for row in rows)
    return numbered and len({row[0] for row in rows}) == len(rows) > 0


def like_data(head: TextRows, index: int, column: int) -> bool:
    """Whether a cell is a number, or recurs further down its column."""
    cell = head[index][column]
    if as_number(cell.replace(",", ".")) is not None:
        return True
    return any(len(row) > column and row[column] == cell for row in head[index + 1 :])
