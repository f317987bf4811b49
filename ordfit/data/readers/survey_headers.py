"""The headers of survey tools' exports, which take two or three rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ordfit.data.readers.header import (
    Rows,
    columns_in_use,
    filled_columns,
    find_header,
    like_data,
    rows_above_data,
)
from ordfit.data.readers.options import ReadOptions

_MAX_HEADER_ROW = 12  # below a title and export details
_IMPORT_ID = re.compile(r"""\s*"?\{\s*["']+ImportId["']+\s*:""")
# Qualtrics's own columns, by name and text. They mark its workbooks and older files, which lack ImportId.
_QUALTRICS_COLUMNS = {
    ("StartDate", "Start Date"),
    ("EndDate", "End Date"),
    ("RecordedDate", "Recorded Date"),
    ("ResponseId", "Response ID"),
    ("V1", "ResponseID"),
}
# What SurveyMonkey writes below a question that has only one column.
_CLOSED, _OPEN = "Response", "Open-Ended Response"
_RESPONDENT = re.compile(r"(respondent[ _]?)?id", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    row: int  # the index of its first row
    skipped: int  # the rows above the data
    names: Sequence[str]
    titles: Sequence[str] = ()
    note: str | None = None  # on its further rows


def read_header(head: Rows, options: ReadOptions) -> Header:
    """A caller who gives `header_row` gets the names in that row alone."""
    stated, used = options.header_row, columns_in_use(head)
    for row in range(min(_MAX_HEADER_ROW, len(head) - 1)) if stated is None else [find_header(head, options)]:
        if rows := _qualtrics_rows(head[row : row + 3]):
            skipped = row + rows if options.first_row is None else rows_above_data(row, options)
            if skipped > row + 1:
                note = f"Read as a Qualtrics export: the questions in row {row + 2} are the columns' titles."
                return Header(row, skipped, head[row], head[row + 1], note)
        elif stated is None and options.first_row != row + 2 and _has_two_rows(head, row, used):
            note = f"The column names come from rows {row + 1} and {row + 2} together."
            return Header(row, rows_above_data(row + 1, options), _joined(head[row], head[row + 1]), (), note)
        if _is_data(head, row, used):
            break
    row = find_header(head, options)
    return Header(row, rows_above_data(row, options), head[row])


def _qualtrics_rows(rows: Rows) -> int:
    """How many of these three rows are a header of names, questions and import ids; or 0."""
    if len(rows) == 3 and any(map(_IMPORT_ID.match, rows[2])) and any(map(str.strip, rows[0])):
        return 3
    pairs = zip(map(str.strip, rows[0]), map(str.strip, rows[1] if len(rows) > 1 else ()), strict=False)
    return 0 if _QUALTRICS_COLUMNS.isdisjoint(pairs) else 2


def _has_two_rows(head: Rows, row: int, used: Sequence[int]) -> bool:
    """Whether a row of questions, each of which may span columns, lies on a row that names their parts."""
    upper, lower = filled_columns(head[row]), filled_columns(head[row + 1])
    if len(upper) < 2 or not lower:
        return False
    if not set(used[1:]) <= upper | lower or any(like_data(head, row, column) for column in upper):
        return False
    parts = [head[row + 1][column].strip() for column in sorted(lower)]
    only_above = (upper - lower) & set(used)
    repeats = len(set(parts)) < len(parts)
    # Either row alone may be a whole header: one below a title, or one above the data.
    if not only_above and not repeats and _OPEN not in parts:
        return False
    needs_upper = (
        repeats or bool(only_above - {*used[:1]}) or bool(_RESPONDENT.fullmatch(head[row][0].strip()))
    )
    generic = [column for column in lower & upper if head[row + 1][column].strip() in (_CLOSED, _OPEN)]
    if any(not like_data(head, row + 1, column) for column in generic):
        return len(generic) > 1 or _OPEN in parts or needs_upper
    spans = any(column > min(upper) for column in lower - upper)
    return spans and needs_upper and not any(like_data(head, row + 1, column) for column in lower & upper)


def _is_data(head: Rows, row: int, used: Sequence[int]) -> bool:
    """No header begins below a row that fills the table's width with what look like data."""
    filled = filled_columns(head[row])
    return len(used) > 2 and filled >= set(used) and any(like_data(head, row, column) for column in filled)


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    names, question = [], ""
    for above, below in zip_longest(map(str.strip, upper), map(str.strip, lower), fillvalue=""):
        question = above or question
        part = "" if above and below in (_CLOSED, _OPEN, above) else below
        names.append(" - ".join(filter(None, [question, part])) if above or below else "")
    return names
