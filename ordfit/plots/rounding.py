"""An estimate and its interval as a paper prints them."""

import math
from dataclasses import dataclass

from ordfit.number_formats import decimals_for
from ordfit.plots.estimates import Estimate

UNKNOWN = "–"
_USUAL_DECIMALS, _MOST_DECIMALS = 2, 6
_WHOLE_FROM, _SCIENTIFIC_FROM = 1e3, 1e7


@dataclass(frozen=True)
class Rounded:
    """To `decimals` places. Without them to two, or to as many more as keep the interval's ends apart."""

    estimate: Estimate
    decimals: int | None = None
    is_ratio: bool = False  # which is never shown as zero
    in_points: bool = False  # percentage points, of which a hundredth is fine enough

    @property
    def value(self) -> str:
        return self._text(self.estimate.value)

    @property
    def se(self) -> str:
        return self._text(self.estimate.se)

    @property
    def interval(self) -> str:
        if math.isnan(self.estimate.lower):
            return UNKNOWN
        return f"{self._text(self.estimate.lower)} to {self._text(self.estimate.upper)}"

    @property
    def with_interval(self) -> str:
        return self.value if self.interval == UNKNOWN else f"{self.value} ({self.interval})"

    def _text(self, number: float) -> str:
        if not math.isfinite(number):
            return UNKNOWN if math.isnan(number) else "∞" if number > 0 else "−∞"
        if self.is_ratio and number == 0:
            return "0"
        decimals = self._needed(number) if self.decimals is None else self.decimals
        is_extreme = abs(number) >= _SCIENTIFIC_FROM or (self.decimals is None and decimals > _MOST_DECIMALS)
        return (f"{number:.2e}" if is_extreme else f"{number:z,.{decimals}f}").replace("-", "−")

    def _needed(self, number: float) -> int:
        """For one digit of half the interval's width, and of a ratio itself."""
        sizes = [(self.estimate.upper - self.estimate.lower) / 2, number if self.is_ratio else math.nan]
        least = 0 if abs(number) >= _WHOLE_FROM else 1 if self.in_points else _USUAL_DECIMALS
        needed = max([least, *(decimals_for(size) - 1 for size in sizes if 0 < size < math.inf)])
        return min(needed, _USUAL_DECIMALS) if self.in_points else needed
