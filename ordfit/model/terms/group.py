"""(1 + x | g): random effects. Each level of g has its own coefficients of the terms on the left."""

from dataclasses import dataclass

from ordfit.arrays import Ints
from ordfit.data.labels import Label, spell
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.values import GroupTarget
from ordfit.limits import Limits
from ordfit.model.frame import ModelFrame
from ordfit.model.terms.base import Term
from ordfit.wording import quote

Members = tuple[tuple[int, ...], ...]  # (variables, levels): indices among each variable's levels


@dataclass(frozen=True)
class GroupTerm:
    variables: tuple[str, ...]
    terms: tuple[Term, ...]
    intercept: bool
    correlated: bool
    target: GroupTarget

    @property
    def name(self) -> str:
        return ":".join(self.variables)

    def learn_levels(self, frame: ModelFrame, limits: Limits) -> tuple[Ints, Members, tuple[Label, ...]]:
        """Each row's level, each level's members and its label. `g:h` has the pairs that occur."""
        codes = [frame.codes[name] for name in self.variables]
        labels = [frame.variables[name].levels for name in self.variables]
        level, size = (codes[0], len(labels[0])) if len(codes) == 1 else rank_rows(codes, frame.rows)
        limits.check("group_levels", size, "/formula", f"The group {quote(self.name)} has {{}} levels")
        if len(codes) == 1:
            return level, (tuple(range(size)),), labels[0]
        first = representatives(level, size)
        members = tuple(tuple(column[first].tolist()) for column in codes)
        spelled = [[spell(own[code]) for code in member] for own, member in zip(labels, members, strict=True)]
        return level, members, tuple(map(":".join, zip(*spelled, strict=True)))
