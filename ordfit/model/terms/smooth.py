"""s(x): a cubic spline whose curvature is penalised, by an amount that the data choose.

It is mgcv's cubic regression spline, written as a mixed model (Wood 2017, Generalized Additive Models, 5.4.2
and 5.8). One column is a straight line. The others are scaled so that the integral of the squared second
derivative is the sum of their squared coefficients, which are then independent normal effects with one SD.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.labels import Label, spell
from ordfit.likelihood.blocks import Target
from ordfit.likelihood.outliers import OUTLYING, column_outlyingness
from ordfit.model.frame import ModelFrame
from ordfit.model.terms.base import Call, Component, Input
from ordfit.model.terms.splines import DEGREE, MAX_KNOTS, Spline
from ordfit.wording import quote

_SURFACE = "For a surface write ns(x, 3) * ns(z, 3), or s(x, by = z) for a varying slope."
_USUAL_KNOTS = 10  # as in mgcv
_FEWEST_KNOTS = 4  # with three, the SD would be that of a single coefficient
_FARTHEST = 1000.0  # median absolute deviations: past it, the bulk's curvature lets the curve go anywhere
_TIE_BREAK = 1e-6  # the weight that settles the directions in which a level has too few rows to vary


@dataclass(frozen=True, kw_only=True)
class Smooth(Spline):
    function = "s"
    hints: ClassVar = {
        **dict.fromkeys(["gp", "pspline"], "For a penalised curve write s(x)."),
        **dict.fromkeys(["t2", "te", "ti"], _SURFACE),
    }

    size: int = 0  # the usual number, unless the formula states one
    by: str = ""  # the factor whose every level has its own curve, or the number that multiplies the curve
    is_by_factor: bool = False
    level: Label | None = None  # learned, as are the next two
    curve_name: str = ""  # shared by the columns of one curve
    is_penalised: bool = False

    @classmethod
    def read(cls, call: Call) -> Self:
        usage = "one column, and perhaps `k` and `by`, as in s(x), s(x, k = 20) or s(x, by = f)"
        if any(argument.keyword == "bs" for argument in call.arguments):
            usage += '. Its basis is always bs = "cr"; for bs = "re" write a group term, as in (1 | g)'
        elif sum(argument.keyword is None for argument in call.arguments) > 1:
            usage += f". {_SURFACE.removesuffix('.')}"
        given = call.bind(["x", "k", "by"], usage, by_position=1)
        smooth = cls.of_first_argument(replace(call, arguments=[given["x"]]))
        written = [smooth.argument.name]
        if "k" in given:
            smooth = replace(smooth, size=given["k"].whole("`k` in s()", _FEWEST_KNOTS, MAX_KNOTS))
            written.append(f"k = {smooth.size}")
        if "by" in given:
            by = given["by"].component()
            if by.takes == "numbers" or by.variable in smooth.variables:
                raise given["by"].position.refusal("`by` in s() is another column, as in s(x, by = f).")
            smooth = replace(smooth, by=by.variable, is_by_factor=by.takes == "levels")
            written.append(f"by = {by.name}")
        return replace(smooth, name=f"{cls.function}({', '.join(written)})")

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.argument.variables, self.by) if self.by else self.argument.variables

    @property
    def inputs(self) -> dict[str, Input]:
        by: dict[str, Input] = {self.by: "levels" if self.is_by_factor else "either"} if self.by else {}
        return dict.fromkeys(self.argument.variables, self.takes) | by

    def typed(self, factors: frozenset[str]) -> Self:
        return replace(self, is_by_factor=True) if self.by in factors else self

    def check_place(self, target: Target | None, others: Sequence[Component]) -> None:
        if target in (None, "thresholds"):
            where = "a group term" if target is None else "cs()"
            raise self.refusal(f"has one curve and one SD, so it cannot stand in {where}. Use ns() there.")
        if others:
            raise self.refusal(
                "takes no interaction. For a curve at each level of f, write f + s(x, by = f)."
            )

    def width(self, frame: ModelFrame) -> int:
        """At most. A curve that a number multiplies keeps its constant."""
        size = self.size or _USUAL_KNOTS
        if self.is_by_factor:
            return (size - 1) * len(frame.variables[self.by].levels)
        return size if self.by else size - 1

    def learn(self, frame: ModelFrame, counts: Floats) -> list[Self]:
        [argument] = self.argument.learn(frame, counts)
        x = np.asarray(argument.encode(frame), np.float64)
        whole = replace(self, argument=argument)
        whole.require_distinct(x, self.size or _FEWEST_KNOTS, " Use a lower `k`, or factor().")
        whole._check_reach(x)
        whole = replace(whole, size=self.size or min(_USUAL_KNOTS, len(np.unique(x)))).with_knots(x, counts)
        at_rows = whole.b_splines(x)
        free, bends = whole._basis(x, at_rows, counts)
        if not self.is_by_factor:
            weights = counts * np.square(frame.as_numbers(self.by)) if self.by else counts
            return whole._columns(free, _uncorrelated(bends, at_rows, weights))
        # Every level has the same knots and centre, so the factor's own effect compares them at equal x.
        columns = []
        for code, level in enumerate(frame.variables[self.by].levels):
            name = f"{self.function}({argument.name}):{self.by}={spell(level)}"
            rows = frame.codes[self.by] == code
            own = _uncorrelated(bends, at_rows[rows], counts[rows])
            columns += replace(whole, name=name, level=level)._columns(free, own)
        return columns

    def place_knots(self, x: Floats, counts: Floats) -> list[float]:
        """Evenly among the distinct values, so that ties cannot bring two together."""
        return np.quantile(np.unique(x), np.linspace(0, 1, self.size)).tolist()

    def encode(self, frame: ModelFrame) -> Floats:
        values = super().encode(frame)
        if self.level is not None:
            return np.where(
                frame.codes[self.by] == frame.variables[self.by].lookup.find(self.level), values, 0
            )
        return values * frame.as_numbers(self.by) if self.by else values

    def b_splines(self, x: Floats) -> Floats:
        """(rows, B-splines), for x between the outer knots."""
        return self.curve(np.eye(self.size + 2))(self.place(x))

    def _check_reach(self, x: Floats) -> None:
        if (distances := _outlyingness(x)).max() > _FARTHEST:
            raise self.refusal(
                f"cannot reach from the median of {quote(self.argument.name)}, {np.median(x):.6g}, to its "
                f"value {x[distances.argmax()]:.15g}: no one smoothness suits both. If that is a code, name "
                "it in `missing_values`. Otherwise transform the column, as in s(log(x)), or use rcs()."
            )

    def _basis(self, x: Floats, at_rows: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """The B-splines' coefficients in the free columns, and in the penalised ones.

        The line has mean 0 and variance 1. The others are uncorrelated with it, and their variances sum to 1,
        so the SD is the size of the curve's departure from a line.
        """
        # An outlier would set every column's centre and scale, and with them the meaning of the SD's prior.
        is_typical = _outlyingness(x) <= OUTLYING
        weights = counts * is_typical if len(np.unique(x[is_typical])) >= _FEWEST_KNOTS else counts
        shares, constant = weights / weights.sum(), np.ones(self.size + 2)
        # B-splines sum to one, and give x itself when each is weighted by the mean of its inner knots.
        line = np.convolve(self.curve(constant).t[1:-1], np.full(DEGREE, 1 / DEGREE), "valid")
        line -= shares @ at_rows @ line
        line /= np.sqrt(shares @ np.square(at_rows @ line))
        bends = self._unit_bends()
        for other in (constant, line):
            bends -= np.outer(other, (shares * (at_rows @ other)) @ at_rows @ bends)
        bends /= np.sqrt((shares @ np.square(at_rows @ bends)).sum())
        return np.column_stack([constant, line] if self.by and not self.is_by_factor else [line]), bends

    def _columns(self, free: Floats, penalised: Floats) -> list[Self]:
        separator = "" if self.level is None else ","
        return [
            replace(
                self,
                name=f"{self.name}{separator}{number}",
                curve_name=self.name,
                coefficients=tuple(coefficients),
                is_penalised=number > free.shape[1],
            )
            for number, coefficients in enumerate(np.hstack([free, penalised]).T.tolist(), 1)
        ]

    def _unit_bends(self) -> Floats:
        """(B-splines, knots − 2): curves whose second derivatives are orthonormal."""
        basis, knots = self.natural_basis(), self.place(np.array([self.outer[0], *self.inner, self.outer[1]]))
        # The second derivative is linear between knots, so two Gauss points integrate its square exactly.
        nodes, weights = np.polynomial.legendre.leggauss(2)
        halves = np.diff(knots)[:, None] / 2
        places, roots = knots[:-1, None] + halves * (1 + nodes), np.sqrt(halves * weights)
        curvature = self.curve(basis)(places.ravel(), nu=2) * roots.reshape(-1, 1)
        _, sizes, axes = np.linalg.svd(curvature, full_matrices=False)
        return basis @ axes[:-1].T / sizes[:-1]  # the last has no curvature: it is the line


def _uncorrelated(bends: Floats, at_rows: Floats, weights: Floats) -> Floats:
    """Rotated, which leaves the penalty as it is, to be orthogonal at these rows (Demmler and Reinsch 1975).

    The data then speak of each coefficient nearly on its own, as the sampler's coordinates assume. Rounding
    must choose neither a sign nor a direction, or a fit's coefficients would give a simulation another curve.
    """
    shares = weights / (weights.sum() or 1)
    weighted = np.vstack([at_rows @ bends * np.sqrt(shares)[:, None], _TIE_BREAK * bends])
    rotated = bends @ np.linalg.svd(weighted, full_matrices=False).Vh.T
    return rotated * np.copysign(1, rotated[0])  # each is positive at the first knot


def _outlyingness(x: Floats) -> Floats:
    """Among the distinct values, so that it does not depend on how the responses divide the rows."""
    values, place = np.unique(x, return_inverse=True)
    return column_outlyingness(values)[place]
