"""Labels that begin with their rank, such as "1 - Poor", or "1 (not at all)" beside a plain 2."""

import re
from dataclasses import replace

import numpy as np

from ordfit.data.column import Column
from ordfit.data.labels import Label, as_number, distinct, meaning, plain
from ordfit.data.missing_codes import is_unmistakable
from ordfit.data.missing_labels import find_non_answers

_MAX_LABELS = 200
_MAX_SPAN = 10  # of a scale that has plain numbers among its labels; a longer one is a measurement

_RANK = r"(?P<rank>[-+−]?[0-9０-９]{1,4})"
_WORD = r"[^\W\d_]"
_SET_OFF = [
    re.compile(rf"{_RANK}\s*[-–—－_]\s*{_WORD}.*"),  # not "1 - 2 times", which is a range
    re.compile(rf"{_RANK}\s*[.):=：．、）＝](?:\s+\S|{_WORD}).*"),  # not "1.5" or "1:30"
    re.compile(rf"{_RANK}\s*[(\[（].*{_WORD}.*"),
    re.compile(rf"[(\[（]{_RANK}[)\]）].*{_WORD}.*"),
]
_SPACED = re.compile(rf"{_RANK}\s+{_WORD}.*")
# Before a unit, a number is an amount: "1 year", "2 weeks" and "3 days" are not in the order of theirs.
_AMOUNT = re.compile(
    r"\d+(?:\s*|-)(?:(?:second|minute|hour|day|week|month|year|time)s?|x|per|to|or|[mkµμ]?g|m?l|[ck]?m"
    r"|stunden?|tage?|wochen?|monate?|jahre?|mal|heures?|jours?|semaines?|mois|ans?|fois"
    r"|horas?|días?|semanas?|mes|meses|años?|vez|veces)\b",
    re.IGNORECASE,
)


def in_rank_order(column: Column) -> Column:
    """The column as an ordered one whose ranks are its codes, or as it is if a label has no rank.

    Non-answers need none. They go last, and are still refused until the caller says what they are.
    """
    if column.labels is None or column.ordered or column.doubt or len(column.labels) > _MAX_LABELS:
        return column
    labels = distinct(column.labels)
    ranks = {label: rank for label in labels if (rank := _rank(label)) is not None}
    worded = [label for label in ranks if as_number(label) is None]
    unranked = [label for label in labels if label not in ranks]
    if not worded or len(set(ranks.values())) < len(ranks):
        return column
    non_answers = find_non_answers(labels)
    answers = {label: rank for label, rank in ranks.items() if label not in non_answers}
    if not set(unranked) <= set(non_answers) or not _is_scale(answers):
        return column

    order = (*sorted(ranks, key=ranks.__getitem__), *unranked)
    place = {meaning(label): index for index, label in enumerate(order)}
    recoded = np.array([place[meaning(label)] for label in column.labels])
    values = np.where(column.values < 0, column.values, recoded[np.maximum(column.values, 0)])
    pairs = tuple((ranks[label], label) for label in order if label in worded)
    return replace(column, values=values, labels=order, ordered=True, value_labels=pairs)


def _rank(label: Label) -> int | None:
    key = meaning(label)
    if not isinstance(key, str):
        return key if isinstance(key, int) else None
    text = plain(key).strip()
    found = next(filter(None, (form.fullmatch(text) for form in (*_SET_OFF, _SPACED))), None)
    return None if found is None or _AMOUNT.match(text) else int(found["rank"].replace("−", "-"))


def _is_scale(ranks: dict[Label, int]) -> bool:
    """Where only a space follows a rank, or most labels are plain numbers, the ranks must bear that out."""
    texts = [plain(str(label)).strip() for label in ranks if as_number(label) is None]
    if not texts or len(ranks) < 2:
        return False
    points = sorted(rank for rank in ranks.values() if not is_unmistakable(rank)) or [0]
    if len(texts) < len(ranks):
        return points[-1] - points[0] <= _MAX_SPAN and points[0] <= _MAX_SPAN
    if all(any(form.fullmatch(text) for form in _SET_OFF) for text in texts):
        return True
    return points[0] <= 1 and points[-1] - points[0] + 1 == len(points)
