"""Codes with value labels, as SPSS and Stata keep them: a column of categories, or still one of numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ordfit.data.column import MISSING, Column
from ordfit.data.labels import Label, as_number, fold, meaning, plain
from ordfit.data.missing_codes import find_rating_codes, is_unmistakable
from ordfit.data.missing_labels import is_non_answer
from ordfit.wording import joined, listing, quote

_FEW_VALUES = 30  # a column with more is a measurement, unless most of them have labels
_MAX_NOTED = 5  # labels in one note


def with_value_labels(name: str, column: Column, labels: Mapping[float, str]) -> Column:
    """A column of numbers under the labels that its file gives to some or all of them."""
    labels = _informative(labels)
    if not labels or column.unusable().any():
        return column
    shown = set(np.unique(column.values[~column.missing()]).tolist())
    listed = np.array(sorted(shown | labels.keys()))
    rows = np.bincount(np.searchsorted(listed, column.values[~column.missing()]), minlength=len(listed))
    apart = set(find_rating_codes(listed, np.maximum(rows, 1.0)))
    non_answers = non_answer_codes(labels, shown)
    # Only where some value lacks a label can a code that stands apart be all that is labelled.
    others = [code for code in listed.tolist() if code not in non_answers]
    others = others if shown - apart <= labels.keys() else [code for code in others if code not in apart]
    answers = labels.keys() & others
    if not _name_categories(answers, others):
        return _as_numbers(name, column, {code: labels[code] for code in sorted(labels)}, answers)

    # A code book lists every kind of non-answer for every question, and those that nobody gave do no harm.
    unused = (non_answers | apart) - shown
    codes = [code for code in listed.tolist() if code not in unused]
    values = np.where(column.missing(), MISSING, np.searchsorted(codes, column.values))
    pairs = _pairs({code: labels[code] for code in codes if code in labels})
    named = dict(pairs)
    levels = tuple(named.get(code, _code(code)) for code in codes)
    if len({meaning(level) for level in levels}) < len(levels):  # a label spells a code that has none
        levels = tuple(describe_code(code, labels) for code in codes)
    column = replace(column, values=values, labels=levels, ordered=True, value_labels=_unambiguous(pairs))
    if unlabelled := [_code(code) for code in codes if code not in labels]:
        note = f"In column {quote(name)}, the file has no label for {listing(unlabelled, _MAX_NOTED)}."
        column = column.with_note(f"{note} Such a code is a category of its own.")
    return column


def non_answer_codes(labels: Mapping[float, str], shown: Iterable[float]) -> set[float]:
    """The labelled codes that say that they are non-answers, or look it beside the values with no label.

    In any language, a label on −1 beside counts or on 99 beside ages is one, unless it reads "99 or over".
    """
    found = {code for code, label in labels.items() if is_non_answer(label)}
    below, above = ({abs(code) for code in labels.keys() - found if code * sign > 0} for sign in (-1, 1))
    if 0 not in labels and len(above) > 1 and below != above:  # no scale about zero
        found |= {-size for size in below}
    if unlabelled := [value for value in shown if value not in labels]:
        low, high = min(unlabelled), max(unlabelled)
        for code, label in labels.items():
            negative = code < 0 <= low and high > 0  # unlike the ends of −1, 0, 1
            conventional = is_unmistakable(code) and not low < code < high
            if negative or (conventional and not any(map(str.isdigit, label))):
                found.add(code)
    return found


def describe_code(code: Label, labels: Mapping[Any, str]) -> str:
    """`8 ("Don't know")`, or the code alone."""
    label = labels.get(code)
    return quote(_code(code)) + ("" if label is None else f" ({quote(label)})")


def _code(code: Label) -> Label:
    """1 for 1.0."""
    return meaning(code) if isinstance(code, float) else code


def _informative(labels: Mapping[float, str]) -> dict[float, str]:
    """Without the labels that fill a scale's inner points: blanks, dots, or the code again."""
    texts = {float(code): plain(label).strip() for code, label in labels.items() if np.isfinite(code)}
    uses = Counter(texts.values())
    return {
        code: text
        for code, text in texts.items()
        if text.strip(".…")
        and as_number(text.strip("()[].")) != code
        and (uses[text] == 1 or any(map(str.isalnum, text)))
    }


def _name_categories(labelled: set[float], values: list[float]) -> bool:
    """Whether labels name categories, and do not just anchor a scale's ends or cap a count, as "90 or over".

    Anchors are never on neighbouring values. A set of categories may lack a label or two.
    """
    if not any(low in labelled and high in labelled for low, high in pairwise(values)):
        return False
    return len(values) <= _FEW_VALUES or 2 * len(labelled) > len(values)


def _as_numbers(name: str, column: Column, labels: Mapping[float, str], answers: set[float]) -> Column:
    column = replace(column, value_labels=_unambiguous(_pairs(labels)))
    if not answers:
        return column
    some = [describe_code(code, labels) for code in sorted(answers)]
    which = joined(some) if len(some) <= _MAX_NOTED else f"{len(some):,} of its values"
    return column.with_note(f"Column {quote(name)} stays numeric, since the file labels only {which}.")


def _pairs(labels: Mapping[float, str]) -> list[tuple[Label, Label]]:
    """Codes that share a label are still different values, so each such label gains its code."""
    uses = Counter(meaning(fold(label)) for label in labels.values())
    return [
        (_code(code), label if uses[meaning(fold(label))] == 1 else f"{label} ({_code(code)})")
        for code, label in labels.items()
    ]


def _unambiguous(pairs: list[tuple[Label, Label]]) -> tuple[tuple[Label, Label], ...]:
    """Where code 1 has the label "0", a number in a request could mean either, so it never means a code."""
    return () if any(as_number(label) is not None for _, label in pairs) else tuple(pairs)
