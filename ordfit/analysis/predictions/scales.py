"""The scales of an answer. Three are summaries of the category probabilities, taken after any averaging."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise, starmap
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import logit

from ordfit.analysis.intervals import Estimates, logits
from ordfit.analysis.predictions.averages import Averager, add
from ordfit.analysis.predictions.delta_averages import DeltaAverager
from ordfit.analysis.predictions.evaluation import RowSummaries, Summarise, evaluate
from ordfit.analysis.predictions.reduced_steps import can_reduce
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Answer, Floats, Ints, Map, chunks
from ordfit.data.column import Mask
from ordfit.data.labels import meaning, spell
from ordfit.errors import Fault, InvalidInput
from ordfit.families import family_of
from ordfit.families.base import running_sum
from ordfit.likelihood import probabilities
from ordfit.likelihood.probabilities import Predicted, above
from ordfit.likelihood.values import Parameters, Predictors
from ordfit.limits import Limits
from ordfit.model.design.continuous import spelled
from ordfit.model.spec import Model

Scale = Literal["probability", "cumulative", "conditional", "latent", "exceedance", "mean", "quantile"]
Probs = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1, max_length=20)]
Cuts = Annotated[list[float], Field(min_length=1, max_length=1000, fail_fast=True)]
Parts = Iterable[tuple[Predictors, Floats]]
"""Rows a chunk at a time, with each one's share of a mixture."""

_FIGURES = 4  # of each entry: its estimate, standard error and two ends
_OF_VALUES = ("mean", "quantile")
_NEAR_AN_END = 1e-5
MEDIAN = [0.5]
TIE = 1e-6  # in logits: an optimiser's error, within which P(Y ≤ k) has reached a quantile's probability


def check_probs(scale: Scale, probs: list[float] | None, pointer: str = "/probs") -> None:
    if probs is not None and scale != "quantile":
        raise InvalidInput(Fault(pointer, f"`probs` applies to the scale `quantile`, and not to `{scale}`."))


def evaluated_on(scale: Scale) -> probabilities.Scale:
    """The scale on which to evaluate the model."""
    match scale:
        case "exceedance" | "mean" | "quantile":
            return "probability"
    return scale


def labels(model: Model, scale: Scale, probs: list[float] | None = None) -> list[str]:
    y, names = model.response, [spell(category) for category in model.categories]
    scored = y if model.is_continuous or _own_numbers(model) else f"{y}, scored 1 to {len(names)}"
    match scale:
        case "latent":
            return [f"η at {label}" for label in model.threshold_labels] if model.b_cs else ["η"]
        case "mean":
            return [f"mean of {scored}"]
        case "quantile":
            return [f"{p} quantile of {scored}" for p in probs or MEDIAN]
        case _ if model.is_continuous:
            return _interval_labels(model, scale)
        case "conditional":
            ratio = family_of(model.structure).wording.ratio
            return [ratio.format(y=y, below=a, above=b) for a, b in pairwise(names)]
        case "exceedance":
            return [f"P({y} > {name})" for name in names[:-1]]
    return [f"P({y} {'=' if scale == 'probability' else '≤'} {name})" for name in names]


def _interval_labels(model: Model, scale: Scale) -> list[str]:
    y, ends = model.response, spelled(np.array([*model.cuts, model.extremes[1]]))
    match scale:
        case "cumulative":
            return [f"P({y} ≤ {end})" for end in ends]
        case "exceedance":
            return [f"P({y} > {end})" for end in ends[:-1]]
        case "conditional":
            return [f"P({y} ≤ {ends[0]})", *(f"P({y} ≤ {b} | {y} > {a})" for a, b in pairwise(ends[:-1]))]
    return [
        f"P({y} ≤ {ends[0]})",
        *(f"P({a} < {y} ≤ {b})" for a, b in pairwise(ends[:-1])),
        f"P({y} > {ends[-2]})",
    ]


