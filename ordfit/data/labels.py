"""What an entry's value means: `1`, `1.0` and `"1"` are one level."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeGuard

Label = bool | int | float | str
Meaning = int | float | str

EXACT = 2**53
"""Up to here a float holds every integer."""

_MAX_TITLE = 500  # characters; a question's text may include pages of instructions

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,300}(\.[0-9]*)?|(\.[0-9]+))([eE][+-]?[0-9]{1,3})?")
_CODE = re.compile(r"0[0-9]+")
# What a word processor makes of typed quotes and dashes, and the characters that take no room.
_TYPOGRAPHY = str.maketrans("‘’´`“”„‐‑–—−", "''''\"\"\"-----", "\u00ad\u200b\u2060\ufeff")


def is_label(value: object) -> TypeGuard[Label]:
    """Whether a value can name a level. Blank text is a missing value."""
    if isinstance(value, str):
        return bool(value.strip())
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def as_number(label: Label) -> int | float | None:
    """The number that a label spells, if it spells one. Integers stay exact."""
    if isinstance(label, str):
        match = _NUMBER.fullmatch(label.strip())
        if match is None:
            return None
        label = float(match[0]) if match.lastindex else int(match[0])
    if isinstance(label, int):
        return int(label) if label.bit_length() < 1000 else None  # a float ends at 2**1024
    if not math.isfinite(label):
        return None
    return int(label) if label.is_integer() and abs(label) <= EXACT else label


def meaning(label: Label) -> Meaning:
    """A key that is equal for two spellings of one level. A code such as "007" is text."""
    if isinstance(label, float) and label % 1 > 0:  # first, since a continuous response has a great many
        return label
    if type(label) is int and abs(label) <= EXACT:  # and a grouping has a great many of these
        return label
    if isinstance(label, bool):
        return spell(label)
    if isinstance(label, str) and _CODE.fullmatch(label):
        return label
    number = as_number(label)
    if number is not None:
        return number
    text = str(label)
    return text.lower() if text.lower() in ("true", "false") else plain(text)


def plain(text: str) -> str:
    """Text without the differences that no reader can see: how an accent is stored, and no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def as_title(text: str | None, name: str) -> str | None:
    """A column's longer name on one line, unless it adds nothing to `name`."""
    title = " ".join(plain(text or "").replace("\0", " ").split())
    if title in ("", name):
        return None
    return title if len(title) <= _MAX_TITLE else f"{title[: _MAX_TITLE - 1]}…"


def spell(label: Label) -> str:
    """A label as it stands in a parameter's name."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def fold(text: str) -> str:
    """Text without its differences of case, spacing, width and typography, or a closing full stop."""
    typed = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return " ".join(typed.casefold().split()).removesuffix(".")


def letters_and_digits(text: str) -> str:
    """Text in lower case, without its spaces, punctuation and accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def twins(labels: Iterable[Label]) -> list[tuple[str, str]]:
    """The pairs of labels that would be separate levels, yet differ only in case or spacing."""
    first: dict[str, str] = {}
    pairs = [(first.setdefault(fold(label), label), label) for label in labels if isinstance(label, str)]
    return [(one, other) for one, other in pairs if one is not other and meaning(one) != meaning(other)]


def distinct(labels: Iterable[Label]) -> tuple[Label, ...]:
    """One label for each meaning, in sorted order: numbers by value, then text whatever its case."""
    chosen: dict[Meaning, Label] = {}
    for label in labels:
        key = meaning(label)
        # The choice among spellings must not depend on which row comes first.
        chosen[key] = min(label, chosen.get(key, label), key=repr) if isinstance(key, str) else key
    numbers = sorted(key for key in chosen if not isinstance(key, str))
    texts = sorted((key for key in chosen if isinstance(key, str)), key=lambda key: (key.casefold(), key))
    return tuple(chosen[key] for key in [*numbers, *texts])


class Lookup:
    """Finds the position of a label among levels."""

    def __init__(self, levels: Sequence[Label]) -> None:
        self._by_meaning = {meaning(level): index for index, level in enumerate(levels)}
        # A second chance for `true` against 1 and "01" against 1, where only one level spells that number.
        self._by_number: dict[int | float | None, int] = {}
        for index, level in enumerate(levels):
            number = as_number(level)
            self._by_number[number] = -1 if number is None or number in self._by_number else index

    def find(self, label: Label) -> int:
        """The position, or −1."""
        found = self._by_meaning.get(meaning(label))
        return self._by_number.get(as_number(label), -1) if found is None else found
