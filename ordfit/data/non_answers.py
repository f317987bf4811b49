"""Non-answers in a model's columns, which are refused until the caller says whether they are real."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.column import Column
from ordfit.data.labels import Label, Lookup, as_number
from ordfit.data.missing_codes import (
    find_codes,
    find_rating_codes,
    is_unmistakable,
    may_hold_codes,
)
from ordfit.data.missing_labels import FILE_MARKERS, find_non_answers
from ordfit.data.request_table import LARGEST, RequestTable
from ordfit.data.scales import suggested_levels
from ordfit.data.value_labels import non_answer_codes
from ordfit.likelihood.collapse import totals
from ordfit.wording import joined, listing, quote

_MAX_NAMED = 30  # suspects in one message


@dataclass(frozen=True)
class Suspects:
    """A column's values that look like non-answers, as it spells them."""

    by_code: list[Label]
    by_label: list[Label]
    others: list[Label]  # the least and the greatest of its other numbers

    @property
    def values(self) -> list[Label]:
        return list(dict.fromkeys([*self.by_code, *self.by_label]))


def check_answers(
    data: RequestTable,
    name: str,
    weights: Floats,
    levels: Sequence[Label] | None = None,
    markers: Sequence[Label] | None = None,
    *,
    response: bool = False,
    ids: bool = False,
) -> None:
    """`levels` and `markers` are the caller's own for this column. `ids` says that it only names groups.

    A value that `levels` lists is real, as are all where `markers` is empty. The categories that a frame or a
    file brings along prove nothing, since a survey's value labels include its non-answers.
    """
    column = data.table[name]
    if markers is not None and not markers:
        return
    unused_too = response and column.ordered and levels is None  # an empty category still gets a threshold
    found = find_suspects(column, weights, response=response, ids=ids, unused_too=unused_too)
    listed = Lookup(levels or ())
    suspects = [value for value in found.values if listed.find(value) < 0]
    if not suspects:
        return

    one = len(suspects) == 1
    reason = "It looks like a non-answer." if one else "They look like non-answers."
    if found.others and suspects[0] in found.by_code:
        code = "it looks like a code for a non-answer" if one else "they look like codes for non-answers"
        reason = f"Beside the other values, {quote(found.others[0])} to {quote(found.others[-1])}, {code}."
    advice = f"{reason} {_ways_out(name, suspects, levels, markers or (), response)}"
    if (
        response
        and levels is None
        and not column.ordered
        and (order := suggested_levels(name, column.levels()))
    ):
        advice += f" The other labels look like a standard scale: if this is their order, also set {order}."
    problem = f"has {_named(column, suspects)}"
    data.refuse(name, data.codes(name, Lookup(suspects)) >= 0, problem, advice)
    data.refuse_column(name, f"{problem} among its categories, though in no row", advice)


def find_suspects(
    column: Column, weights: Floats, *, response: bool = False, ids: bool = False, unused_too: bool = False
) -> Suspects:
    """Among the values that some row has, or with `unused_too` among all of the column's labels."""
    plain = column.labels is None and not column.value_labels
    if plain and not may_hold_codes(column.values):
        return Suspects([], [], [])
    codes, labels = column.coded
    counts = totals(codes[codes >= 0], weights[codes >= 0], len(labels))
    counts = np.maximum(counts, 1) if unused_too else counts
    shown = [label for label, count in zip(labels, counts, strict=True) if count]
    words = _suspect_labels(column, shown)
    as_codes, non_answers = shown, len(words)
    if column.value_labels:
        spelt = shown if column.labels is None else list(map(column.other_spelling, shown))
        named = {code: str(label) for code, label in column.value_labels if isinstance(code, int | float)}
        marked = non_answer_codes(named, [code for code in spelt if isinstance(code, int | float)])
        words += [value for value, code in zip(shown, spelt, strict=True) if code in marked]
        # Its code betrays a non-answer in any language. But a factor's 99 may well be "Other".
        as_codes, ids = spelt, ids or (column.labels is not None and not response)
    numbers, others = _suspect_numbers(as_codes, counts[counts > 0], non_answers, response, ids)
    return Suspects(list(map(column.own_spelling, numbers)), words, others)


def _named(column: Column, suspects: Sequence[Label]) -> str:
    """With the codes of those that are value labels, or the labels of those that are codes."""
    if not column.value_labels:
        return listing(suspects, _MAX_NAMED)
    pairs = [(value, column.other_spelling(value)) for value in suspects[:_MAX_NAMED]]
    return joined([quote(own) + ("" if other == own else f" ({quote(other)})") for own, other in pairs])


def _suspect_labels(column: Column, shown: Sequence[Label]) -> list[Label]:
    # NA among two-letter codes has a doubt of its own, which names the file's cell.
    settled = column.literal or (column.doubt is not None and column.doubt.as_labels)
    return [label for label in find_non_answers(shown) if not (settled and label in FILE_MARKERS)]


def _suspect_numbers(
    labels: Sequence[Label], counts: Floats, non_answers: int, response: bool, ids: bool
) -> tuple[list[Label], list[Label]]:
    """The codes, and the column's other numbers in order."""
    numbers = np.array([None if isinstance(one, bool) else as_number(one) for one in labels], np.float64)
    numeric = np.abs(numbers) <= LARGEST
    values, value_of = np.unique(numbers[numeric], return_inverse=True)
    find = find_rating_codes if response else find_codes
    found = find(values, totals(value_of, counts[numeric], len(values)))
    if np.count_nonzero(~numeric) > non_answers and all(x < 0 or is_unmistakable(x) for x in values):
        found = [x for x in values.tolist() if x in (-1, -7, -8, -9) or is_unmistakable(x)]  # among words
    if ids:  # any number can name a group, so only its sign can set one apart
        found = [x for x in found if x < 0]
    others = np.setdiff1d(values, found)
    return list(Column(np.array(found)).levels()), list(
        Column(others[[0, -1] if len(others) else []]).levels()
    )


def _ways_out(
    name: str,
    suspects: Sequence[Label],
    levels: Sequence[Label] | None,
    markers: Sequence[Label],
    response: bool,
) -> str:
    values = ", ".join(map(quote, [*markers, *suspects][:_MAX_NAMED]))
    they, them = ("it is", "it") if len(suspects) == 1 else ("they are", "them")
    if levels is not None:
        real = f"add {them} to `levels`"
    elif markers and response:
        real = "list all the categories in `levels`"
    else:
        real = f'set "missing_values": {{{quote(name)}: []}}'
        real = f"blank the missing cells in the data, and {real}" if markers else real
    missing = f'set "missing_values": {{{quote(name)}: [{values}]}} and "missing": "drop"'
    return f"If {they} missing, {missing}. If {they} real, {real}."
