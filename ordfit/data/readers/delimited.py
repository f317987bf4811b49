"""Delimited text, such as CSV. Python's reader inspects the first rows, and Arrow's reads the data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import polars as pl
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from ordfit.data.column import Column
from ordfit.data.readers.column_types import strip_cells
from ordfit.data.readers.header import HEAD_ROWS, has_row_names, head_rows
from ordfit.data.readers.options import READABLE, ReadOptions, Separator, file_error
from ordfit.data.readers.sheet import RowCounter, Sheet, to_table
from ordfit.data.readers.survey_headers import read_header
from ordfit.data.table import Table, check_shape
from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from ordfit.wording import counted, quote

SEPARATORS: dict[Separator, str] = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_HEAD_BYTES = 4 << 20
_BLOCK_BYTES = 4 << 20  # also the longest row
_EXCEL_ENCODING = "windows-1252"  # what Excel writes in the West
_END_MARKER = "\x04"  # the last cell of a row that is appended to detect an unclosed quote
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19]")
_SAMPLE_CHARACTERS, _MAX_BINARY_SHARE = 1000, 0.1  # more control codes than this mark a file as binary
_QUOTE_ADVICE = "A quote that opens a field must close it, and a quote inside a field is written twice."

# Python stops at 128 kB, and under a wrong separator a wide file's whole row is one field.
csv.field_size_limit(_BLOCK_BYTES)


@dataclass(frozen=True)
class _DelimitedText:
    """UTF-8, as rows of fields."""

    content: bytes
    separator: str

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8", errors="ignore", newline="")

    def rows(self) -> Iterator[list[str]]:
        return csv.reader(self._lines(), delimiter=self.separator)

    def row_with_stray_quote(self) -> int | None:
        """The first row whose unclosed quote pairs with one on a later line, and hides the rows between."""
        reader = csv.reader(self._lines(), delimiter=self.separator, strict=True)
        for number in count(1):
            first_line = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    break
            except csv.Error:
                if reader.line_num > first_line:  # within one line, no row is lost
                    return number
        return None

    def head(self, rows: int) -> list[list[str]]:
        return list(islice(_DelimitedText(self.content[:_HEAD_BYTES], self.separator).rows(), rows))

    def end_of_row(self, number: int) -> int:
        """The offset just past that row."""
        # Latin-1 has a character for each byte, and UTF-8 hides no quote or separator in another character.
        lines = io.TextIOWrapper(io.BytesIO(self.content), "latin-1", newline="")
        reader = csv.reader(lines, delimiter=self.separator)
        next(islice(reader, number - 1, None), None)
        lines.seek(0)
        return sum(map(len, islice(lines, reader.line_num)))


def read(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    content, encoding = _to_utf8(content, options)
    try:
        separator = options.separator or _separator(content)
        sheet = _to_sheet(_DelimitedText(content, SEPARATORS[separator]), options, limits)
    except (csv.Error, pa.ArrowInvalid):
        raise file_error(f"A field of the file runs on for too long. {_QUOTE_ADVICE}") from None
    notes = [f"Read as {encoding} text, separated by {separator}s."]
    table = to_table(sheet, options, limits, "comma" if separator == "semicolon" else "point", notes)
    if options.encoding is None and encoding == _EXCEL_ENCODING:
        table = table.replace({name: _with_example(name, table[name]) for name in table.names})
    return table


def _with_example(name: str, column: Column) -> Column:
    """Text in another encoding is often valid Windows-1252 too, and only a reader can see the difference."""
    example = next((text for text in map(str, (*(column.labels or ()), name)) if not text.isascii()), None)
    if example is None:
        return column
    note = f"In column {quote(name)}, a cell was read as {quote(example)}."
    return column.with_note(f"{note} If that is garbled, set `encoding`.")


def _to_utf8(content: bytes, options: ReadOptions) -> tuple[bytes, str]:
    known = [options.encoding] if options.encoding else []
    decoded = UnicodeDammit(content, known, user_encodings=["utf-8", _EXCEL_ENCODING])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    # Where all of these fail, the library goes on to guess, or to replace what it cannot read.
    valid = not decoded.contains_replacement_characters and encoding.startswith(
        (*known, "utf-", _EXCEL_ENCODING)
    )
    if content and known and not (valid and encoding == options.encoding):
        raise file_error(f"The file is not valid {options.encoding}.", "encoding")
    sample = text[:_SAMPLE_CHARACTERS]
    if len(_BINARY.findall(sample)) > _MAX_BINARY_SHARE * len(sample):
        raise file_error(
            f"The file is not text. Send {READABLE}; for UTF-16 without a byte-order mark, set "
            "encoding=utf-16le."
        )
    if content and not valid:
        raise file_error(
            "The file is neither Unicode nor Windows-1252. Set `encoding` to the one that it was saved in, "
            "such as cp932 for Shift-JIS, gb18030 for Chinese or windows-1250 for Central European text.",
            "encoding",
        )
    return text.replace("\0", " ").removeprefix("\ufeff").encode(), encoding


def _separator(content: bytes) -> Separator:
    """The one that gives most rows one width. A comma may be a decimal mark, so it loses ties."""

    def agreement(separator: Separator) -> float:
        head = _DelimitedText(content, SEPARATORS[separator]).head(HEAD_ROWS)
        widths = Counter(len(row) for row in head if not _is_blank(row))
        width, rows = max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))
        return rows / widths.total() if width > 1 else 0.0

    candidates: list[Separator] = ["tab", "semicolon", "pipe", "comma"]
    best = max(candidates, key=agreement)
    return best if agreement(best) else "comma"


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip("\x1a \t\u00a0")  # 1A is how DOS ends a file


def _to_sheet(text: _DelimitedText, options: ReadOptions, limits: Limits) -> Sheet:
    head = text.head(head_rows(options))
    check_shape(0, max(map(len, head), default=0), "", limits)
    header = read_header(head, options)
    skipped = header.skipped
    start = text.end_of_row(skipped)
    # Unquoted among commas, the spare field is as likely to be the second half of a decimal.
    may_have_row_names = text.separator != "," or text.content.startswith(b'"', start)
    names = _names(list(header.names), head[skipped:], may_have_row_names)
    width = len(names)

    def numbered_rows() -> Iterator[tuple[int, list[str]]]:
        return islice(enumerate(text.rows(), 1), skipped, options.last_row)

    def row_number(index: int) -> int:
        return next(islice((number for number, row in numbered_rows() if len(row) == width), index, None), 0)

    end = len(text.content) if options.last_row is None else text.end_of_row(options.last_row)
    body = memoryview(text.content)[start:end]
    cells = _cells(body, text.separator, width, limits)
    if cells is None:
        raise _ragged_row_error(numbered_rows(), text.separator, width)
    spans_lines = cells.select(pl.any_horizontal(pl.all().str.contains("[\r\n]").any())).item()
    if spans_lines and (row := _DelimitedText(text.content[:end], text.separator).row_with_stray_quote()):
        raise _open_quote_error(row)
    return Sheet(replace(header, names=names), cells, row_number)


def _names(names: list[str], body: list[list[str]], may_have_row_names: bool) -> list[str]:
    """The header, padded or trimmed to the rows' width where blank fields or row names explain the gap."""
    rows = [row for row in body if not _is_blank(row)]
    widths = Counter(map(len, rows))
    width = max(widths, key=widths.__getitem__, default=len(names))
    if width <= len(names):
        return names[:width] if _is_blank(names[width:]) else names
    if all(_is_blank(row[len(names) :]) for row in rows):
        return names + [""] * (width - len(names))
    return ["", *names] if may_have_row_names and has_row_names(names, rows) else names


