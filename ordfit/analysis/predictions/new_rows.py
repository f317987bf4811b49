"""Predictions for new rows, from a stored fit."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from pydantic import Field

from ordfit.analysis.extrapolation import extrapolations
from ordfit.analysis.predictions import continuous
from ordfit.analysis.predictions.answers import Answers, Prediction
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
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Record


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
_HELD_SCALERS = 4  # the full blocks of a table need at most two: with known levels, and without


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
    predictor = RowPredictor(fit, options)
    answers = predictor.answers(table, pointer, limits, progress, parallel_map) if len(table) else None
    return Predictions(**dict(predictor.heading()), items=answers.items(fit.model) if answers else [])


class RowPredictor:
    """Answers one table after another, and keeps the work that they share. Threads may share one."""

    def __init__(self, fit: StoredFit, options: PredictionOptions) -> None:
        check_probs(options.scale, options.probs)
        self._fit, self._options = fit, options
        uncertainty = cache(partial(uncertainty_of, fit, options.draws, options.scale != "latent"))
        self._uncertainty = uncertainty
        self._scaler = lru_cache(_HELD_SCALERS)(
            lambda known_levels, rows: scaler_of(uncertainty(known_levels), options, separate=rows)
        )

    def heading(self) -> Scaled:
        """Refuses options that the fit cannot take."""
        return Scaled(**heading(self._uncertainty(False), self._options))

    def answers(
        self,
        table: Table,
        pointer: str = "",
        limits: Limits | None = None,
        progress: Callable[[float], None] = lambda _fraction: None,
        parallel_map: Map = map,
    ) -> Answers:
        """There must be at least one row."""
        model, groups = self._fit.model, self._options.groups
        predictors = with_groups(encode_new_rows(model, table, pointer), groups)
        known_levels = any((term.level != UNSEEN).any() for term in predictors.groups)
        distinct_of_row, distinct = distinct_rows(predictors)
        scaler = self._scaler(known_levels, min(len(distinct), continuous.MOST_NODES))  # more change nothing
        if limits is not None:
            uncertainty = scaler.uncertainty
            check_work(costs(model.structure, distinct).sum(), uncertainty, pointer, limits)
            check_work(len(distinct) * scaler.values_per_row / uncertainty.size, uncertainty, pointer, limits)
            scaler.check_size(len(table), pointer, limits)
        unknown, is_done = unknown_terms(distinct), np.zeros(len(distinct), bool)

        def answered(rows: Ints, predicted: Predicted) -> tuple[Ints, Answers]:
            is_done[rows] = True
            progress(int(np.count_nonzero(is_done)) / len(distinct))
            return rows, Answers.of(scaler, predicted, unknown[rows], pointer)

        rows, parts = zip(*scaler.summarise_rows(distinct, answered, parallel_map), strict=True)
        answers = Answers.join(parts)[np.concatenate(rows).argsort()[distinct_of_row]]
        if model.left_out or self._fit.limit is not None:
            known = blank_table(table, model.missing_values)
            answers = answers.with_nulls(scaler, Dependence.of(scaler, known, predictors, groups))
        return answers.with_extrapolations(extrapolations(model, table))


def scaler_of(uncertainty: Uncertainty, options: PredictionOptions, separate: int = 0) -> Scaler:
    """`separate` is the number of rows to come, if their answers will never be combined."""
    if options.cuts is not None and options.scale != "exceedance":
        detail = f"`cuts` applies to the scale `exceedance`, and not to `{options.scale}`."
        raise InvalidInput(Fault("/cuts", detail))
    settings = uncertainty, options.scale, options.probs, options.cuts
    if uncertainty.model.is_continuous and options.scale in continuous.SCALES:
        return continuous.ContinuousScaler(*settings, separate)
    return Scaler(*settings)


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
