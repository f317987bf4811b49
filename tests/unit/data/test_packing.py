"""Stored numbers come back exactly, however narrowly they were packed."""

import msgspec
import numpy as np
import pytest

from ordfit.data.packing import Packed


def stored(values):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(Packed.of(np.array(values, float))), type=Packed)


@pytest.mark.parametrize(
    ("values", "bytes_each"),
    [
        ([1, 5, np.nan], 1),
        ([np.nan, np.nan], 1),
        ([-127, 127], 1),
        ([-128, np.nan], 2),  # the least of a type stands for NaN
        ([128], 2),
        ([0.1, 0.7, -2.3], 1),
        ([19.99, -0.07], 2),
        ([-3.1416, 4.0001], 3),
        ([2**23 - 1, 1 - 2**23, -1, 65_536, np.nan], 3),
        ([-(2**23)], 4),
        ([2**31 - 1, 1 - 2**31, np.nan], 4),
        ([1e-9, 2], 4),
        ([-(2**31), 0], 8),
        ([0.1 + 0.2], 8),
        ([1e-10], 8),
        ([1, np.inf, -np.inf], 8),
        ([1.5, 1e308], 8),
        ([], 8),
    ],
)
def test_floats_take_the_least_room_that_keeps_them(values, bytes_each):
    packed = stored(values)
    assert len(packed.data) == bytes_each * len(values)
    assert packed.array().dtype == np.float64
    assert np.array_equal(packed.array(), values, equal_nan=True)


@pytest.mark.parametrize(
    ("largest", "bytes_each"), [(127, 1), (128, 2), (10**6, 3), (2**23, 4), (2**62 + 1, 8)]
)
def test_integers_take_the_least_room_that_keeps_them(largest, bytes_each):
    values = [largest, -2, 0, -largest]
    packed = Packed.of(np.array(values))
    assert (len(packed.data), packed.array().tolist()) == (4 * bytes_each, values)


@pytest.mark.parametrize("last", ["7", "0.123456", "0.30000000000000004", "99999999.5", "nan"])
def test_every_value_that_was_read_from_text_comes_back_whatever_the_last_one_needs(last):
    numbers = np.random.default_rng(0).normal(size=70_000)
    values = [*(float(f"{number:.3f}") for number in numbers), float(last)]
    assert np.array_equal(stored(values).array(), values, equal_nan=True)
