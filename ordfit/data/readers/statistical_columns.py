"""A variable of an SPSS, Stata or SAS file as a column: its missing values, its labels and its title."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.column import Column
from ordfit.data.labels import Label, as_number, as_title, is_label, meaning
from ordfit.data.markers import blank, count_matches
from ordfit.data.readers.options import STATISTICAL_FORMATS, FileFormat
from ordfit.data.value_labels import describe_code, with_value_labels
from ordfit.wording import counted, joined, quote

_MAX_NOTED = 8  # missing values in one note
# SAS's own formats for numbers. Any other is the user's, and names value labels that are in another file.
_SAS_NUMBER_FORMAT = re.compile(
    r"(BESTD?|BESTX|COMMAX?|DOLLARX?|EUROX?|YEN|NEGPAREN|NUMX|PERCENTN?|PVALUE|ODDSR|FRACT|NL\w+|SSN|[DEFZ]"
    r"|YEAR|QTR|MONTH|DAY|WEEKDAY|MMYY\w?|MONYY|YYMM\w?|YYMON|YYQ\w?|MMSS|HOUR)?[0-9]*\.?[0-9]*",
    re.IGNORECASE,
)
_FEW_VALUES = 30

Ranges = Sequence[Mapping[str, Any]]  # each with `lo` and `hi`, which are equal for a single value


def to_column(name: str, entries: list[Any], metadata: Any, format: FileFormat) -> Column:
    """`entries` and `metadata` are pyreadstat's."""
    labels = metadata.variable_value_labels.get(name, {})
    ranges = metadata.missing_ranges.get(name, [])
    tags = Counter[Label]()
    if name in metadata.missing_user_values:  # Stata's .a to .z and SAS's .A to .Z come as letters
        tags.update(entry for entry in entries if isinstance(entry, str))
        entries = [None if isinstance(entry, str) else entry for entry in entries]

    first = next((entry for entry in entries if entry is not None), None)
    if isinstance(first, datetime.date | datetime.time):
        column, declared = _text([entry and entry.isoformat() for entry in entries], {}, _as_text(ranges))
    elif isinstance(first, str):
        column, declared = _text(entries, labels, ranges)
    else:
        single = metadata.readstat_variable_types[name] == "float"
        column, declared = _numbers(name, _as_floats(entries, single), labels, ranges)
        if (absent := _absent_labels(name, metadata, format)) and column.has_at_most(_FEW_VALUES):
            column = column.with_note(
                f"Column {quote(name)} has {absent}, whose labels are not in the file, so it was read as "
                "numbers. If they are categories, use factor() or `levels`."
            )

    found = {describe_code(code, labels): cells for code, cells in declared.items()}
    found |= {f".{tag}" + (f" ({quote(labels[tag])})" if tag in labels else ""): n for tag, n in tags.items()}
    if found:
        column = column.with_note(_missing_note(name, found))
    return replace(column, title=as_title(metadata.column_names_to_labels[name], name))


def _as_floats(entries: list[Any], single: bool) -> Floats:
    numbers = np.array(entries, np.float64)
    if not single:
        return numbers
    values, inverse = np.unique(numbers.astype(np.float32), return_inverse=True)
    return values.astype(str).astype(np.float64)[inverse]  # through decimal digits: 3.26 stays 3.26


def _as_text(ranges: Ranges) -> Ranges:
    return [{end: value.isoformat() for end, value in each.items()} for each in ranges]


def _numbers(
    name: str, numbers: Floats, labels: Mapping[Any, str], ranges: Ranges
) -> tuple[Column, dict[Label, int]]:
    """Also how many entries each declared missing value had."""
    bounds = [(each["lo"], each["hi"]) for each in ranges if isinstance(each["lo"], int | float)]
    missing = np.zeros(len(numbers), bool)
    for low, high in bounds:
        missing |= (low <= numbers) & (numbers <= high)
    codes, cells = np.unique(numbers[missing], return_counts=True)
    valid = {
        code: label
        for code, label in labels.items()
        if not isinstance(code, str) and not any(low <= code <= high for low, high in bounds)
    }
    column = with_value_labels(name, Column(np.where(missing, np.nan, numbers)), valid)
    return column, dict(zip(codes.tolist(), cells.tolist(), strict=True))


def _text(entries: list[Any], labels: Mapping[Any, str], ranges: Ranges) -> tuple[Column, dict[Label, int]]:
    column = Column.of([entry and entry.strip() for entry in entries])
    bounds = [(each["lo"].strip(), each["hi"].strip()) for each in ranges if isinstance(each["lo"], str)]

    def is_missing(text: Label) -> bool:
        return any(low <= str(text) <= high for low, high in bounds)

    markers = list(filter(is_missing, column.labels or ()))
    declared = dict(zip(markers, count_matches(column, markers), strict=True))
    valid = {str(code).strip(): text for code, text in labels.items() if not is_missing(str(code).strip())}
    return _labelled_text(blank(column, markers), valid), declared


def _labelled_text(column: Column, labels: Mapping[str, str]) -> Column:
    """Codes such as "M" and "F" have no order, unlike "1" and "2"."""
    codes = [str(code) for code in column.labels or ()]
    if not labels or not codes:
        return column
    numbers = {code: as_number(code) for code in (*codes, *filter(None, labels))}
    texts = [labels[code].strip() if is_label(labels.get(code)) else code for code in codes]
    if len(set(map(meaning, texts))) < len(texts):
        return column
    pairs = [(code, text) for code, text in zip(codes, texts, strict=True) if as_number(text) is None]
    column = replace(column, labels=tuple(texts), value_labels=tuple(pairs))
    if None in numbers.values():
        return column
    order = np.argsort(np.array([numbers[code] for code in codes], np.float64))
    values = np.where(column.values < 0, column.values, np.argsort(order)[np.maximum(column.values, 0)])
    return replace(column, values=values, labels=tuple(texts[index] for index in order), ordered=True)


def _absent_labels(name: str, metadata: Any, format: FileFormat) -> str | None:
    """In words, the set of value labels that a variable names and the file lacks."""
    if STATISTICAL_FORMATS[format] == "SAS":
        named = metadata.original_variable_types[name] or ""
        return None if _SAS_NUMBER_FORMAT.fullmatch(named) else f"the SAS format {quote(named)}"
    named = metadata.variable_to_label.get(name)
    return f"the label set {quote(named)}" if named and name not in metadata.variable_value_labels else None


def _missing_note(name: str, found: Mapping[str, int]) -> str:
    phrases = [f"{value} in {counted(cells, 'cell')}" for value, cells in found.items()]
    if len(phrases) > _MAX_NOTED:
        phrases = [f"{len(found):,} values in {counted(sum(found.values()), 'cell')}"]
    return f"In column {quote(name)}, the file declares as missing {joined(phrases)}."