@dataclass(frozen=True)
class Scaler:
    """From predictions on the scale of `evaluated_on` to an answer's figures."""

    uncertainty: Uncertainty
    scale: Scale
    probs: list[float] | None
    cuts: list[float] | None = None

    @cached_property
    def scores(self) -> Floats:
        """The number of each of the response's values."""
        return scores_of(self.uncertainty.model)

    @cached_property
    def _score_range(self) -> tuple[float, float]:
        return score_range(self.uncertainty.model)

    @cached_property
    def places(self) -> Ints:
        """The thresholds at which an exceedance is given."""
        scores = self.scores
        if self.cuts is None:
            return np.arange(len(scores) - 1)
        if (np.diff(scores) < 0).any():
            detail = "`cuts` needs a response whose numbers rise from its first category to its last."
            raise InvalidInput(Fault("/cuts", f"{detail} Leave it out."))
        if outside := [cut for cut in self.cuts if not scores[0] <= cut < scores[-1]]:
            low, high = spelled(scores[[0, -1]])
            detail = f"The fitted responses run from {low} to {high}, so the model is silent on exceeding"
            raise InvalidInput(
                Fault("/cuts", f"{detail} {outside[0]:.12g}. Give cuts from {low} to below {high}.")
            )
        return scores.searchsorted(self.cuts, side="right") - 1

    @cached_property
    def labels(self) -> list[str]:
        model = self.uncertainty.model
        if self.scale != "exceedance" or not (self.cuts or model.is_continuous):
            return labels(model, self.scale, self.probs)
        if not (model.is_continuous or _own_numbers(model)):
            return np.array(labels(model, self.scale))[self.places].tolist()
        cuts = self.scores[self.places] if self.cuts is None else np.array(self.cuts)
        return [f"P({model.response} > {cut})" for cut in spelled(cuts)]

    def check_size(self, items: int, pointer: str, limits: Limits) -> None:
        """Of an answer with this many items."""
        entries = len(self.places if self.scale == "exceedance" else self.labels)
        advice = "Ask for fewer at a time" + (", or give `cuts`." if self.scale == "exceedance" else ".")
        limits.check(
            "export_values", _FIGURES * entries * items, pointer, "The answer has {} numbers", advice
        )

    @property
    def values_per_row(self) -> int:
        categories = self.uncertainty.model.structure.categories
        if self.scale != "quantile":
            return categories * self.uncertainty.size
        return max(categories, len(self.probs or MEDIAN)) * self.uncertainty.simulations

    def at_rows(self, predictors: Predictors) -> Predicted:
        """As `rescaled`, for these rows."""
        return self.rescaled(evaluate(self.uncertainty, predictors, evaluated_on(self.scale)))

    def averaged(self, parts: Parts, parallel_map: Map = map) -> Predicted:
        """As `rescaled`, for the mixture of these rows. It is one row."""
        uncertainty, structure = self.uncertainty, self.uncertainty.model.structure
        exact, scale = uncertainty.takes_differences, evaluated_on(self.scale)
        averager = Averager(structure, self._parameters, scale, exact, parallel_map)

        def total(rows: Predictors, shares: Floats) -> Predicted:
            own = self._delta_averager if exact and can_reduce(rows) else averager
            return own.total(uncertainty.centre(rows), shares)

        return self.rescaled(add(starmap(total, parts)))

    def summarise_rows(
        self, predictors: Predictors, summarise: Summarise[Answer], parallel_map: Map = map
    ) -> list[Answer]:
        """`summarise` is given a few rows at a time, `rescaled`. They may not be combined with each other."""
        is_simulated = self.scale == "quantile"

        def rescaled(rows: Ints, predicted: Predicted) -> list[Answer]:
            parts = chunks(len(rows), self.values_per_row) if is_simulated else [slice(None)]
            return [summarise(rows[some], self.rescaled(predicted[some])) for some in parts]

        summaries = RowSummaries(self.uncertainty, predictors, evaluated_on(self.scale), rescaled)
        # A simulation ties its noise to each column of the covariance's root, so it needs every step.
        if self.uncertainty.takes_differences and can_reduce(predictors) and not is_simulated:
            found = summaries.by_reduced_steps(parallel_map)
        else:
            found = summaries.at_every_draw(parallel_map)
        return list(chain.from_iterable(found))

    @cached_property
    def _parameters(self) -> Parameters:
        return self.uncertainty.parameters()

    @cached_property
    def _delta_averager(self) -> DeltaAverager:
        return DeltaAverager(self.uncertainty.model.structure, self._parameters, evaluated_on(self.scale))

    def rescaled(self, predicted: Predicted) -> Predicted:
        """A mean is as yet a share of the way from the lowest score to the highest."""
        if self.scale == evaluated_on(self.scale):
            return predicted
        probability, scores = predicted.probability, self.scores
        if self.scale == "mean":
            share = (scores - scores.min()) / np.ptp(scores)
            value, rest = (np.tensordot(weights, probability, 1)[None] for weights in (share, 1 - share))
        else:
            value, rest = above(probability)[:-1], running_sum(probability[:-1].copy())
        if self.cuts is not None:
            value, rest = value[self.places], rest[self.places]
        if self.scale != "quantile":
            return replace(predicted, value=value / (value + rest), complement=rest / (value + rest))
        # A quantile is the first category at which P(Y ≤ k) reaches p. It has no derivative, so is simulated.
        below = logits(rest, value)
        places = [self.uncertainty.count_below(below, logit(p) - TIE) for p in self.probs or MEDIAN]
        quantiles = scores[np.array(places)]
        quantiles[:, np.isnan(below).any(axis=(0, 2))] = np.nan
        return replace(predicted, value=quantiles, complement=None)

    def at_ends(self, values: Floats, is_limit: Mask) -> Floats:
        """With exact ends for the probabilities that are limits, which a far point only nears."""
        is_end = (
            is_limit & (np.abs(values - np.round(values)) < _NEAR_AN_END) & (self.scale not in _OF_VALUES)
        )
        return np.where(is_end, np.round(values), values) + 0.0

    def figures(self, predicted: Predicted, contrast: bool) -> Floats:
        """(4, entries, rows), in the order of `Estimates`. Of what `rescaled` gives, or a difference."""
        if self.scale == "quantile":
            return _stacked(self.uncertainty.discrete_estimates(predicted.value))
        figures = _stacked(self.uncertainty.estimates(predicted.value, predicted.complement))
        if predicted.complement is not None and self.uncertainty.model.structure.sets:
            for end, rest in enumerate(
                (predicted.value, predicted.complement)
            ):  # a category may be impossible
                figures[:, ~rest.any(axis=-1)] = [[end], [0], [end], [end]]
        if self.scale == "cumulative":  # the top category or a lower one is certain
            figures[:, -1] = 0 if contrast else [[1], [0], [1], [1]]
        if contrast and self.scale != "latent":
            figures[2:] = np.clip(figures[2:], -1, 1)
        if self.scale == "mean":
            low, high = self._score_range
            figures *= high - low
            figures[[0, 2, 3]] += 0 if contrast else low
        return figures


def _stacked(estimates: Estimates) -> Floats:
    return np.array([estimates.estimate, estimates.se, estimates.lower, estimates.upper])


def _own_numbers(model: Model) -> list[float]:
    """The categories, if all are numbers."""
    numbers = [float(number) for number in map(meaning, model.categories) if not isinstance(number, str)]
    return numbers if len(numbers) == len(model.categories) else []


def score_range(model: Model) -> tuple[float, float]:
    """The lowest and the highest number of the response."""
    scores = model.extremes or scores_of(model).tolist()
    return min(scores), max(scores)


def scores_of(model: Model) -> Floats:
    """Of the categories. A continuous response's intervals count from 1: see `score_range` for its values."""
    return np.array(_own_numbers(model) or range(1, len(model.categories) + 1), float)
