"""One column of data, which remembers which entries were numbers, text or missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints
from ordfit.data.labels import EXACT, Label, Meaning, as_number, distinct, is_label, meaning, spell
from ordfit.likelihood.collapse import rank_values

Mask = NDArray[np.bool_]
ColumnType = Literal["number", "boolean", "text", "mixed", "empty"]

MISSING = -1
UNUSABLE = -2
"""The code of an entry that holds a list, an object or an infinity."""


@dataclass(frozen=True)
class Doubt:
    """A file's column that could be read in two ways. It is refused only if a model uses it."""

    detail: str
    as_labels: bool = False  # whether the doubt remains when its values are taken as labels


@dataclass(frozen=True, eq=False)
class Column:
    """Plain numbers, with NaN where one is missing; or, with `labels`, each entry's index among them."""

    values: NDArray[Any]  # (rows,)
    labels: tuple[Label, ...] | None = None
    ordered: bool = False  # the file declared the labels' order
    categorical: bool = False  # the file declared labels, even if they spell numbers
    doubt: Doubt | None = None
    order_lost: bool = False  # the file declared an order, but does not hold it
    literal: bool = False  # the upload said that NA and its kin are labels
    note: str | None = None  # on how it was read. It may quote an entry, so it stays with the column
    title: str | None = None  # what its file calls it in full: a variable label, or a question's text
    # Codes with their labels. The column holds one or the other, and a request may name a value by either.
    value_labels: tuple[tuple[Label, Label], ...] = ()
    # The decimal places of numbers that a file wrote like 1.10: a byte for each row, or one for all.
    written_places: bytes = b""

    @classmethod
    def of(cls, entries: Sequence[object]) -> Self:
        """From the values of JSON."""
        types = set(map(type, entries))
        if types <= {float, type(None)}:
            return cls(np.array(entries, dtype=np.float64))
        if types <= {int, float, type(None)}:
            try:
                numbers = np.array(entries, dtype=np.float64)
                if not (np.abs(numbers) >= EXACT).any():
                    return cls(numbers)
            except OverflowError:
                pass  # as with any integer that a float would round, labels keep it exact
        if not types <= {str, int, float, bool, type(None)}:
            entries = [
                entry if isinstance(entry, str | int | float | None) else math.inf for entry in entries
            ]
        if bool in types and types & {int, float}:  # a dict would take True for 1
            entries = [spell(entry) if isinstance(entry, bool) else entry for entry in entries]
        codes = dict.fromkeys(entries, MISSING)
        labels = tuple(filter(is_label, codes))
        codes.update(zip(labels, range(len(labels)), strict=True))
        codes.update({math.inf: UNUSABLE, -math.inf: UNUSABLE})
        return cls(np.fromiter(map(codes.__getitem__, entries), np.int64, len(entries)), labels)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> Self:
        """Some rows. Labels that they do not show are left out, unless their order was declared."""
        values = self.values[rows]
        if len(self.written_places) > 1:
            places = np.frombuffer(self.written_places, np.uint8)[rows]
            return replace(self, values=values, written_places=places.tobytes())
        if self.labels is None or self.ordered:
            return replace(self, values=values)
        shown = np.bincount(values - UNUSABLE, minlength=len(self.labels) + 2)[2:].nonzero()[0]
        if len(shown) == len(self.labels):
            return replace(self, values=values)
        codes = np.where(values < 0, values, np.searchsorted(shown, values))
        return replace(self, values=codes, labels=tuple(self.labels[index] for index in shown.tolist()))

    def with_note(self, note: str) -> Self:
        """With this after its own."""
        return replace(self, note=note if self.note is None else f"{self.note} {note}")

    def missing(self) -> Mask:
        return np.isnan(self.values) if self.labels is None else self.values == MISSING

    def unusable(self) -> Mask:
        return np.isinf(self.values) if self.labels is None else self.values == UNUSABLE

    def numbers(self) -> Floats:
        """Each entry as a number, which for a value label is its code; NaN where there is none."""
        if self.labels is None:
            return self.values
        codes = map(self.other_spelling, self.labels) if self.value_labels else self.labels
        return np.array([*map(as_number, codes), None, None], dtype=np.float64)[self.values]

    def as_codes(self) -> Self:
        """Plain numbers in place of value labels, if every label has one for its code."""
        if self.labels is None or not self.value_labels:
            return self
        numbers = self.numbers()
        if np.isnan(numbers[self.values != MISSING]).any():
            return self
        return replace(self, values=numbers, labels=None, ordered=False, categorical=False)

    def own_spelling(self, value: Label) -> Label:
        """A code or its label, as whichever of the two the column holds."""
        return self._spellings.get(meaning(value), (value, value))[0] if self.value_labels else value

    def other_spelling(self, value: Label) -> Label:
        """A code or its label, as whichever of the two the column does not hold."""
        return self._spellings.get(meaning(value), (value, value))[1] if self.value_labels else value

    @cached_property
    def _spellings(self) -> dict[Meaning, tuple[Label, Label]]:
        """Each code and each label → the column's own spelling of that value, and the other."""
        pairs = [(code, label) if self.labels is None else (label, code) for code, label in self.value_labels]
        others = {meaning(other): (own, other) for own, other in pairs}
        return others | {meaning(own): (own, other) for own, other in pairs}

    @cached_property
    def coded(self) -> tuple[Ints, tuple[Label, ...]]:
        """Each entry's index among the column's values as they were written, negative where it has none."""
        if self.labels is not None:
            return self.values, self.labels
        finite = np.isfinite(self.values)
        present = self.values if finite.all() else self.values[finite]
        codes, size = rank_values(present)
        values = np.empty(size)
        values[codes] = present
        if len(present) < len(self):
            ranks, codes = codes, np.full(len(self), MISSING)
            codes[finite] = ranks
        labels = values.astype(object)
        whole = (values == np.rint(values)) & (np.abs(values) <= EXACT)
        labels[whole] = values[whole].astype(np.int64)
        return codes, tuple(labels)

    def has_at_most(self, levels: int) -> bool:
        """Whether it holds so few values, and nothing unusable. The first rows settle most that do not."""
        if self.labels is None and len(np.unique(self.values[: 4 * levels])) > levels + 1:
            return False
        return len(self.coded[1]) <= levels and not self.unusable().any() and self.doubt is None

    def levels(self) -> tuple[Label, ...]:
        """The distinct values by meaning: in their declared order, or else sorted."""
        labels = self.coded[1]
        return labels if self.labels is None or self.ordered else distinct(labels)

    @cached_property
    def type(self) -> ColumnType:
        """By meaning, so that "1.5" is a number. Declared categories and codes such as "007" are text."""
        if self.labels is None:
            return "empty" if np.isnan(self.values).all() else "number"
        if not self.labels:
            return "empty"
        if self.ordered or self.categorical:
            return "text"
        keys = [meaning(label) for label in self.labels]
        texts = [key for key in keys if isinstance(key, str)]
        if not texts:
            return "number"
        if len(texts) == len(keys):
            return "boolean" if set(texts) <= {"true", "false"} else "text"
        return "mixed" if any(as_number(text) is None for text in texts) else "text"

    def to_list(self) -> list[Label | None]:
        """As the values of JSON."""
        if self.labels is not None:
            return np.array([*self.labels, None, None], dtype=object)[self.values].tolist()
        finite = np.isfinite(self.values)
        numbers = np.where(finite, self.values, 0)
        whole = ((numbers == np.rint(numbers)) & (np.abs(numbers) <= EXACT)).all()
        entries = (numbers.astype(np.int64) if whole else numbers).astype(object)
        entries[~finite] = None
        return entries.tolist()
