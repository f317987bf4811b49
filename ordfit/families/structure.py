"""The form of a model, apart from its predictors."""

from dataclasses import dataclass
from typing import Literal

FamilyName = Literal["cumulative", "sratio", "cratio", "acat"]
LinkName = Literal["logit", "probit", "cloglog", "loglog", "cauchit"]
ThresholdStructure = Literal["flexible", "equidistant", "symmetric"]


@dataclass(frozen=True)
class ThresholdSet:
    """The thresholds of the rows at one level of `thresholds_by`: one between each two of its categories."""

    categories: tuple[int, ...]  # in order, from zero
    empty: tuple[int, ...] = ()  # those of them that no row shows, where that makes their probability zero


@dataclass(frozen=True)
class Structure:
    family: FamilyName
    link: LinkName
    categories: int
    thresholds: ThresholdStructure = "flexible"
    sets: tuple[ThresholdSet, ...] = ()  # with none, all rows share thresholds between all the categories
