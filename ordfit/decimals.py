"""Recognises floats that were written with a few decimals, as most measurements and all counts are.

Such numbers are integers in disguise, which take less room and are ranked without a sort.
"""

import numpy as np

from ordfit.arrays import Floats, chunks

_MOST_PLACES = 9
_FIRST_VALUES = 64  # which nearly always settle the number of places
_CHUNK_VALUES = 2**15  # so that the temporaries stay in the cache
_LARGEST_DIGITS = np.iinfo(np.int32).max


@np.errstate(all="ignore")
def as_decimals(values: Floats) -> tuple[Floats, int] | None:
    """Whole numbers within 32 bits, and the fewest places such that `digits / 10**places == values` exactly.

    NaN stays NaN. None if there are no such digits.
    """
    places = 0
    rest = (
        values[_FIRST_VALUES:][rows] for rows in chunks(len(values) - _FIRST_VALUES, values=_CHUNK_VALUES)
    )
    for some in (values[:_FIRST_VALUES], *rest):
        # What is exact at some places is exact at more, so no earlier chunk needs another look.
        while (np.abs(np.rint(some * 10**places) / 10**places - some) > 0).any():
            places += 1
            if places > _MOST_PLACES:
                return None
    digits = values * 10**places
    np.rint(digits, out=digits)
    largest = max(np.fmax.reduce(digits, initial=0), -np.fmin.reduce(digits, initial=0))
    return (digits, places) if largest <= _LARGEST_DIGITS else None
