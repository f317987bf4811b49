"""Which answers the data cannot determine: those that rest on an empty cell, or on an infinite estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordfit.analysis.predictions.at_limits import at_limits
from ordfit.analysis.predictions.scales import Scaler
from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.likelihood.probabilities import Groups
from ordfit.likelihood.values import UNSEEN, Predictors
from ordfit.model.design.empty_cells import ROUNDING, departures
from ordfit.model.design.encoding import read_frame
from ordfit.model.spec import Model
from ordfit.wording import listing

_MOST_AT_LIMIT = 0.1  # of an average's rows, whose doubt its standard error may leave out
_WHOLLY = 1 - 1e-9  # of them, after rounding

_LEFT_OUT = "The data cannot determine this: it rests on a combination of {names} that no row shows."
_FREE = (
    "The data cannot determine this: it rests on a coefficient that separation leaves without an estimate."
)
_AT_LIMIT = (
    "Separation puts some probabilities here at 0 or 1. What rests on those is given as its limit, which "
    "has no standard error or interval, and may follow from very few observations."
)
_PARTLY_AT_LIMIT = (
    "Separation puts {share} of the rows at their limit, and the standard error takes that as known."
)


@dataclass(frozen=True)
class Dependence:
    """How each of some answers rests on what has no estimate."""

    left_out: Floats  # see `dependence`
    infinite: Floats  # (answers, any number): likewise, for the directions of a fit's `limit`
    at_limit: (
        Floats  # (answers, entries or 1): the share of each entry's rows that separation holds at an end
    )

    @classmethod
    def of(cls, scaler: Scaler, table: Table, rows: Predictors, groups: Groups) -> Self:
        left_out = dependence(scaler.uncertainty.model, table, rows, groups, scaler.scale == "latent")
        return cls(left_out, *at_limits(scaler, rows))

    def __getitem__(self, answers: Ints) -> Self:
        return type(self)(*(values[answers] for values in vars(self).values()))

    def summed(self, shares: Floats) -> Self:
        """As one answer."""
        return type(self)(*((shares @ values)[None] for values in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def contrast(cls, sides: Sequence[Self]) -> Self:
        """The second less the first; of four, the difference of two such differences."""
        if len(sides) == 4:
            sides = [cls.contrast(sides[:2]), cls.contrast(sides[2:])]
        before, after = sides
        changes = _difference(before.left_out, after.left_out), _difference(before.infinite, after.infinite)
        return cls(*changes, np.maximum(before.at_limit, after.at_limit))

    @property
    def is_determined(self) -> Mask:
        return is_determined(self.left_out) & is_determined(self.infinite)

    @property
    def has_interval(self) -> Mask:
        """(entries or 1, answers)."""
        return (self.at_limit.T <= _MOST_AT_LIMIT) & self.is_determined

    @property
    def is_at_an_end(self) -> Mask:
        """(entries or 1, answers): of a contrast, on some side."""
        return self.at_limit.T > _WHOLLY

    def note(self, model: Model, answer: int) -> str:
        if (left_out := self.left_out[answer]).any():
            names = list(
                dict.fromkeys(name for j in np.flatnonzero(left_out) for name in model.left_out[j].cell)
            )
            return _LEFT_OUT.format(names=listing(names))
        if self.infinite[answer].any():
            return _FREE
        share = self.at_limit[answer].max()
        return _AT_LIMIT if share > _MOST_AT_LIMIT else _PARTLY_AT_LIMIT.format(share=f"{100 * share:.2g}%")


def dependence(model: Model, table: Table, rows: Predictors, groups: Groups, is_latent: bool) -> Floats:
    """(rows, left out): what one unit of each left-out coefficient would add to each row's answer.

    η is linear in the slopes, so there it can cancel in a contrast. Any other is NaN, which cannot.
    """
    if not model.left_out:
        return np.zeros((len(table), 0))
    found = departures(model, read_frame(model, RequestTable(table, "")))
    for values, one in zip(found.T, model.left_out, strict=True):
        in_disc = one.kind == "b_disc" or (
            one.term is not None and model.groups[one.term].target != "location"
        )
        if (is_latent and in_disc) or (groups == "zero" and one.term is not None):
            values[:] = 0
        elif is_latent and one.term is not None:
            values[rows.groups[one.term].level == UNSEEN] = 0
        if not is_latent or one.term is not None:
            values[values != 0] = np.nan
    return found


def _difference(before: Floats, after: Floats) -> Floats:
    return np.where(np.isclose(after, before, rtol=ROUNDING, atol=0), 0, after - before)


def is_determined(dependence: Floats) -> Mask:
    return np.logical_not(dependence.any(axis=1))
