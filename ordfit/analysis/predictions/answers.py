"""The answers for some rows, as arrays. A reply has an item for each row, and a scored table a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ordfit.analysis.predictions.estimability import Dependence
from ordfit.analysis.predictions.scales import Scaler
from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.labels import Label
from ordfit.errors import Fault, InvalidInput
from ordfit.likelihood.probabilities import Predicted
from ordfit.model.spec import Model
from ordfit.results.schema import Record
from ordfit.wording import listing

NO_CATEGORY = -1


class Prediction(Record):
    """One row. Each list has an entry for each of the answer's `labels`.

    The entries are null where the data cannot determine them, as in an empty cell. Under separation an
    `estimate` may be a limit, with the others null. See `note`.
    """

    estimate: list[float | None]
    se: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    most_likely: Label | None
    """The category with the highest probability, whatever the scale. Null for a contrast."""
    averaged_over: list[str]
    """The groupings whose effects were averaged over their distribution."""
    crossing: bool
    """Whether cumulative curves cross here, so that the model defines no distribution: see `note`."""
    extrapolated: bool = False
    """Whether a predictor lies outside the fitted data: see `note`."""
    note: str | None


@dataclass(frozen=True)
class Answers:
    """The first axis of each array runs over the rows."""

    figures: Floats  # (rows, 4, entries), in the order of `Estimates`; NaN where there is none
    likeliest: Ints  # a category from zero, or NO_CATEGORY
    averaged_over: NDArray[np.object_]  # tuples of groupings
    crossing: Mask
    extrapolated: Mask
    notes: NDArray[np.object_]  # text, which may be empty

    @classmethod
    def of(
        cls, scaler: Scaler, predicted: Predicted, unknown: Mask, pointer: str, contrast: bool = False
    ) -> Self:
        """`unknown` is (rows, group terms)."""
        uncertainty, model = scaler.uncertainty, scaler.uncertainty.model
        with np.errstate(all="ignore"):
            figures = scaler.figures(predicted, contrast).transpose(2, 0, 1)
        if not np.isfinite(figures).all():
            detail = "The predictors are too large to predict from. Give values nearer the fitted ones."
            raise InvalidInput(Fault(pointer, detail))
        rows = len(figures)
        likeliest = uncertainty.point_estimate(predicted.probability).argmax(axis=0)
        crossed = uncertainty.point_estimate(predicted.crossed.astype(float))
        averaged_over, notes = _averaging(model, unknown)
        for row in np.flatnonzero(crossed):
            notes[row] = f"{notes[row]} {_crossing_note(float(crossed[row]))}".strip()
        likeliest = np.full(rows, NO_CATEGORY) if contrast else likeliest
        return cls(figures, likeliest, averaged_over, crossed > 0, np.zeros(rows, bool), notes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def with_nulls(self, scaler: Scaler, depends: Dependence) -> Self:
        """With no figures, and a note, for what rests on a left-out or infinite coefficient."""
        is_determined, is_kept = depends.is_determined, depends.has_interval.T
        figures, notes = np.where(is_kept[:, None], self.figures, np.nan), self.notes.copy()
        for row in np.flatnonzero(~is_determined | depends.at_limit.any(axis=1)).tolist():
            note = depends.note(scaler.uncertainty.model, row)
            notes[row] = f"{note} {notes[row]}".strip() if is_determined[row] else note
            if is_determined[row]:
                figures[row, 0] = scaler.at_ends(self.figures[row, 0], ~is_kept[row])
        likeliest = np.where(is_determined, self.likeliest, NO_CATEGORY)
        crossing = self.crossing & is_determined
        return replace(self, figures=figures, likeliest=likeliest, crossing=crossing, notes=notes)

    def with_extrapolations(self, outside: Mapping[int, str]) -> Self:
        """With a flag and a note on the rows that lie outside the fitted data."""
        extrapolated, notes = self.extrapolated.copy(), self.notes.copy()
        for row, note in outside.items():
            extrapolated[row], notes[row] = True, f"{note} {notes[row]}".strip()
        return replace(self, extrapolated=extrapolated, notes=notes)

    def items(self, model: Model) -> list[Prediction]:
        is_null, categories = np.isnan(self.figures), [*model.categories, None]
        figures = np.where(is_null, np.array(None), self.figures) if is_null.any() else self.figures
        columns = figures, self.likeliest, self.averaged_over, self.crossing, self.extrapolated, self.notes
        return [
            Prediction(
                estimate=estimate,
                se=se,
                lower=lower,
                upper=upper,
                most_likely=categories[likeliest],
                averaged_over=list(averaged_over),
                crossing=crossing,
                extrapolated=extrapolated,
                note=note or None,
            )
            for (estimate, se, lower, upper), likeliest, averaged_over, crossing, extrapolated, note in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]


def _averaging(model: Model, unknown: Mask) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Each row's groupings that were averaged over, and the note that says so."""
    groupings, notes = np.empty(len(unknown), object), np.full(len(unknown), "", object)
    groupings.fill(())
    pending = unknown.any(axis=1)
    while pending.any():
        terms = unknown[pending.argmax()]
        alike = (unknown == terms).all(axis=1)
        names = np.empty((), object)  # so that NumPy takes the tuple for one value
        names[()] = own = tuple(dict.fromkeys(model.groups[term].name for term in np.flatnonzero(terms)))
        groupings[alike] = names
        notes[alike] = f"Averaged over the distribution of the effects of {listing(own)}, as for a new level."
        pending &= ~alike
    return groupings, notes


def _crossing_note(share: float) -> str:
    where = "" if share == 1 else f" in {100 * share:.3g}% of the draws"
    return (
        f"The cumulative curves cross here{where}, so the category between them has no probability. "
        "Do not rely on this answer: a sequential family has no such limit."
    )
