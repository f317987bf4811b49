"""Predictions for new rows, from a stored fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ordfit.analysis.extrapolation import extrapolations
from ordfit.analysis.predictions import continuous
from ordfit.analysis.predictions.estimability import Dependence
from ordfit.analysis.predictions.scales import Cuts, Probs, Scale, Scaler, check_probs
from ordfit.analysis.uncertainty import Uncertainty, uncertainty_of
from ordfit.arrays import Ints, Map
from ordfit.data.labels import Label, meaning
from ordfit.data.markers import blank_table
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.likelihood.collapse import distinct_rows
from ordfit.likelihood.probabilities import (
    MOST_DRAWS,
    Groups,
    Predicted,
    costs,
    unknown_terms,
    with_groups,
)
from ordfit.likelihood.values import UNSEEN
from ordfit.limits import Limits
from ordfit.model.design.encoding import encode_new_rows
from ordfit.model.request import DataRequest, Request
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Record
from ordfit.wording import listing


class PredictionOptions(Request):
    scale: Scale = Field(
        "probability",
        description="`probability`: of each category. `cumulative`: of each category or a lower one. "
        "`conditional`: the family's ratio at each threshold. `latent`: the linear predictor. "
        "`exceedance`: of a higher category. `mean` and `quantile`: of the response's own numbers, or of "
        "1 to K.",
    )
    probs: Probs | None = Field(None, description="The probabilities of `quantile`: the median unless set.")
    cuts: Cuts | None = Field(
        None, description="The response's values at which to give `exceedance`: all but the top unless set."
    )
    groups: Groups = Field(
        "conditional",
        description="`conditional`: a known level's own effect, or the average over the groups' distribution "
        "for an unseen or absent one. `zero`: no random effects. `marginal`: that average for every row.",
    )
    draws: int | None = Field(
        None, ge=2, le=MOST_DRAWS, description="Use at most this many posterior draws, evenly spaced."
    )


class PredictionRequest(DataRequest, PredictionOptions):
    """The rows to predict, which need no response: either `data` or `dataset`."""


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


class Scaled(Record):
    """What the items of an answer are measured in."""

    categories: list[Label]
    scale: Scale
    labels: list[str]
    """What each entry of an item's lists stands for."""
    groups: Groups
    interval: float
    draws: int | None
    """The posterior draws used. Null for maximum likelihood."""


class Predictions(Scaled):
    items: list[Prediction]
    """One for each row, in order."""


DEFAULTS = PredictionOptions()


def predict(
    fit: StoredFit,
    table: Table,
    options: PredictionOptions = DEFAULTS,
    pointer: str = "/predict",
    limits: Limits | None = None,
    progress: Callable[[float], None] = lambda _fraction: None,
    parallel_map: Map = map,
) -> Predictions:
    """A row's answer does not depend on the other rows, so neither does the number of draws."""
    check_probs(options.scale, options.probs)
    predictors = with_groups(encode_new_rows(fit.model, table, pointer), options.groups)
    known_levels = any((term.level != UNSEEN).any() for term in predictors.groups)
    uncertainty = uncertainty_of(fit, options.draws, options.scale != "latent", known_levels)
    if not len(table):
        return Predictions(**heading(uncertainty, options), items=[])
    distinct_of_row, distinct = distinct_rows(predictors)
    scaler = scaler_of(uncertainty, options, separate=len(distinct))
    if limits is not None:
        check_work(costs(fit.model.structure, distinct).sum(), uncertainty, pointer, limits)
        check_work(len(distinct) * scaler.values_per_row / uncertainty.size, uncertainty, pointer, limits)
        scaler.check_size(len(table), pointer, limits)
    unknown, done = unknown_terms(distinct), set[int]()

    def described(rows: Ints, predicted: Predicted) -> list[Prediction]:
        done.update(rows.tolist())
        progress(len(done) / len(distinct))
        return describe(scaler, predicted, unknown[rows], pointer)

    answers = scaler.summarise_rows(distinct, described, parallel_map)
    items = [answers[one] for one in distinct_of_row.tolist()]
    if fit.model.left_out or fit.limit is not None:
        known = blank_table(table, fit.model.missing_values)
        items = with_nulls(scaler, items, Dependence.of(scaler, known, predictors, options.groups))
    return Predictions(**heading(uncertainty, options), items=with_extrapolations(fit.model, items, table))


