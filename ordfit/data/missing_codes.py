"""Finds the numbers that stand for a missing answer, such as 8 beside ratings of 1 to 5, or −99 among ages.

A number is suspect if it is a conventional code, lies at an end of its column, and is cut off from the other
values by a gap that their own tail does not explain. `python -m tests.missing_code_rates` measures how often
that is wrong, and the two limits on chance below were set with it.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from ordfit.arrays import Floats

# As in the code books of the ESS, GSS, BRFSS and SOEP: 66, 77, 88, 96 to 99, their longer forms, and 99.9.
_LONG_CODE = re.compile(r"6{2,}|7{2,}|8{2,}|9+[6-9]|9{2,}[0-9]|9{2,}\.9*[6-9]|7{2,}\.7+|8{2,}\.8+")
_TAIL = 10  # the observations from which the rate of a tail is estimated
_CHANCE_ON_A_SCALE = 0.02  # for a one-digit code, whose gap can only be a few steps wide
_CHANCE = 0.001
_FAR = 2  # times the other values' range: a gap that needs no test, which few rows could not pass
LEAST_GAP = 0.1  # of the other values' range: 99 a little above the rest is an age of "99 or more"
_EVENNESS = 3  # the Dirichlet concentration of the shares of a rating scale's points
_MANY_VALUES = 10  # more than a rating scale or a series of doses has below 8
_SCALE_POINTS = (3, 4, 5, 7)  # the usual lengths of a rating scale
_PILE = 5  # observations at −1: a tail that ran on below zero would seldom end on so many


@np.errstate(all="ignore")
def may_hold_codes(numbers: Floats) -> bool:
    """A quick test that spares most columns a sort."""
    if len(numbers) and not np.isfinite(numbers.sum()):
        numbers = numbers[np.isfinite(numbers)]
    return len(numbers) > 0 and (_is_high_code(numbers.max()) or _is_low_code(-numbers.min()))


def is_unmistakable(number: float) -> bool:
    """Whether a number is a code of two digits or more, of either sign."""
    return _LONG_CODE.fullmatch(f"{abs(number):.15g}") is not None


def find_codes(values: Floats, counts: Floats) -> list[float]:
    """The suspects among a column's sorted distinct values, each of which has `counts` observations."""
    # Codes at one end must not pass for the range of the data while the other end is judged.
    low = _count_codes(-values[::-1], counts[::-1], _is_low_code, _low_apart)
    high = _count_codes(values[low:], counts[low:], _is_high_code, _high_apart)
    end = len(values) - high
    if high and not low:
        low = _count_codes(-values[:end][::-1], counts[:end][::-1], _is_low_code, _low_apart)
    elif not high and not low:
        low, end = _both_ends(values, counts)
    return [*values[:low].tolist(), *values[end:].tolist()]


def find_rating_codes(values: Floats, counts: Floats) -> list[float]:
    """The same for a response, where a whole scale from 1 makes even one 8 or −1 beside it suspect.

    A predictor with such values may be a count, whose tail has gaps.
    """
    for points in _SCALE_POINTS:
        on_scale = np.isin(values, range(1, points + 1))
        outside = values[~on_scale].tolist()
        coded = all(x in (-1, -7, -8, -9, 8, 9) or is_unmistakable(x) for x in outside)
        if on_scale.sum() == points and coded and points + 1 not in outside:
            return outside
    return find_codes(values, counts)


def _both_ends(values: Floats, counts: Floats) -> tuple[int, int]:
    """As for −1, 1, 2, 3, 9, where each code hides the scale from the test of the other."""
    start = int(np.searchsorted(values, 0))
    end = len(values) - _count_codes(values[start:], counts[start:], _is_high_code, _high_apart)
    if start and end < len(values):
        low = _count_codes(-values[:end][::-1], counts[:end][::-1], _is_low_code, _low_apart)
        if low == start:
            return low, end
    return 0, len(values)


def _is_high_code(number: float) -> bool:
    return number in (7, 8, 9) or (number > 0 and is_unmistakable(number))


def _is_low_code(size: float) -> bool:
    return size in range(1, 10) or (size > 0 and is_unmistakable(size))


def _count_codes(
    values: Floats,
    counts: Floats,
    is_code: Callable[[float], bool],
    apart: Callable[[Floats, Floats, int], bool],
) -> int:
    """The most of the highest values that are all codes and stand apart from two or more others."""
    first = len(values)
    while first > 2 and is_code(float(values[first - 1])):
        first -= 1
    return next((len(values) - cut for cut in range(first, len(values)) if apart(values, counts, cut)), 0)


