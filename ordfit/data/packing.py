"""Arrays inside stored bytes."""

from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats
from ordfit.decimals import as_decimals


class Packed(msgspec.Struct, frozen=True, array_like=True):
    """A flat array, in the narrowest type that holds its values exactly. The sign of a zero is not kept.

    Writing bytes to Postgres takes far longer than narrowing them does.
    """

    dtype: str
    data: memoryview
    places: int | None = None  # if set, the integers are the digits of floats, and the type's least is NaN

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        places = None
        if array.dtype.kind == "i" and len(array):
            array = array.astype(_integer_type(int(array.min()), int(array.max())))
        elif array.dtype.kind == "f" and (decimals := as_decimals(array)):
            array, places = _as_integers(decimals[0]), decimals[1]
        return cls(array.dtype.str, np.ascontiguousarray(array).view(np.uint8).data, places)

    def array(self) -> NDArray[Any]:
        array = np.frombuffer(self.data, self.dtype)
        if self.places is not None:
            numbers = array / 10.0**self.places
            numbers[array == np.iinfo(array.dtype).min] = np.nan
            return numbers
        if array.dtype.kind == "i":
            return array.astype(np.int64)
        return np.require(array, requirements="A")


def _integer_type(least: int, greatest: int) -> np.dtype[Any]:
    return np.min_scalar_type(min(least, -greatest - 1, -1))


def _as_integers(digits: Floats) -> NDArray[Any]:
    """With the least of their type, which no other takes, for NaN. `digits` is overwritten."""
    least, greatest = int(np.fmin.reduce(digits, initial=0)), int(np.fmax.reduce(digits, initial=0))
    dtype = _integer_type(least - 1, greatest)
    return np.fmax(digits, np.iinfo(dtype).min, out=digits).astype(dtype)
