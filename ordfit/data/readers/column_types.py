"""Infers the type of a column of text: numbers with either decimal mark, booleans or labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ordfit.data.column import MISSING, Column, Doubt
from ordfit.data.labels import EXACT
from ordfit.data.missing_labels import FILE_MARKERS, is_non_answer
from ordfit.data.readers.options import Decimal, ReadOptions
from ordfit.wording import quote

NUMERIC_MARKERS = (".", "null")  # missing among numbers, as SAS and Stata write it, but labels among text
_PADDING = " \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_DIGIT_SEPARATORS = " '’\u00a0\u2009\u202f"
_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_SAMPLE_ROWS = 200
_MAX_NON_ANSWERS = 30  # a column with more distinct words is text
_BOOLEAN_SPELLINGS = 6  # true, True and TRUE, and the same for false
_MOST_PLACES = 255  # that a byte holds
_LEADING_ZEROS = r"^0[0-9]+$"
_AMOUNT = r"^[-+−(]?\p{Sc}? ?[-−]?\d[\d.,．'\s]*[%\p{Sc}]?[-)]?$"  # accounts write −5 as (5) or 5-


def strip_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Without padding, and null where blank. Also drops the quotes that Arrow leaves after a space."""
    if cells.select(pl.any_horizontal(pl.all().str.starts_with(' "').any())).item():
        cells = cells.select(pl.all().str.replace(r'^ "(.*)" *$', "$1"))
    return cells.select(pl.all().str.strip_chars(_PADDING)).select(pl.when(pl.all() != "").then(pl.all()))


def _parse_numbers(text: pl.Series, decimal: Decimal) -> pl.Series:
    """Null where a cell is no number under this mark. Thousands may be grouped, but only in threes."""
    mark, other = _MARKS[decimal]
    if decimal == "point":
        plain = text.cast(pl.Float64, strict=False)
        if plain.is_finite().sum() == text.count():
            return plain
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_DIGIT_SEPARATORS}][0-9]{{3}})+)"
    valid = text.str.contains(rf"^[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$")
    if not valid.any():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    plain = text.str.replace_many({mark: ".", "−": "-", **dict.fromkeys(other + _DIGIT_SEPARATORS, "")})
    return plain.cast(pl.Float64, strict=False).set(~valid.fill_null(False), None)


def _parse_under_marks(text: pl.Series, marks: Sequence[Decimal]) -> dict[Decimal, pl.Series]:
    """A mark that fails in the first rows is skipped, if the other mark reads every cell."""
    if len(marks) == 1 or not text.str.contains_any([".", ","]).any():
        return dict.fromkeys(marks, _parse_numbers(text, marks[0]))
    head = text.head(_SAMPLE_ROWS)
    likely = [mark for mark in marks if _parse_numbers(head, mark).count() == head.count()]
    parsed = {mark: _parse_numbers(text, mark) for mark in likely}
    if any(numbers.count() == text.count() for numbers in parsed.values()):
        return parsed
    return {mark: parsed[mark] if mark in parsed else _parse_numbers(text, mark) for mark in marks}


def label_column(text: pl.Series) -> Column:
    """Each distinct text becomes a label."""
    labels = text.drop_nulls().unique(maintain_order=True)
    labels = labels.filter(labels.str.strip_chars() != "")
    codes = text.replace_strict(labels, np.arange(len(labels)), default=MISSING, return_dtype=pl.Int64)
    return Column(codes.fill_null(MISSING).to_numpy(), tuple(labels.to_list()))


@dataclass(frozen=True)
class DecimalConvention:
    """The evidence in a whole file for its decimal mark."""

    shown: frozenset[Decimal]  # by columns that are numbers under only one mark
    usual: Decimal  # for its kind of file

    @classmethod
    def of(cls, columns: Sequence["TextColumn"], usual: Decimal) -> Self:
        shown = (mark for one in columns if len(one.numbers) == 1 and one.all_numbers for mark in one.numbers)
        return cls(frozenset(shown), usual)


