"""What every kind of term provides. docs/contributing.md walks through adding one.

A term is a product of components: `log(dose):arm` has two. The components say what its design columns hold,
and the term says where they go. Every kind is linear in its columns' coefficients, so those columns are its
Jacobian. A kind may tie those coefficients together: mo() gives them one sign, and s() one SD.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import ClassVar, Literal, Protocol, Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.column import Mask
from ordfit.data.labels import Label
from ordfit.errors import InvalidInput, Position
from ordfit.likelihood.blocks import Target
from ordfit.model.frame import ModelFrame, Variable
from ordfit.wording import quote

Input = Literal["numbers", "levels", "either"]  # with the last, the variable's values decide
QuotedLevels = Mapping[Label, str]  # a factor's levels as a sentence writes them, the reference first

KINDS: dict[str, type["TermKind"]] = {}  # by `function`


class TermKind:
    function: ClassVar[str]  # its name in a formula, and in a stored model
    hints: ClassVar[Mapping[str, str]] = {}  # a function that is refused → what to write instead

    def __init_subclass__(cls) -> None:
        if "function" in vars(cls) and KINDS.setdefault(cls.function, cls) is not cls:
            raise TypeError(f"Two kinds of term are called {cls.function}().")


def hint_for(refused: str) -> str | None:
    return next((kind.hints[refused] for kind in KINDS.values() if refused in kind.hints), None)


@dataclass(frozen=True, kw_only=True)
class Component(TermKind, ABC):
    """A variable, or a function of one. As it is read it may stand for several design columns, and `learn`
    makes a copy for each.
    """

    takes: ClassVar[Input]
    is_basis: ClassVar[bool] = False  # its columns mean something only together, so it is shown as a curve
    is_spline: ClassVar[bool] = False  # a basis whose coefficients reports and plots leave out

    name: str  # as R would print it, without backticks; after `learn`, the name of its column
    variable: str  # the first, if it reads several
    position: Position = field(default=Position("", 0), compare=False)  # of the variable in the formula

    @classmethod
    def read(cls, call: "Call") -> Self:
        """From its call in a formula, whose faults it refuses."""
        raise NotImplementedError

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def inputs(self) -> dict[str, Input]:
        """How it reads each of its variables."""
        return dict.fromkeys(self.variables, self.takes)

    @property
    def is_one_number(self) -> bool:
        return self.takes != "levels" and not self.is_basis

    @property
    def has_far_values(self) -> bool:
        """Whether a learned basis reaches so far that rounding may hide its curve among the other rows."""
        return False

    @property
    def learned(self) -> dict[str, object]:
        """The fields that its kind adds. An `argument` and `operands` are stored as components."""
        common = ("name", "variable", "position", "argument", "operands")
        return {own.name: getattr(self, own.name) for own in fields(self) if own.name not in common}

    def typed(self, factors: frozenset[str]) -> "Component":
        """What it is, once the data have shown which variables are factors."""
        return self

    def check_place(self, target: Target | None, others: Sequence["Component"]) -> None:
        """Refuses to stand in a term of this target, or with None in a group term, times those others."""

    def in_discrimination(self) -> Self:
        """What it is in `disc`, where the point at which its columns are 0 sets the latent scale."""
        return self

    def width(self, frame: ModelFrame) -> int:
        """How many copies `learn` makes. It is checked against the limits before they are made."""
        return 1

    def learn(self, frame: ModelFrame, counts: Floats) -> list[Self]:
        """A copy for each design column, which holds all that it needs to know of the fitted rows."""
        return [self]

    def contrasts(self, columns: list[Self]) -> list[Self]:
        """What stands for the learned columns where other terms span their sum."""
        return columns

    @abstractmethod
    def encode(self, frame: ModelFrame) -> Floats | Mask:
        """The column of a learned copy, at fitted rows or at new ones."""

    def ends(self, variables: Mapping[str, Variable]) -> Floats:
        """A learned number's values at the two ends of the fitted data."""
        variable = variables[self.variable]
        extremes = {variable.name: np.array([variable.minimum, variable.maximum])}
        return np.asarray(self.encode(ModelFrame(2, variables, lambda *_: None, extremes)), np.float64)

    def marks_one_of(self, levels: Sequence[Label]) -> bool:
        """Whether it is the indicator of one of these levels of its variable."""
        return False

    @property
    def in_equation(self) -> str:
        return self.name

    def describe_step(self, unit: float, levels: QuotedLevels) -> tuple[str, float]:
        """A change for its coefficient to be read by: in words, and in units of the column.

        `unit` is a power of ten that suits the column's SD.
        """
        return f"each {'unit' if unit == 1 else f'{unit:,.12g} units'} more of {self.name}", unit

    def describe_zero(self, levels: QuotedLevels) -> str:
        return f"{self.name} is 0"

    def describe_one(self, levels: QuotedLevels) -> str:
        return f"{self.name} is 1"


@dataclass(frozen=True)
class Term(TermKind):
    """A term of the location, the linear predictor η. Subclasses send their columns elsewhere."""

    target: ClassVar[Target] = "location"
    has_coefficients: ClassVar[bool] = True
    misplaced: ClassVar[str] = ""  # advice for one that stands inside another term

    components: tuple[Component, ...]  # in the order in which the formula first names them

    @classmethod
    def read(cls, call: "Call") -> Iterable[frozenset[Component]]:
        """The components of each term that the call stands for."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return ":".join(component.name for component in self.components)


class Argument(Protocol):
    """An argument of a call, which the kind reads as numbers, as one component or as a sum of terms."""

    @property
    def keyword(self) -> str | None: ...
    @property
    def position(self) -> Position: ...
    def number(self) -> str | None: ...
    def whole(self, subject: str, least: int, most: int) -> int: ...
    def numbers(self) -> list[float]: ...
    def component(self) -> Component: ...
    def terms(self) -> list[frozenset[Component]]: ...


@dataclass(frozen=True)
class Call:
    function: str
    position: Position
    arguments: Sequence[Argument]

    def expect(self, arguments: int, usage: str) -> None:
        """So many arguments, none of them named."""
        if len(self.arguments) != arguments or any(argument.keyword for argument in self.arguments):
            raise self.misused(usage)

    def bind(self, names: Sequence[str], usage: str, by_position: int) -> dict[str, Argument]:
        """Match arguments as R does: by name, and the rest in order. The first of `names` is required."""
        bound = {argument.keyword: argument for argument in self.arguments if argument.keyword}
        for keyword, argument in bound.items():
            if keyword not in names:
                detail = f"{self.function}() has no argument {quote(keyword)}. It takes {usage}."
                raise argument.position.refusal(detail)
        free = [name for name in names[:by_position] if name not in bound]
        bound.update(zip(free, (each for each in self.arguments if not each.keyword), strict=False))
        if len(bound) < len(self.arguments) or names[0] not in bound:
            raise self.misused(usage)
        return bound

    def misused(self, usage: str) -> InvalidInput:
        return self.position.refusal(f"{self.function}() takes {usage}.")

    def cannot_take(self, argument: Component) -> InvalidInput:
        detail = f"{self.function}() cannot take {quote(argument.name)}. Give it a column."
        return self.position.refusal(detail)