def scaler_of(uncertainty: Uncertainty, options: PredictionOptions, separate: int = 0) -> Scaler:
    """`separate` is the number of rows to come, if their answers will never be combined."""
    if options.cuts is not None and options.scale != "exceedance":
        detail = f"`cuts` applies to the scale `exceedance`, and not to `{options.scale}`."
        raise InvalidInput(Fault("/cuts", detail))
    settings = uncertainty, options.scale, options.probs, options.cuts
    if uncertainty.model.is_continuous and options.scale in continuous.SCALES:
        return continuous.ContinuousScaler(*settings, separate)
    return Scaler(*settings)


def with_extrapolations(model: Model, items: list[Prediction], table: Table) -> list[Prediction]:
    """With a flag and a note on the items whose rows lie outside the fitted data."""
    items = list(items)
    for row, note in extrapolations(model, table).items():
        notes = f"{note} {items[row].note or ''}".strip()
        items[row] = items[row].model_copy(update={"extrapolated": True, "note": notes})
    return items


def check_work(values_per_draw: float, uncertainty: Uncertainty, pointer: str, limits: Limits) -> None:
    advice = "Ask for fewer at a time" + ("." if uncertainty.draws is None else ", or set `draws` lower.")
    work = int(values_per_draw * uncertainty.size)
    limits.check("analysis_values", work, pointer, "These predictions take about {} probabilities", advice)


def heading(uncertainty: Uncertainty, options: PredictionOptions) -> dict[str, Any]:
    """The fields of `Scaled`."""
    model, scaler = uncertainty.model, scaler_of(uncertainty, options)
    has_every_value = model.is_continuous and options.scale == "exceedance" and options.cuts is None
    return {
        "categories": list(map(meaning, scaler.scores.tolist()) if has_every_value else model.categories),
        "scale": options.scale,
        "labels": scaler.labels,
        "groups": options.groups,
        "interval": model.interval,
        "draws": uncertainty.draws,
    }


def describe(
    scaler: Scaler,
    predicted: Predicted,
    unknown: NDArray[np.bool_],
    pointer: str,
    contrast: bool = False,
) -> list[Prediction]:
    """An item for each predicted row. `unknown` is (rows, group terms)."""
    uncertainty, model = scaler.uncertainty, scaler.uncertainty.model
    with np.errstate(all="ignore"):
        figures = scaler.figures(predicted, contrast)
    if not np.isfinite(figures).all():
        detail = "The predictors are too large to predict from. Give values nearer the fitted ones."
        raise InvalidInput(Fault(pointer, detail))
    likeliest = uncertainty.point_estimate(predicted.probability).argmax(axis=0).tolist()
    crossed = uncertainty.point_estimate(predicted.crossed.astype(float)).tolist()
    items = []
    for row, (estimate, se, lower, upper) in enumerate(figures.transpose(2, 0, 1).tolist()):
        averaged = list(dict.fromkeys(model.groups[term].name for term in np.flatnonzero(unknown[row])))
        item = Prediction(
            estimate=estimate,
            se=se,
            lower=lower,
            upper=upper,
            most_likely=None if contrast else model.categories[likeliest[row]],
            averaged_over=averaged,
            crossing=crossed[row] > 0,
            note=" ".join(_notes(averaged, crossed[row])) or None,
        )
        items.append(item)
    return items


def with_nulls(scaler: Scaler, items: list[Prediction], depends: Dependence) -> list[Prediction]:
    """With nulls and a note for what rests on a left-out or infinite coefficient."""
    items, is_determined, has_interval = list(items), depends.is_determined, depends.has_interval
    for row in np.flatnonzero(~is_determined | depends.at_limit.any(axis=1)).tolist():
        item, note = items[row], depends.note(scaler.uncertainty.model, row)
        kept = np.broadcast_to(has_interval[:, row], len(item.estimate))
        changes: dict[str, Any] = {
            name: [
                value if is_kept else None for value, is_kept in zip(getattr(item, name), kept, strict=True)
            ]
            for name in ("estimate", "se", "lower", "upper")
        }
        if is_determined[row]:
            changes |= {
                "estimate": scaler.at_ends(item.estimate, ~kept),
                "note": f"{note} {item.note or ''}".strip(),
            }
        else:
            changes |= {"most_likely": None, "crossing": False, "note": note}
        items[row] = item.model_copy(update=changes)
    return items


def _notes(averaged: list[str], crossed: float) -> Iterator[str]:
    if averaged:
        yield f"Averaged over the distribution of the effects of {listing(averaged)}, as for a new level."
    if crossed:
        where = "" if crossed == 1 else f" in {100 * crossed:.3g}% of the draws"
        yield (
            f"The cumulative curves cross here{where}, so the category between them has no probability. "
            "Do not rely on this answer: a sequential family has no such limit."
        )
