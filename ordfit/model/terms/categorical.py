"""A factor: an indicator for each level, and their contrasts in R's treatment or sum coding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from ordfit.arrays import Floats
from ordfit.data.column import Mask
from ordfit.data.labels import Label, spell
from ordfit.model.frame import ModelFrame
from ordfit.model.terms.base import Call, Component, QuotedLevels

Coding = Literal["treatment", "sum"]


@dataclass(frozen=True, kw_only=True)
class Categorical(Component):
    function = "factor"
    takes = "levels"
    hints: ClassVar = {
        **dict.fromkeys(
            ["ordered", "as.ordered"], "Write factor(x), or mo(x) for an effect that keeps to the order."
        ),
        "relevel": "List the reference first in `levels`.",
    }

    level: Label = ""  # learned
    minus: Label | None = None  # in a sum contrast, the last level, at which the column is −1

    @classmethod
    def read(cls, call: Call) -> Self:
        call.expect(1, "one column")
        argument = call.arguments[0].component()
        if argument.takes != "either":
            raise call.cannot_take(argument)
        return cls(name=f"factor({argument.name})", variable=argument.variable)

    def width(self, frame: ModelFrame) -> int:
        return len(frame.variables[self.variable].levels)

    def learn(self, frame: ModelFrame, counts: Floats) -> list[Self]:
        levels = frame.variables[self.variable].levels
        return [replace(self, name=f"{self.variable}={spell(level)}", level=level) for level in levels]

    def contrasts(self, columns: list[Self]) -> list[Self]:
        """The first level is the reference, and has no column."""
        return columns[1:]

    def sum_contrasts(self, columns: list[Self]) -> list[Self]:
        """R's `contr.sum`: the levels' effects sum to zero, so the last has no column."""
        return [replace(column, minus=columns[-1].level) for column in columns[:-1]]

    def encode(self, frame: ModelFrame) -> Floats | Mask:
        codes, find = frame.codes[self.variable], frame.variables[self.variable].lookup.find
        marked: Mask = codes == find(self.level)
        return marked if self.minus is None else marked.astype(float) - (codes == find(self.minus))

    def marks_one_of(self, levels: Sequence[Label]) -> bool:
        return self.minus is None and self.level in levels

    @property
    def in_equation(self) -> str:
        if self.minus is None:
            return f"[{self.name}]"
        return f"([{self.name}] − [{self.variable}={spell(self.minus)}])"

    def describe_step(self, unit: float, levels: QuotedLevels) -> tuple[str, float]:
        return f"{self.variable} {levels[self.level]} rather than {self._baseline(levels)}", 1

    def describe_zero(self, levels: QuotedLevels) -> str:
        return f"{self.variable} is {'' if self.minus is None else 'at '}{self._baseline(levels)}"

    def describe_one(self, levels: QuotedLevels) -> str:
        return f"{self.variable} is {levels[self.level]}"

    def _baseline(self, levels: QuotedLevels) -> str:
        return next(iter(levels.values())) if self.minus is None else "the mean of its levels"


def sum_coded(components: Iterable[Component]) -> list[str]:
    """The variables of the sum contrasts among these, each once."""
    summed = (one for one in components if isinstance(one, Categorical) and one.minus is not None)
    return list(dict.fromkeys(one.variable for one in summed))
