"""mo(x): an effect that only rises, or only falls, along an ordered predictor (Bürkner and Charpentier 2020).

With D steps from the first level to the last, step j adds b × D × simplexⱼ to the predictor. So b is the
average step. Each step has a design column, the indicator of having passed it, and that is its coefficient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.likelihood.blocks import Target
from ordfit.model.frame import ModelFrame
from ordfit.model.terms.base import Call, Component, Input, QuotedLevels
from ordfit.wording import quote


@dataclass(frozen=True, kw_only=True)
class Monotonic(Component):
    function = "mo"
    takes = "numbers"  # as far as the coding of terms goes: it has no contrasts

    step: int = 0  # learned, from 1. At 0 the column is the number of steps passed, whose slope is b

    @classmethod
    def read(cls, call: Call) -> Self:
        call.expect(1, "one ordered column")
        argument = call.arguments[0].component()
        if argument.takes == "numbers":
            raise call.cannot_take(argument)
        name = f"{cls.function}({argument.variable})"
        return cls(name=name, variable=argument.variable, position=argument.position)

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.variable: "levels"}

    @property
    def is_one_number(self) -> bool:
        return False

    @property
    def all_steps(self) -> Self:
        """The sum of its steps' columns."""
        return replace(self, name=f"{self.function}({self.variable})", step=0)

    def check_place(self, target: Target | None, others: Sequence[Component]) -> None:
        if target in (None, "thresholds"):
            where = "a group term" if target is None else "cs()"
            problem = f"has one set of steps, so it cannot stand in {where}. Use the column alone there."
            raise self.position.refusal(f"{quote(self.name)} {problem}")
        if any(isinstance(other, Monotonic) for other in others):
            detail = f"{quote(self.name)} cannot interact with another mo(). Use one of them as a factor."
            raise self.position.refusal(detail)

    def width(self, frame: ModelFrame) -> int:
        return len(frame.variables[self.variable].levels) - 1

    def learn(self, frame: ModelFrame, counts: Floats) -> list[Self]:
        return [replace(self, name=f"{self.name}{j}", step=j) for j in range(1, self.width(frame) + 1)]

    def encode(self, frame: ModelFrame) -> Floats:
        codes = frame.codes[self.variable]
        return (codes >= self.step if self.step else codes).astype(np.float64)

    def describe_step(self, unit: float, levels: QuotedLevels) -> tuple[str, float]:
        first, *_, last = levels.values()
        return f"the average step in {self.variable}, from {first} up to {last}", 1

    def describe_zero(self, levels: QuotedLevels) -> str:
        return f"{self.variable} is {next(iter(levels.values()))}"
