"""Numbers as the report writes them."""

import math

from ordfit.number_formats import decimals_for

MISSING = "–"
_MOST_DECIMALS, _LARGEST_FIXED_POINT = 6, 1e7  # beyond either, scientific notation is shorter
_MOST_DIGITS = 15  # that a double holds


def format_estimate(value: float | None, precision: float | None = None) -> str:
    """To the second significant digit of `precision`, such as a standard error; by default, to three."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    scale = precision or abs(value) / 10 or 0.1
    decimals = decimals_for(scale)
    if decimals > _MOST_DECIMALS or (abs(value) >= _LARGEST_FIXED_POINT and decimals < 0):
        digits = max(decimals + math.floor(math.log10(abs(value) or scale)), 0)
        text = f"{value:.{min(digits, _MOST_DIGITS)}e}"
    else:
        text = f"{value:z,.{max(decimals, 0)}f}"
    return text.replace("-", "−")


def format_probability(share: float) -> str:
    """With a decimal where a whole percentage would show one digit of it or of its complement."""
    return f"{share:.0%}" if 0.095 <= share <= 0.905 else f"{share:.1%}"
