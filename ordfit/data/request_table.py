"""Reads a table's column as numbers or as levels, and names the entries that are neither."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.labels import Label, Lookup, as_number, twins
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.wording import listing, quote, suggestion

LARGEST = 1e100
"""Squares and products of larger numbers overflow."""
UNDECLARED = (
    "If the value means that there is no answer, name it in `missing_values`. Otherwise correct it, or add "
    "it to `levels`."
)
MIXED = (
    "Correct that, or name it in `missing_values` if it means that there is no answer; or, if these are "
    "labels, use factor() or give `levels`."
)


@dataclass(frozen=True)
class RequestTable:
    """A table, and where the request holds it."""

    table: Table
    pointer: str

    def refuse(self, name: str, marked: Mask, problem: str, advice: str) -> None:
        """If any entry is marked: `Column "x" <problem> in rows 3 and 7. <advice>`."""
        if marked.any():
            pointer, rows = self.table.locate(self.pointer, name, marked.nonzero()[0])
            raise InvalidInput(Fault(pointer, f"Column {quote(name)} {problem} in {rows}. {advice}"))

    def refuse_column(self, name: str, problem: str, advice: str) -> None:
        raise InvalidInput(Fault(self.pointer, f"Column {quote(name)} {problem}. {advice}"))

    def refuse_unlisted(self, name: str, marked: Mask, levels: Sequence[Label], advice: str) -> None:
        if marked.any():
            problem = f"has {self.values(name, marked)}, not among its levels,"
            self.refuse(name, marked, problem, f"The levels are {listing(levels)}. {advice}")

    def absence(self, name: str) -> str:
        """What to say of a column that is not there."""
        hint = suggestion(name, self.table.names) or f" Its columns are {listing(self.table.names)}."
        return f"the data has no column {quote(name)}.{hint if self.table.names else ''}"

    def check_usable(self, name: str) -> None:
        problem = "holds a list, an object or an infinity"
        self.refuse(name, self.table[name].unusable(), problem, "A cell holds a number, text or a boolean.")

    def numbers(self, name: str, advice: str) -> Floats:
        """NaN where the entry is missing."""
        column = self.table[name]
        self._check_doubt(name, as_labels=False)
        numbers = column.numbers()
        if column.labels is not None:
            text = np.isnan(numbers) & (column.values >= 0)
            self.refuse(name, text, f"has the text {self.values(name, text)}", advice)
        self.refuse(name, (numbers > LARGEST) | (numbers < -LARGEST), "is beyond ±1e100", "Use larger units.")
        return numbers

    def codes(self, name: str, lookup: Lookup) -> Ints:
        """Each entry's level; −1 where it is missing or not among the levels."""
        column = self.table[name]
        codes, labels = column.coded
        found = list(map(lookup.find, labels))
        if column.value_labels:  # the levels may be the codes of its labels, or the labels of its codes
            others = (lookup.find(column.other_spelling(label)) for label in labels)
            found = [own if own >= 0 else other for own, other in zip(found, others, strict=True)]
        return np.array([*found, -1, -1])[codes]

    def strict_codes(self, name: str, levels: Sequence[Label], lookup: Lookup, advice: str) -> Ints:
        codes = self.codes(name, lookup)
        self.refuse_unlisted(name, codes < 0, levels, advice)
        return codes

    def observed(self, name: str) -> tuple[Ints, tuple[Label, ...]]:
        """Each entry's level, −1 if missing, among the levels that the column shows."""
        column = self.table[name]
        if column.labels is None:
            return column.coded
        self._check_doubt(name, as_labels=True)
        if not column.ordered:
            self._check_twins(name, column.labels)
        levels = column.levels()
        if column.ordered:
            levels = tuple(levels[index] for index in np.unique(column.values[column.values >= 0]).tolist())
        return self.codes(name, Lookup(levels)), levels

    def values(self, name: str, marked: Mask) -> str:
        """The distinct values of the marked entries, in words."""
        if not marked.any():
            return ""
        codes, labels = self.table[name].coded
        return listing([labels[code] for code in np.unique(codes[marked]).tolist()], most=5)

    def check_unmixed(self, name: str, advice: str) -> None:
        """Numbers among text are as likely a typing mistake as text among numbers: quote the fewer."""
        column = self.table[name]
        self._check_doubt(name, as_labels=False)
        if column.labels is None or column.type != "mixed":
            return
        numeric = [not isinstance(label, bool) and as_number(label) is not None for label in column.labels]
        numbers = np.array([*numeric, False, False])[column.values]
        text = ~numbers & (column.values >= 0)
        odd, usual = (numbers, text) if numbers.sum() < text.sum() else (text, numbers)
        example = quote(column.labels[column.values[usual.argmax()]])
        problem = f"mixes numbers and text: beside values such as {example}, it has {self.values(name, odd)}"
        self.refuse(name, odd, problem, advice)

    def _check_doubt(self, name: str, as_labels: bool) -> None:
        doubt = self.table[name].doubt
        if doubt is not None and (doubt.as_labels or not as_labels):
            raise InvalidInput(Fault(self.pointer, doubt.detail))

    def _check_twins(self, name: str, labels: tuple[Label, ...]) -> None:
        for pair in twins(labels):
            rows = {label: self.table[name].values == labels.index(label) for label in pair}
            usual, odd = sorted(pair, key=lambda label: rows[label].sum(), reverse=True)
            problem = f"has {quote(usual)} and, differing only in case, spacing or the like, {quote(odd)}"
            advice = "Spell them alike, or list both in `levels` if they are different levels."
            self.refuse(name, rows[odd], problem, advice)


def split(table: Table, name: str, pointer: str, limits: Limits) -> list[tuple[Label, Ints]]:
    """Each value of a column with the rows that hold it, in the order of its levels."""
    data = RequestTable(table, pointer)
    data.check_usable(name)
    data.refuse(name, table[name].missing(), "is missing", "Fill or remove those rows to split by it.")
    codes, levels = data.observed(name)
    limits.check("batch_jobs", len(levels), pointer, f"Column {quote(name)} splits the data {{}} ways")
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return list(zip(levels, rows, strict=False))
