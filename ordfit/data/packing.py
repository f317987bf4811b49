"""Arrays inside stored bytes."""

from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ordfit.decimals import as_decimals

_INT24 = "<i3"  # which NumPy lacks, though numbers of five and six digits are the commonest
_INT24_PARTS = np.dtype([("low", "<u2"), ("high", "i1")])
_LEAST = {"|i1": -(2**7), "<i2": -(2**15), _INT24: -(2**23), "<i4": -(2**31), "<i8": -(2**63)}


class Packed(msgspec.Struct, frozen=True, array_like=True):
    """A flat array, in the narrowest type that holds its values exactly. The sign of a zero is not kept.

    Writing bytes to Postgres takes far longer than narrowing them does.
    """

    dtype: str
    data: memoryview
    places: int | None = None  # if set, the integers are the digits of floats, and the type's least is NaN

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        dtype, places = array.dtype.str, None
        if array.dtype.kind == "i":
            dtype = _integer_type(array)
        elif array.dtype.kind == "f" and (decimals := as_decimals(array)):
            digits, places = decimals
            dtype = _integer_type(digits)
            array = np.fmax(digits, _LEAST[dtype], out=digits)
        narrow = _to_int24(array.astype(np.int32)) if dtype == _INT24 else np.ascontiguousarray(array, dtype)
        return cls(dtype, narrow.view(np.uint8).data, places)

    def array(self) -> NDArray[Any]:
        array = _from_int24(self.data) if self.dtype == _INT24 else np.frombuffer(self.data, self.dtype)
        if self.places is not None:
            numbers = array / 10.0**self.places
            numbers[array == _LEAST[self.dtype]] = np.nan
            return numbers
        if array.dtype.kind == "i":
            return array.astype(np.int64)
        return np.require(array, requirements="A")


def _integer_type(values: NDArray[Any]) -> str:
    """The narrowest that holds them and has its least to spare."""
    largest = max(int(np.fmax.reduce(values, initial=0)), -int(np.fmin.reduce(values, initial=0)))
    return next((dtype for dtype, least in _LEAST.items() if largest < -least), "<i8")


def _to_int24(values: NDArray[np.int32]) -> NDArray[np.void]:
    parts = np.empty(len(values), _INT24_PARTS)
    parts["low"], parts["high"] = values, values >> 16
    return parts


def _from_int24(data: memoryview) -> NDArray[np.int32]:
    parts = np.frombuffer(data, _INT24_PARTS)
    return parts["high"].astype(np.int32) << 16 | parts["low"].astype(np.int32)
