"""A checked model: all that is needed to name its parameters and to encode new rows. It holds no rows."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from ordfit.data.labels import Label, spell
from ordfit.families.structure import Structure
from ordfit.likelihood.blocks import SLOPE_BLOCKS, SlopeBlock
from ordfit.likelihood.values import GroupTarget
from ordfit.model.frame import Variable
from ordfit.model.methods import AlgorithmName, MethodName, TermTestName
from ordfit.model.survey import Survey
from ordfit.model.terms.base import Component
from ordfit.model.terms.categorical import sum_coded
from ordfit.model.terms.group import Members
from ordfit.model.terms.monotonic import Monotonic
from ordfit.model.terms.smooth import Smooth

DEFAULT_CHAINS = 4
DEFAULT_DRAWS = 1000


@dataclass(frozen=True)
class DesignColumn:
    """The product of its learned components. A group term's intercept has none."""

    name: str  # such as `temperature=high:contact=yes`
    term: str  # such as `temperature:contact`
    components: tuple[Component, ...]
    mean: float = 0.0  # weighted
    sd: float = 0.0  # as if counts were expanded to rows, with divisor n − 1

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for component in self.components for name in component.variables))

    @property
    def is_spline(self) -> bool:
        return any(component.is_spline for component in self.components)

    @property
    def is_penalised(self) -> bool:
        return any(isinstance(one, Smooth) and one.is_penalised for one in self.components)


@dataclass(frozen=True)
class SmoothCurve:
    """The penalised columns of one curve of s(). Their coefficients are normal, with mean 0 and one SD."""

    name: str  # such as `s(age)` or `s(age):arm=new`
    block: SlopeBlock
    columns: tuple[int, ...]  # among the block's


@dataclass(frozen=True)
class MonotonicEffect:
    """The columns of one mo(), or of its product with other columns. Their coefficients have one sign."""

    column: DesignColumn  # their sum, whose slope is the average step
    block: SlopeBlock
    steps: tuple[int, ...]  # among the block's columns

    @property
    def ordered(self) -> str:
        """The name of the ordered predictor."""
        return next(one.variable for one in self.column.components if isinstance(one, Monotonic))


@dataclass(frozen=True)
class Group:
    """A group term with its levels and columns. Two terms may share a name, as in `(1 | g) + (0 + x | g)`."""

    name: str  # such as `judge` or `school:class`
    variables: tuple[str, ...]
    members: Members
    levels: tuple[Label, ...]  # with several variables, their labels joined by ":"
    columns: tuple[DesignColumn, ...]
    correlated: bool  # false with `||`, and with one coefficient
    has_centred_priors: bool = False  # its `sd` and `cor` priors are about its centred columns
    target: GroupTarget = "location"
    has_centred_effects: bool = False  # a prior holds the mean of its intercepts near 0

    @cached_property
    def level_of(self) -> dict[tuple[int, ...], int]:
        return {member: level for level, member in enumerate(zip(*self.members, strict=True))}


@dataclass(frozen=True)
class LeftOut:
    """A column of an interaction that an empty cell makes redundant, and that so has no coefficient.

    At every fitted row it is a weighted sum of other columns, whose coefficients take up its effect.
    """

    column: DesignColumn
    kind: str  # the class of parameter that it would have had: `b`, `b_cs`, `b_disc` or `sd`
    term: int | None  # for the last, its place among the group terms
    shares: dict[str, float]  # the weights of that sum, by the columns' names; "" is the constant
    cell: dict[str, Label]  # one combination of levels that no row shows


@dataclass(frozen=True)
class Prior:
    """A distribution with Stan's parameters, in the user's units. For an `sd` it is cut at zero."""

    distribution: str
    arguments: tuple[float, ...] = ()

    def __str__(self) -> str:
        arguments = ", ".join(f"{argument:.6g}" for argument in self.arguments)
        return f"{self.distribution}({arguments})" if arguments else self.distribution


@dataclass(frozen=True)
class SamplerSettings:
    """The sampler as requested: None is a setting that the caller left alone."""

    seed: int
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    algorithm: AlgorithmName | None = None

    @property
    def automatic(self) -> bool:
        """Whether the caller set nothing but the seed and the algorithm."""
        return self == SamplerSettings(self.seed, algorithm=self.algorithm)