def _cells(body: memoryview, separator: str, width: int, limits: Limits) -> pl.DataFrame | None:
    """None where a row has another width or a quote is not closed."""
    counter, ragged = RowCounter(width, limits), False

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        nonlocal ragged
        ragged = not _is_blank(row.text.split(separator))
        counter.rows += 1
        return "error" if ragged or counter.over_limit else "skip"

    # The first line break keeps Arrow from taking the body's first character for a byte-order mark.
    content = b"".join([b"\n", body, f"\n{separator * (width - 1)}{_END_MARKER}\n".encode()])
    names = [str(column) for column in range(width)]
    batches = []
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ):
            counter.add(batch.num_rows)
            batches.append(strip_cells(pl.DataFrame(batch)))
    except pa.ArrowInvalid:
        counter.add(0)
        if not ragged:
            raise
    if ragged or not batches or (cells := pl.concat(batches))[-1, width - 1] != _END_MARKER:
        return None
    return cells[:-1]


def _ragged_row_error(rows: Iterator[tuple[int, list[str]]], separator: str, width: int) -> InvalidInput:
    number = 0
    for number, row in rows:
        if len(row) != width and not _is_blank(row):
            return file_error(
                f"Row {number} has {counted(len(row), 'field')} where the header has {width}: "
                f"{quote(separator.join(row))}. Give it a field for each column, with quotes around any that "
                f"holds {quote(separator)}; or, if the data ends above it, set last_row={number - 1}."
            )
    return _open_quote_error(number)


def _open_quote_error(row: int) -> InvalidInput:
    return file_error(f"Row {row} opens a quote that is never closed. {_QUOTE_ADVICE}")
