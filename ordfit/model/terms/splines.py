"""ns() and rcs(): cubic splines that are linear beyond their outer knots. They differ only in their knots.

Both have the basis of R's `splines::ns`: the B-splines but the first, combined so that each column has no
curvature at the outer knots. It depends on neither the origin nor the units of x, and stays well conditioned
where knots crowd, which truncated powers do not.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.errors import InvalidInput
from ordfit.model.frame import ModelFrame, moments, quantiles
from ordfit.model.terms.base import Argument, Call
from ordfit.model.terms.transform import Transform
from ordfit.wording import quote

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

MAX_KNOTS = 50  # far beyond any useful curve; it bounds the work
DEGREE = 3
_RCS_KNOTS = 5  # the default in rms
_CLOSEST_KNOTS = 1e-12  # of the outer knots' distance; any closer are one knot, but for rounding
_FAR_KNOT = 300.0  # times the others' range; a bend among those is then 10⁻⁵ of its column, or far less


@dataclass(frozen=True, kw_only=True)
class Spline(Transform):
    is_basis = is_spline = True

    size: int = 2  # the number of knots, with the outer two
    inner: tuple[float, ...] = ()  # each is as the formula states it, or else learned
    outer: tuple[float, ...] = ()
    centred: bool = False  # whether each column has the mean 0, or is 0 at the first knot
    coefficients: tuple[float, ...] = ()  # learned: the column's, of the B-splines

    @abstractmethod
    def place_knots(self, x: Floats, counts: Floats) -> list[float]:
        """All of them, in order."""

    @classmethod
    def of(cls, call: Call, x: Argument) -> Self:
        """Named as it was called, and as yet without knots."""
        spline = cls.of_first_argument(replace(call, arguments=[x]))
        written = []
        for argument in call.arguments:
            text = spline.argument.name if argument is x else _spelled(argument)
            written.append(f"{argument.keyword} = {text}" if argument.keyword else text)
        return replace(spline, name=f"{cls.function}({', '.join(written)})")

    @property
    def has_far_values(self) -> bool:
        """Whether an outer knot lies so far from the others that rounding may hide the curve among them."""
        gaps = np.diff([self.outer[0], *self.inner, self.outer[1]])
        return len(gaps) > 1 and bool(max(gaps[0], gaps[-1]) > _FAR_KNOT * (gaps.sum() - gaps.max()))

    def in_discrimination(self) -> Self:
        """The data say least about the scale at an outer knot, so priors set there would fit them badly."""
        return replace(self, centred=True)

    def width(self, frame: ModelFrame) -> int:
        return self.size - 1

    def fit(self, x: Floats, counts: Floats) -> list[Self]:
        placed, columns = self.with_knots(x, counts), []
        for j, own in enumerate(placed.natural_basis().T.tolist(), 1):
            column = replace(placed, name=f"{self.name}{j if self.size > 2 else ''}", coefficients=tuple(own))
            if self.centred:  # the B-splines sum to one
                mean = moments(column.apply(x), counts)[0]
                column = replace(column, coefficients=tuple(c - mean for c in column.coefficients))
            columns.append(column)
        return columns

    def with_knots(self, x: Floats, counts: Floats) -> Self:
        self.require_distinct(x, self.size, " Use fewer knots, or factor().")
        first, *inner, last = knots = self.place_knots(x, counts)
        self._check_knots(knots, np.unique(x))
        return replace(self, inner=tuple(inner), outer=(first, last))

    def natural_basis(self) -> Floats:
        """(B-splines, knots − 1): the `coefficients` of each column."""
        curvature = self.curve(np.eye(self.size + 2)[:, 1:])([0, 1], nu=2)  # (ends, B-splines)
        straight = np.linalg.qr(curvature.T + 0.0, mode="complete").Q[:, 2:]  # −0.0 would turn a reflection
        return np.vstack([np.zeros(self.size - 1), straight])

    def apply(self, x: Floats) -> Floats:
        curve, place = self.curve(np.array(self.coefficients)), self.place(x)
        within, (left, right) = np.clip(place, 0, 1), curve([0, 1], nu=1)
        return curve(within) + (place - within) * np.where(place < 0, left, right)

    def place(self, x: Floats) -> Floats:
        """0 at the first knot, and 1 at the last."""
        return (x - self.outer[0]) / (self.outer[1] - self.outer[0])

    def curve(self, coefficients: Floats) -> "BSpline[np.float64]":
        from scipy.interpolate import BSpline  # slow to import, and most models have no spline

        knots = np.r_[np.zeros(DEGREE + 1), self.place(np.array(self.inner)), np.ones(DEGREE + 1)]
        return BSpline(knots, coefficients, DEGREE)

    def _check_knots(self, knots: list[float], values: Floats) -> None:
        name = quote(self.argument.name)
        for low, high in pairwise(knots):
            if high - low > _CLOSEST_KNOTS * (knots[-1] - knots[0]):
                continue
            cause = f"so many observations of {name} have that value"
            if low != high:
                cause = f"they are too close to tell apart in a range of {knots[-1] - knots[0]:.3g}"
            advice = "Use fewer knots, or place them with knots = c(...)."
            raise self.refusal(f"has tied knots at {low:.15g}, because {cause}. {advice}")
        # The columns have full rank if each knot can be given its own value, in order, less than two knots
        # away: the condition of Schoenberg and Whitney (de Boor 2001, A Practical Guide to Splines, XIII).
        bounds, taken = [-np.inf] * 2 + knots + [np.inf] * 2, -np.inf
        for knot, low, high in zip(knots, bounds, bounds[4:], strict=False):
            index = np.searchsorted(values, max(taken, low), side="right")
            if index == len(values) or (taken := values[index]) >= high:
                raise self.refusal(
                    f"has too few distinct values of {name} near its knot at {knot:.15g}. They run from "
                    f"{values[0]:.15g} to {values[-1]:.15g}. Use fewer knots, or move them among the data."
                )

    def refusal(self, problem: str) -> InvalidInput:
        return self.position.refusal(f"{quote(self.name)} {problem}")


@dataclass(frozen=True, kw_only=True)
class NaturalSpline(Spline):
    function = "ns"
    hints: ClassVar = {
        **dict.fromkeys(["bs", "cr", "lsp"], "For a spline write ns(x, 4), rcs(x, 5) or s(x)."),
    }

    @classmethod
    def read(cls, call: Call) -> Self:
        usage = "a column and either `df` or `knots`, as in ns(x, 4) or ns(x, knots = c(30, 50))"
        given = call.bind(["x", "df", "knots", "Boundary.knots"], usage, by_position=3)
        if ("df" in given) == ("knots" in given):
            raise call.misused(usage)
        outer = _knots(call, given["Boundary.knots"], 2, 2) if "Boundary.knots" in given else ()
        if "df" in given:
            inner, size = tuple[float, ...](), given["df"].whole("`df` in ns()", 1, MAX_KNOTS - 1) + 1
        else:
            inner = _knots(call, given["knots"], 1, MAX_KNOTS - 2)
            size = len(inner) + 2
        return replace(cls.of(call, given["x"]), size=size, inner=inner, outer=outer)

    def place_knots(self, x: Floats, counts: Floats) -> list[float]:
        first, last = self.outer or (float(x.min()), float(x.max()))
        span = f"its outer knots, {first:.15g} and {last:.15g}"
        if stray := [knot for knot in self.inner if not first < knot < last]:
            origin = "" if self.outer else f", the extremes of {quote(self.argument.name)}"
            raise self.refusal(f"has a knot at {stray[0]:.15g}, which is not between {span}{origin}.")
        if not (within := (first <= x) & (x <= last)).any():
            raise self.refusal(f"has no observation between {span}.")
        shares = [Fraction(j, self.size - 1) for j in range(1, self.size - 1)]
        return [first, *(self.inner or quantiles(x[within], counts[within], shares)), last]


@dataclass(frozen=True, kw_only=True)
class RestrictedSpline(Spline):
    function = "rcs"

    @classmethod
    def read(cls, call: Call) -> Self:
        """`parms`, as rms calls it, is either the number of knots or their places."""
        usage = "a column and its knots, as in rcs(x, 5) or rcs(x, knots = c(20, 40, 60))"
        given = call.bind(["x", "parms", "nk", "knots"], usage, by_position=2)
        x = given.pop("x")
        if len(given) > 1:
            raise call.misused(usage)
        if not given:
            return replace(cls.of(call, x), size=_RCS_KNOTS)
        [(keyword, stated)] = given.items()
        if keyword == "nk" or (keyword == "parms" and stated.number() is not None):
            size = stated.whole("the number of knots in rcs()", 3, MAX_KNOTS)
            return replace(cls.of(call, x), size=size)
        first, *inner, last = _knots(call, stated, 3, MAX_KNOTS)
        return replace(cls.of(call, x), size=len(inner) + 2, inner=tuple(inner), outer=(first, last))

    def place_knots(self, x: Floats, counts: Floats) -> list[float]:
        """At the quantiles of Harrell (2015, Regression Modeling Strategies, §2.4.6)."""
        if self.outer:
            return [self.outer[0], *self.inner, self.outer[1]]
        tail = Fraction(1, 10 if self.size == 3 else 20 if self.size < 7 else 40)
        return quantiles(x, counts, [tail + (1 - 2 * tail) * j / (self.size - 1) for j in range(self.size)])


def _knots(call: Call, argument: Argument, least: int, most: int) -> tuple[float, ...]:
    knots = sorted(argument.numbers())
    if not least <= len(knots) <= most:
        needed = least if least == most else f"from {least} to {most}"
        raise argument.position.refusal(f"{call.function}() takes {needed} knots here, listed in c(...).")
    for low, high in pairwise(knots):
        if low == high:
            raise argument.position.refusal(f"{call.function}() has tied knots at {low:.15g}. List it once.")
    return tuple(knots)


def _spelled(argument: Argument) -> str:
    numbers = [f"{number:.15g}" for number in argument.numbers()]
    return numbers[0] if len(numbers) == 1 else f"c({', '.join(numbers)})"
