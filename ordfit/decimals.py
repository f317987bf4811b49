"""Recognises floats that were written with a few decimals, as most measurements and all counts are.

Such numbers are integers in disguise, which take less room and are ranked without a sort.
"""

import numpy as np

from ordfit.arrays import Floats

_MOST_PLACES = 9
_FIRST_VALUES = 64  # which nearly always settle the number of places
_CHUNK_VALUES = 2**15  # so that the temporaries stay in the cache
_LARGEST_DIGITS = np.iinfo(np.int32).max


@np.errstate(all="ignore")
def as_decimals(values: Floats) -> tuple[Floats, int] | None:
    """Whole numbers within 32 bits, and the fewest places such that `digits / 10**places == values` exactly.

    NaN stays NaN. None if there are no such digits.
    """
    places, digits, start = 0, np.empty(len(values)), 0
    while start < len(values):
        rows = slice(start, start + (_CHUNK_VALUES if start else _FIRST_VALUES))
        errors = np.rint(values[rows] * 10**places, out=digits[rows]) / 10**places
        errors -= values[rows]
        if _largest_size(digits[rows]) > _LARGEST_DIGITS:
            return None
        if _largest_size(errors) == 0:
            start = rows.stop
        elif places < _MOST_PLACES:
            places, start = places + 1, 0
        else:
            return None
    return digits, places


def _largest_size(values: Floats) -> float:
    """Of those that are not NaN."""
    return float(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))
