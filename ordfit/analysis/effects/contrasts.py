"""Which values of the predictors a contrast compares, and how to say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb, prod
from typing import Literal

from ordfit.data.labels import Label
from ordfit.wording import joined, quoted

Point = dict[str, Label]  # a value for each of some predictors
Scheme = Literal["pairwise", "reference"]


@dataclass(frozen=True)
class ComparedPredictor:
    """One predictor of a contrast."""

    values: Sequence[Label]
    scheme: Scheme | None  # None for two values that the caller gave


@dataclass(frozen=True)
class Contrast:
    """The second side against the first. In an interaction, the fourth against the third, against that."""

    sides: tuple[Point, ...]

    @property
    def values(self) -> dict[str, list[Label]]:
        """Each predictor's first value, then its second."""
        return {name: [value, self.sides[-1][name]] for name, value in self.sides[0].items()}


def count_contrasts(compared: Mapping[str, ComparedPredictor], interaction: bool) -> int:
    def count(size: int, scheme: Scheme | None) -> int:
        return comb(size, 2) if scheme == "pairwise" else size - 1

    if interaction:
        return prod(count(len(one.values), one.scheme) for one in compared.values())
    scheme = _shared_scheme(compared)
    return count(prod(len(one.values) for one in compared.values()), scheme) if scheme else 1


def list_contrasts(compared: Mapping[str, ComparedPredictor], interaction: bool) -> list[Contrast]:
    """With several predictors, the last varies fastest."""
    if interaction:
        (first, one), (second, other) = compared.items()
        return [
            Contrast(tuple({first: one.values[i], second: other.values[j]} for j in outer for i in inner))
            for inner, outer in product(*(_pairs(len(each.values), each.scheme) for each in (one, other)))
        ]
    scheme = _shared_scheme(compared)
    combinations = (product if scheme else zip)(*(one.values for one in compared.values()))
    cells = [dict(zip(compared, values, strict=True)) for values in combinations]
    return [Contrast((cells[i], cells[j])) for i, j in _pairs(len(cells), scheme)]


def _shared_scheme(compared: Mapping[str, ComparedPredictor]) -> Scheme | None:
    return next((one.scheme for one in compared.values()), None)


def _pairs(size: int, scheme: Scheme | None) -> list[tuple[int, int]]:
    """In the order 2 − 1, 3 − 1, 3 − 2, 4 − 1, so that a further level only adds to the end."""
    return [(i, j) for j in range(1, size) for i in range(j if scheme == "pairwise" else 1)]


class ContrastWording:
    """Long names and levels are abbreviated together, so that they stay distinct."""

    def __init__(self, compared: Mapping[str, ComparedPredictor]) -> None:
        self._names = dict(zip(compared, (name[1:-1] for name in quoted(list(compared))), strict=True))
        self._values = {
            name: dict(zip(one.values, quoted(one.values), strict=True)) for name, one in compared.items()
        }

    def describe(self, contrast: Contrast, operation: str) -> str:
        """`operation` stands between two sides, as `minus` does."""
        sides = contrast.sides
        if len(sides) == 2:
            return f"{self._side(sides[1])} {operation} {self._side(sides[0])}"
        (first, (low, high)), (second, (before, after)) = contrast.values.items()
        inner = f"({self._side({first: high})} {operation} {self._side({first: low})})"
        return f"{inner} at {self._side({second: after})}, {operation} that at {self._side({second: before})}"

    def _side(self, side: Point) -> str:
        return joined([f"{self._names[name]} {self._values[name][value]}" for name, value in side.items()])