def _high_apart(values: Floats, counts: Floats, cut: int) -> bool:
    others, codes = values[:cut], values[cut:]
    if codes[0] > 9:
        wide = codes[0] - others[-1] >= LEAST_GAP * (others[-1] - others[0])
        return _is_far(others, codes[0]) or (wide and _chance(values, counts, cut) < _CHANCE)
    if codes[-1] == 7:  # alone, it is more often the days of a week
        return False
    if _is_scale(others):
        return max(_chance(values, counts, cut), _chance_unused(values, counts, cut)) < _CHANCE_ON_A_SCALE
    several = counts[cut:].sum() > 1
    return (
        _is_measured(others)
        and (several or _is_far(others, codes[0], 1))
        and _chance(values, counts, cut) < _CHANCE
    )


def _low_apart(sizes: Floats, counts: Floats, cut: int) -> bool:
    """`sizes` are the values with their signs turned, so that the codes are again the highest."""
    others, codes = -sizes[:cut][::-1], sizes[cut:]
    if codes[0] > 9:
        only_negative = others[0] >= 0 and codes[0] > others[-1] - others[0]
        return only_negative or _is_far(sizes[:cut], codes[0]) or _chance(sizes, counts, cut) < _CHANCE
    if np.array_equal(codes, others[others != 0]):  # a scale about zero, such as −2, −1, 1, 2
        return False
    if others[0] < 0 and codes[0] < 7:  # among negative numbers, another is nothing odd
        return False
    whole = (others % 1 == 0).all()
    # Beside counts or a long scale from zero, the sign sets −1 apart where no gap can.
    lone_pile = codes[0] == 1 and counts[cut] >= _PILE and (codes[1:] >= 7).all()
    if lone_pile and whole and others[0] == 0 and others[-1] >= 10:
        return True
    usual = codes[0] == 1 or codes[0] >= 7
    if whole and usual and (others[0] > 0 or (_is_scale(others) and others[0] > -5)):
        return _chance(sizes, counts, cut) < _CHANCE_ON_A_SCALE
    return (whole or counts[cut:].sum() > 1 or _is_far(sizes[:cut], codes[0], 1)) and _chance(
        sizes, counts, cut
    ) < _CHANCE


def _is_far(others: Floats, code: float, ranges: float = _FAR) -> bool:
    """Whether a code lies this many ranges above three or more other values."""
    return len(others) > 2 and bool(code - others[-1] >= ranges * (others[-1] - others[0]))


def _is_scale(values: Floats) -> bool:
    """Whether these could be the points of a rating scale, of which one may be unused."""
    unused = values[-1] - values[0] + 1 - len(values)
    starts_low = values[0] <= 1 or (len(values) > 2 and values[0] <= 3)
    return bool((values % 1 == 0).all() and starts_low and unused <= 1 and values[-1] - values[-2] == 1)


def _is_measured(values: Floats) -> bool:
    return len(values) >= _MANY_VALUES and bool((values % 1 != 0).any())


def _chance_unused(values: Floats, counts: Floats, cut: int) -> float:
    """The probability that a longer scale's points in the gap go unused, as in a small sample they may."""
    points = values[values <= 9][-1] - values[0] + 1
    unused = values[cut] - values[cut - 1] - 1
    return (1 + counts.sum() / (_EVENNESS * points)) ** (-_EVENNESS * unused)


@np.errstate(over="ignore", invalid="ignore")  # near the limits of a float, the answer is 0 or 1 either way
def _chance(values: Floats, counts: Floats, cut: int) -> float:
    """Roughly, the probability that an ordinary tail leaves such a gap below `values[cut]` and lands there.

    In an exponential tail, each spacing times the number of observations above it is exponential with one
    rate (Rényi's representation), so the ratio of the gap's to the sum of the others' has a Lomax
    distribution. And where the density does not rise, an observation is as likely on each step of the gap as
    on a code.
    """
    top, distance = values[cut - 1], values[cut] - values[cut - 1]
    if distance < 2 * (top - values[cut - 2]):  # the next of a widening series, such as prices
        return 1.0
    step = np.diff(values[:cut]).min()
    from_top = np.cumsum(counts[:cut][::-1])
    tail = slice(max(0, cut - 1 - int(np.searchsorted(from_top, _TAIL))), cut)
    # Each value stands for the interval of one step around it.
    start, coded = values[tail][0] - step / 2, counts[cut:].sum()
    exposure = counts[tail] @ (values[tail] - start) + coded * (top + step / 2 - start)
    gap, width = distance - step, step * (len(values) - cut)
    if not exposure > 0:  # a step that is lost in rounding
        return 0.0
    log_gap = -counts[tail].sum() * math.log1p(coded * gap / exposure)
    return math.exp(log_gap - coded * math.log1p(gap / width))