@dataclass(frozen=True)
class TextColumn:
    name: str
    text: pl.Series  # null where missing
    numbers: dict[Decimal, pl.Series]  # under each mark that reads the most cells
    letters: str  # its name in a spreadsheet, such as "C"
    row_number: Callable[[int], int]  # as in `Sheet`
    ambiguous_na: int | None  # the first row whose NA stands among codes such as EU

    @classmethod
    def of(
        cls, name: str, text: pl.Series, letters: str, row_number: Callable[[int], int], options: ReadOptions
    ) -> Self:
        ambiguous_na = None
        markers: Sequence[str] = FILE_MARKERS if options.missing is None else options.markers
        if options.missing is None and (text == "NA").any() and _are_codes(text):
            ambiguous_na, markers = (text == "NA").arg_max(), ()
        text = _without(text, markers)
        numbers = _parse_under_marks(text, [options.decimal] if options.decimal else ["point", "comma"])
        most = max(values.count() for values in numbers.values())
        if options.missing is None and 0 < most < text.count():
            bare = _without(text, NUMERIC_MARKERS)
            text = bare if bare.count() == most else text
        numbers = {mark: values for mark, values in numbers.items() if values.count() == most}
        return cls(name, text, numbers, letters, row_number, ambiguous_na)

    @property
    def _parsed(self) -> pl.Series:
        return next(iter(self.numbers.values()))

    @property
    def all_numbers(self) -> bool:
        return self._parsed.count() == self.text.count()

    def cell_name(self, row: int) -> str:
        return f"{self.letters}{self.row_number(row)}"

    def is_number(self, row: int) -> bool:
        return self._parsed[row] is not None

    def is_text(self, row: int) -> bool:
        return self.text[row] is not None and not self.is_number(row)

    def is_numeric_from(self, row: int) -> bool:
        return self._parsed[row:].count() == self.text[row:].count() > 0

    def column(self, convention: DecimalConvention) -> Column:
        numbers, doubt = self._choose(convention)
        if doubt is None and self.all_numbers and not self._must_stay_text(numbers):
            return Column(numbers.to_numpy(), written_places=self._written_places(numbers))
        text, answers = self.text, self._answers()
        if doubt is None and 2 * numbers.count() > answers.count() and not self.all_numbers:
            # Rewrite "3,5" as "3.5", so that a typing mistake such as "4,x" shows as text among numbers.
            grouped = numbers.is_not_null() & text.str.contains(f"[,−{_DIGIT_SEPARATORS}]")
            text = numbers.cast(pl.String).zip_with(grouped.fill_null(False), text)
        column = label_column(text)
        labels = column.labels or ()
        if len(labels) <= _BOOLEAN_SPELLINGS and {str(label).lower() for label in labels} <= {
            "true",
            "false",
        }:
            return replace(column, labels=tuple(str(label).lower() == "true" for label in labels))
        return replace(column, doubt=doubt or self._doubt(answers))

    def _written_places(self, numbers: pl.Series) -> bytes:
        """Only where a number ends in a zero that its value does not show, as the id 1.10 does."""
        mark = next(_MARKS[decimal][0] for decimal, own in self.numbers.items() if own is numbers)
        text = self.text
        if not text.filter(text.str.ends_with("0")).str.contains(f"[{mark}][0-9]+0$").any():
            return b""
        first = min(len(text.drop_nulls()[0].partition(mark)[2]), _MOST_PLACES)
        if (text.str.slice(-first - 1, 1) == mark).all():
            return bytes([first])
        places = text.str.extract(f"[{mark}](.*)").str.len_chars()
        return places.fill_null(0).clip(0, _MOST_PLACES).cast(pl.UInt8).to_numpy().tobytes()

    def _answers(self) -> pl.Series:
        """The text without non-answers such as "Refused", which must not decide the column's type."""
        words = self.text.filter(~self.text.str.contains("[0-9]")).unique()
        return _without(self.text, [*filter(is_non_answer, words)] if len(words) <= _MAX_NON_ANSWERS else [])

    def _must_stay_text(self, numbers: pl.Series) -> bool:
        """Codes with leading zeros, and ids that a float would round."""
        long = (numbers.abs() >= EXACT).any() and self.text.str.contains(r"^-?[0-9]+$").all()
        return bool(long or self.text.str.contains(_LEADING_ZEROS).any())

    def _choose(self, convention: DecimalConvention) -> tuple[pl.Series, Doubt | None]:
        """1.234 and 1,234 are each a number under both marks, a thousand times apart."""
        if len(self.numbers) == 1:
            return self._parsed, None
        differs = (self.numbers["point"] != self.numbers["comma"]).fill_null(False)
        if not differs.any():
            return self._parsed, None
        row = differs.arg_max() or 0
        written: Decimal = "point" if "." in self.text[row] else "comma"
        expected = {convention.usual, *convention.shown}
        if convention.shown == {written} or expected == {written}:
            return self.numbers[written], None
        if convention.shown and len(expected) == 1:
            return self.numbers[convention.usual], None
        point, comma = (f"{self.numbers[mark][row]:.12g}" for mark in ("point", "comma"))
        advice = f"Upload the file with decimal=point to read {point}, or with decimal=comma to read {comma}."
        return self._parsed, Doubt(f"{self._cell(row)}, which can be read in two ways. {advice}")

    def _doubt(self, answers: pl.Series) -> Doubt | None:
        if self.ambiguous_na is not None:
            advice = (
                f'If it is missing, set "missing_values": {{{quote(self.name)}: ["NA"]}}. If it is a code, '
                f'set "missing_values": {{{quote(self.name)}: []}}.'
            )
            return Doubt(f"{self._cell(self.ambiguous_na)}, among other two-letter codes. {advice}", True)
        if not answers.str.contains(_AMOUNT).all():
            return None
        odd = (self.text.str.contains(_LEADING_ZEROS) | self._parsed.is_null()) & answers.is_not_null()
        if not odd.any():
            return None
        advice = "If these are numbers, write them plainly; if they are labels, use factor() or `levels`."
        return Doubt(f"{self._cell(odd.arg_max() or 0)}, which may be a number or a label. {advice}")

    def _cell(self, row: int) -> str:
        return f"In column {quote(self.name)}, cell {self.cell_name(row)} holds {quote(self.text[row])}"


def _without(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    marked = text.is_in(list(markers)).fill_null(False)
    return text.set(marked, None) if marked.any() else text


def _are_codes(text: pl.Series) -> bool:
    """NA is also Namibia and North America."""
    return bool(text.str.contains("^[A-Z]{2}$").all()) and text.drop_nulls().n_unique() > 2
