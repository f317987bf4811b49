"""Tables as files: the one writer of CSV and Parquet."""

from collections.abc import Sequence
from io import BytesIO
from typing import Literal

import polars as pl

from ordfit.data.labels import EXACT, Label, spell

TableFormat = Literal["csv", "parquet"]

MEDIA_TYPES: dict[str, str] = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

# What a spreadsheet would take for the start of a formula, in ASCII and in full width.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def write_table(table: pl.DataFrame, format: TableFormat, header: bool = True) -> bytes:
    """In CSV, text that a spreadsheet would evaluate gets an apostrophe before it. Parquet is exact."""
    file = BytesIO()
    if format == "parquet":
        table.write_parquet(file)
    else:
        # The header is written as a row of its own, since two guarded names need not stay distinct.
        names = _guarded(pl.Series(table.columns, dtype=pl.String)).to_frame().transpose()
        rows = pl.DataFrame([_guarded(column) if column.dtype == pl.String else column for column in table])
        for part in (names, rows) if header else (rows,):
            part.write_csv(file, include_header=False)
    return file.getvalue()


def label_series(name: str, labels: Sequence[Label | None]) -> pl.Series:
    """Numbers and booleans keep their type, unless they are mixed with text or a float would round them."""
    given = [label for label in labels if label is not None]
    kinds = set(map(type, given))
    if kinds == {str}:
        return pl.Series(name, labels, pl.String)
    if kinds == {bool}:
        return pl.Series(name, labels, pl.Boolean)
    if kinds and kinds <= {int, float} and all(abs(float(label)) < EXACT for label in given):
        return pl.Series(name, labels, pl.Int64 if kinds == {int} else pl.Float64, strict=False)
    return pl.Series(name, [None if label is None else spell(label) for label in labels], pl.String)


def _guarded(text: pl.Series) -> pl.Series:
    return text.str.replace(_FORMULA, "'${1}")
