"""poly(x, degree): R's orthogonal polynomials, whose squares sum to one over the fitted observations.

Polynomials p that are orthonormal under the rows' shares obey a three-term recurrence, from p[0] = 1:

    s[k] p[k+1] = (x − c[k]) p[k] − s[k−1] p[k−1]

The centres c and scales s come from the Stieltjes procedure (Gautschi 2004, Orthogonal Polynomials, §2.2.3).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.model.frame import ModelFrame, moments
from ordfit.model.terms.base import Call
from ordfit.model.terms.transform import Transform

MAX_DEGREE = 20  # far beyond any useful curve; it bounds the work
_LITTLE_LEFT = 0.1  # of the SD; for uniform or normal values, every degree has most of it


@dataclass(frozen=True, kw_only=True)
class Polynomial(Transform):
    function = "poly"
    is_basis = True

    degree: int = 1
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    multiplier: float = 1.0  # 1 / √observations

    @classmethod
    def read(cls, call: Call) -> Self:
        usage = "a column and a degree, as in poly(x, 2). Raw powers are x + I(x^2)"
        given = call.bind(["x", "degree"], usage, by_position=2)
        if "degree" not in given:
            raise call.misused(usage)
        linear = cls.of_first_argument(replace(call, arguments=[given["x"]]))
        degree = given["degree"].whole("the degree of poly()", 1, MAX_DEGREE)
        return replace(linear, name=f"poly({linear.argument.name}, {degree})", degree=degree)

    @property
    def has_far_values(self) -> bool:
        """The values then all but fall on two points, which leave little for a higher degree to follow."""
        return len(self.scales) > 1 and min(self.scales) < _LITTLE_LEFT * self.scales[0]

    def width(self, frame: ModelFrame) -> int:
        return self.degree

    def fit(self, x: Floats, counts: Floats) -> list[Self]:
        self.require_distinct(x, self.degree + 1)
        share, mean = counts / counts.sum(), moments(x, counts)[0]
        behind, current = np.zeros_like(x), np.ones_like(x)
        column, columns = replace(self, multiplier=float(counts.sum() ** -0.5)), []
        for degree in range(1, self.degree + 1):
            centre = mean + float((share * (x - mean) * np.square(current)).sum())
            ahead = (x - centre) * current - behind
            scale = float(np.sqrt((share * np.square(ahead)).sum()))
            behind, current = scale * current, ahead / scale
            column = replace(column, centres=(*column.centres, centre), scales=(*column.scales, scale))
            name = f"{self.name}{degree}" if self.degree > 1 else self.name
            columns.append(replace(column, name=name, degree=degree))
        return columns

    def apply(self, x: Floats) -> Floats:
        behind, current = np.zeros_like(x), np.ones_like(x)
        for centre, scale in zip(self.centres, self.scales, strict=True):
            behind, current = scale * current, ((x - centre) * current - behind) / scale
        return current * self.multiplier
