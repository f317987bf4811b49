"""The headers of survey tools' exports, which take two or three rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ordfit.data.labels import fold, letters_and_digits
from ordfit.data.readers.header import (
    TextRows,
    columns_in_use,
    filled_columns,
    find_header,
    like_data,
    rows_above_data,
)
from ordfit.data.readers.options import ReadOptions

_MAX_TITLE_ROWS = 12  # with export details
_IMPORT_ID = re.compile(r"""\s*"?\{\s*["']+ImportId["']+\s*:""")
# Qualtrics's own columns, by name and text. They mark its workbooks and older files, which lack ImportId.
_QUALTRICS_COLUMNS = {
    ("startdate", "startdate"),
    ("enddate", "enddate"),
    ("recordeddate", "recordeddate"),
    ("responseid", "responseid"),
    ("v1", "responseid"),
}
# What SurveyMonkey writes below a question that has only one column.
_CLOSED, _OPEN = "response", "open-ended response"
_RESPONDENT = re.compile(r"(respondent[ _]?)?id")


@dataclass(frozen=True)
class Header:
    row: int  # the index of its first row
    skipped: int  # the rows above the data
    names: Sequence[str]
    titles: Sequence[str] = ()
    note: str | None = None  # on its further rows


def read_header(head: TextRows, options: ReadOptions) -> Header:
    """A caller who gives `header_row` gets the names in that row alone."""
    stated, used = options.header_row, columns_in_use(head)
    rows = [index for index, row in enumerate(head) if any(map(str.strip, row))]
    starts = (
        range(min(_MAX_TITLE_ROWS, len(rows))) if stated is None else [rows.index(find_header(head, options))]
    )
    for start in starts:
        first, *below = rows[start : start + 3]
        if not below:
            break
        # A caller who starts the data in the second row says that it is no heading.
        if options.first_row is None or options.first_row > below[0] + 1:
            if depth := _qualtrics_rows([head[index] for index in (first, *below)]):
                skipped = options.first_row - 1 if options.first_row else below[depth - 2] + 1
                note = f"Read as a Qualtrics export: the questions in row {below[0] + 1} are the titles."
                return Header(first, skipped, head[first], head[below[0]], note)
            if stated is None and _are_one_header(head, first, below[0], used):
                note = f"The column names come from rows {first + 1} and {below[0] + 1} together."
                names = _joined(head[first], head[below[0]])
                return Header(first, rows_above_data(below[0], options), names, (), note)
        if _is_data(head, first, used):
            break
    row = find_header(head, options)
    return Header(row, rows_above_data(row, options), head[row])


def _qualtrics_rows(rows: TextRows) -> int:
    """How many of these two or three rows are a header of names, questions and import ids; or 0."""
    if len(rows) == 3 and any(map(_IMPORT_ID.match, rows[2])):
        return 3
    pairs = zip(map(letters_and_digits, rows[0]), map(letters_and_digits, rows[1]), strict=False)
    return 0 if _QUALTRICS_COLUMNS.isdisjoint(pairs) else 2


def _are_one_header(head: TextRows, first: int, second: int, used: Sequence[int]) -> bool:
    """Whether a row of questions, each of which may span columns, lies on a row that names their parts."""
    upper, lower = filled_columns(head[first]), filled_columns(head[second])
    if len(upper) < 2 or not set(used[1:]) <= upper | lower:
        return False
    if any(like_data(head, first, column) for column in upper):
        return False
    parts = {column: fold(head[second][column]) for column in lower}
    only_above = (upper - lower) & set(used)
    repeats, has_open = len(set(parts.values())) < len(parts), _OPEN in parts.values()
    if not (only_above or repeats or has_open):  # the second row is a whole header, below a title
        return False
    # A title may also stand above an index column with no name.
    needs_upper = (
        repeats or bool(only_above - {*used[:1]}) or bool(_RESPONDENT.fullmatch(fold(head[first][0])))
    )
    generic = [column for column in lower & upper if parts[column] in (_CLOSED, _OPEN)]
    if any(not like_data(head, second, column) for column in generic):
        return len(generic) > 1 or has_open or needs_upper
    spans = any(column > min(upper) for column in lower - upper)
    return spans and needs_upper and not any(like_data(head, second, column) for column in lower & upper)


def _is_data(head: TextRows, row: int, used: Sequence[int]) -> bool:
    """No header begins below a row that fills the table's width with what look like data."""
    filled = filled_columns(head[row])
    return len(used) > 2 and filled >= set(used) and any(like_data(head, row, column) for column in filled)


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    names, question = [], ""
    for above, below in zip_longest(map(str.strip, upper), map(str.strip, lower), fillvalue=""):
        question = above or question
        part = "" if above and fold(below) in (_CLOSED, _OPEN, fold(above)) else below
        names.append(" - ".join(filter(None, [question, part])) if above or below else "")
    return names
