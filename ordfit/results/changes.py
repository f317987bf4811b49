"""Which change in the predictors a design column's coefficient measures, in words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ordfit.model.spec import DesignColumn, Model, Part
from ordfit.model.wording import quote


@dataclass(frozen=True)
class Change:
    """One step is a plain effect, and several an interaction. With none, the column has no reading alone."""

    steps: tuple[str, ...]  # such as `each unit more of gpa`
    conditions: tuple[str, ...]  # such as `contact is "no"`


class Changes:
    """Reads each column in the light of all the others in its linear predictor."""

    def __init__(self, model: Model, columns: Sequence[DesignColumn], offsets: Sequence[Part] = ()) -> None:
        self._references = {
            variable.name: variable.levels[0] for variable in model.variables if variable.levels
        }
        self._terms = {column.term: column for column in columns}  # one column stands for each term
        # How each variable enters; None is as levels.
        self._forms: dict[str, set[str | None]] = defaultdict(set)
        # Each (term, variable) with a column for the reference too.
        self._uncontrasted: set[tuple[str, str]] = set()
        for term, parts in [*((column.term, column.parts) for column in columns), ("", tuple(offsets))]:
            for part in parts:
                self._forms[part.variable].add(part.name if part.level is None else None)
                if part.level is not None and part.level == self._references[part.variable]:
                    self._uncontrasted.add((term, part.variable))

    def of(self, column: DesignColumn) -> Change:
        moved = [part for part in column.parts if (column.term, part.variable) not in self._uncontrasted]
        if not moved or any(len(self._forms[part.variable]) > 1 for part in moved):
            return Change((), ())
        conditions = {
            part.variable: f"{part.variable} is {quote(part.level)}"
            for part in column.parts
            if part not in moved
        }
        # Any other term that holds all the moved variables moves too, unless the rest of it is zero.
        for other in self._terms.values():
            if other.term == column.term or not all(part.variable in other.variables for part in moved):
                continue
            rest = [part for part in other.parts if part.variable not in column.variables]
            zeros = {part.variable: zero for part in rest if (zero := self._zero(other.term, part))}
            if not zeros:
                return Change((), ())
            conditions |= zeros
        return Change(tuple(map(self._step, moved)), tuple(conditions.values()))

    def _step(self, part: Part) -> str:
        if part.level is not None:
            return f"{part.variable} {quote(part.level)} rather than {quote(self._references[part.variable])}"
        functions = [step.function for step in part.steps]
        if functions == ["log"]:
            return f"each multiplication of {part.variable} by e (about 2.72)"
        if functions == ["scale"]:
            return f"each standard deviation ({part.steps[0].scales[0]:.3g}) more of {part.variable}"
        return f"each unit more of {part.name}"

    def _zero(self, term: str, part: Part) -> str | None:
        """When all of a term's columns vanish on account of this variable, if they ever do."""
        if (term, part.variable) in self._uncontrasted or len(self._forms[part.variable]) > 1:
            return None
        if part.level is not None:
            return f"{part.variable} is {quote(self._references[part.variable])}"
        if [step.function for step in part.steps] == ["scale"]:
            return f"{part.variable} is at its mean"
        return f"{part.name} is 0"
