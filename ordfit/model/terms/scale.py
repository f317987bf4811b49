"""scale(x): centred on its mean, and divided by its SD."""

from dataclasses import dataclass, replace
from typing import Self

from ordfit.arrays import Floats
from ordfit.model.frame import moments
from ordfit.model.terms.base import QuotedLevels
from ordfit.model.terms.transform import Transform


@dataclass(frozen=True, kw_only=True)
class Standardised(Transform):
    function = "scale"

    mean: float = 0.0
    sd: float = 1.0

    def fit(self, x: Floats, counts: Floats) -> list[Self]:
        self.require_distinct(x, 2)
        mean, sd = moments(x, counts)
        return [replace(self, mean=mean, sd=sd)]

    def apply(self, x: Floats) -> Floats:
        return (x - self.mean) / self.sd

    def describe_step(self, unit: float, levels: QuotedLevels) -> tuple[str, float]:
        if not self.is_innermost:
            return super().describe_step(unit, levels)
        return f"each standard deviation ({self.sd:.3g}) more of {self.variable}", 1

    def describe_zero(self, levels: QuotedLevels) -> str:
        return f"{self.variable} is at its mean" if self.is_innermost else super().describe_zero(levels)


def centring_advice(name: str) -> str:
    return f"Centre it, as in scale({name})."
