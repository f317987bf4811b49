"""The table of parameter blocks. A model's parameters come in this order wherever they form one vector."""

from dataclasses import dataclass
from typing import Literal

from ordfit.arrays import Floats
from ordfit.likelihood.values import Predictors

ParameterClass = Literal[
    "threshold", "b", "b_cs", "b_disc", "simplex", "sd", "sd_disc", "cor", "cor_disc", "sd_smooth"
]
Constraint = Literal["thresholds", "real", "simplex", "positive", "correlation"]
Target = Literal["location", "thresholds", "discrimination"]  # what a term adds to: η, each τₖ, or log d


@dataclass(frozen=True)
class Block:
    """One class of parameters. Its constraint decides which priors it can take."""

    kind: ParameterClass
    constraint: Constraint


@dataclass(frozen=True)
class SlopeBlock(Block):
    """The slopes of one design matrix. `Parameters` holds their values, and `Model` their columns, in the
    field that `kind` names.
    """

    matrix: str  # the field of `Predictors`
    target: Target

    @property
    def is_by_threshold(self) -> bool:
        """Whether each column has a slope at every threshold."""
        return self.target == "thresholds"

    def design(self, predictors: Predictors) -> Floats:
        return getattr(predictors, self.matrix)

    def shape(self, columns: int, thresholds: int) -> tuple[int, ...]:
        return (columns, thresholds) if self.is_by_threshold else (columns,)


THRESHOLDS = Block("threshold", "thresholds")
SLOPE_BLOCKS = (
    SlopeBlock("b", "real", "x", "location"),
    SlopeBlock("b_cs", "real", "cs", "thresholds"),
    SlopeBlock("b_disc", "real", "disc", "discrimination"),
)
SIMPLEXES = Block("simplex", "simplex")
GROUP_SDS = {"location": Block("sd", "positive"), "discrimination": Block("sd_disc", "positive")}  # by target
GROUP_CORRELATIONS = {
    "location": Block("cor", "correlation"),
    "discrimination": Block("cor_disc", "correlation"),
}
EFFECT_CLASSES = {"location": "r", "discrimination": "r_disc"}  # of the single random effects
SMOOTH_SDS = Block("sd_smooth", "positive")
BLOCKS = {
    block.kind: block
    for block in (
        THRESHOLDS,
        *SLOPE_BLOCKS,
        SIMPLEXES,
        *GROUP_SDS.values(),
        *GROUP_CORRELATIONS.values(),
        SMOOTH_SDS,
    )
}