@dataclass(frozen=True)
class Model:
    structure: Structure
    formula: str
    disc: str | None
    response: str
    categories: tuple[Label, ...]
    weights: str | None
    method: MethodName
    center: bool
    prior_only: bool
    interval: float
    test_parallel: bool
    sampler: SamplerSettings
    variables: tuple[Variable, ...]
    b: tuple[DesignColumn, ...]
    b_cs: tuple[DesignColumn, ...]
    b_disc: tuple[DesignColumn, ...]
    offsets: tuple[Component, ...]
    groups: tuple[Group, ...]
    priors: dict[str, Prior]  # by parameter; flat under ML. A joint prior stands at each of its parameters
    missing_values: dict[str, tuple[Label, ...]] = field(default_factory=dict)  # of the model's own columns
    left_out: tuple[LeftOut, ...] = ()
    test_terms: TermTestName = "wald"
    quadrature: int | None = None  # as requested
    survey: Survey | None = None
    # A continuous response's `categories` are intervals, which end at these; see `design.continuous`.
    cuts: tuple[float, ...] = ()
    distinct_values: int | None = None
    extremes: tuple[float, ...] = ()  # a continuous response's lowest and highest value
    thresholds_by: str | None = None  # the variable whose levels are the structure's threshold sets
    unseen_steps: tuple[dict[str, Label], ...] = ()  # the empty cells of f * mo(x) that the prior alone fills

    @property
    def design_df(self) -> float:
        """The degrees of freedom of tests and intervals: a survey's, and otherwise infinite."""
        return math.inf if self.survey is None else self.survey.df

    @property
    def is_continuous(self) -> bool:
        return bool(self.cuts)

    @property
    def threshold_labels(self) -> list[str]:
        """Of each cut, such as `unlikely|somewhat likely`."""
        labels = [spell(category) for category in self.categories]
        return [f"{below}|{above}" for below, above in pairwise(labels)]

    @property
    def groupings(self) -> list[str]:
        """The names of the group terms, each once."""
        return list(dict.fromkeys(group.name for group in self.groups))

    @property
    def has_discrimination(self) -> bool:
        """Whether d can be other than 1."""
        return bool(self.b_disc) or any(group.target == "discrimination" for group in self.groups)

    @cached_property
    def smooths(self) -> tuple[SmoothCurve, ...]:
        places = defaultdict(list)
        for block in SLOPE_BLOCKS:
            for j, column in enumerate(self.columns(block)):
                if isinstance(smooth := column.components[0], Smooth) and smooth.is_penalised:
                    places[smooth.curve_name, block].append(j)
        return tuple(SmoothCurve(name, block, tuple(own)) for (name, block), own in places.items())

    @cached_property
    def monotonic(self) -> tuple[MonotonicEffect, ...]:
        places = defaultdict(list)
        for block in SLOPE_BLOCKS:
            for j, column in enumerate(self.columns(block)):
                whole = tuple(
                    one.all_steps if isinstance(one, Monotonic) else one for one in column.components
                )
                if whole != column.components:
                    places[whole, block].append(j)
        effects = []
        for (components, block), own in places.items():
            steps, name = [self.columns(block)[j] for j in own], ":".join(one.name for one in components)
            mean, most_sd = sum(step.mean for step in steps), sum(step.sd for step in steps)
            column = DesignColumn(name, steps[0].term, components, mean, most_sd)
            effects.append(MonotonicEffect(column, block, tuple(own)))
        return tuple(effects)

    def columns(self, block: SlopeBlock) -> tuple[DesignColumn, ...]:
        return getattr(self, block.kind)

    @property
    def all_columns(self) -> list[DesignColumn]:
        """Of every block of slopes, and of every group term."""
        matrices = [*map(self.columns, SLOPE_BLOCKS), *(group.columns for group in self.groups)]
        return [column for columns in matrices for column in columns]

    @property
    def sum_coded(self) -> list[str]:
        """The factors that have sum contrasts in some term."""
        return sum_coded(component for column in self.all_columns for component in column.components)

    @property
    def with_left_out(self) -> "Model":
        """With every column that the formula asks for."""

        def own(kind: str, term: int | None = None) -> tuple[DesignColumn, ...]:
            return tuple(one.column for one in self.left_out if (one.kind, one.term) == (kind, term))

        slopes: dict[str, Any] = {block.kind: self.columns(block) + own(block.kind) for block in SLOPE_BLOCKS}
        groups = (replace(g, columns=g.columns + own("sd", term)) for term, g in enumerate(self.groups))
        return replace(self, **slopes, groups=tuple(groups), left_out=())

    def beside(self, left_out: LeftOut) -> tuple[DesignColumn, ...]:
        """The columns of the linear predictor, or of the group term, that it was left out of."""
        if left_out.term is not None:
            return self.groups[left_out.term].columns
        return self.b_disc if left_out.kind == "b_disc" else self.b + self.b_cs

    def variable(self, name: str) -> Variable:
        return next(variable for variable in self.variables if variable.name == name)
