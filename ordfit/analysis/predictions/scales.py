"""The scales of an answer. Three are summaries of the category probabilities, taken after any averaging."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import logit

from ordfit.analysis.intervals import Estimates, logits
from ordfit.analysis.predictions.averages import Averager, add
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Floats, Map
from ordfit.data.labels import meaning, spell
from ordfit.errors import Fault, InvalidInput
from ordfit.families import family_of
from ordfit.families.base import running_sum
from ordfit.likelihood import probabilities
from ordfit.likelihood.probabilities import Predicted, above
from ordfit.likelihood.values import Parameters, Predictors
from ordfit.model.spec import Model

Scale = Literal["probability", "cumulative", "conditional", "latent", "exceedance", "mean", "quantile"]
Probs = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1, max_length=20)]
Cuts = Annotated[list[float], Field(min_length=1, max_length=1000, fail_fast=True)]
Parts = Iterable[tuple[Predictors, Floats]]
"""Rows a chunk at a time, with each one's share of a mixture."""

_MEDIAN = [0.5]
_TIE = 1e-6  # in logits: an optimiser's error, within which P(Y ≤ k) has reached a quantile's probability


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
    scored = y if _own_numbers(model) else f"{y}, scored 1 to {len(names)}"
    match scale:
        case "latent":
            return [f"η at {label}" for label in model.threshold_labels] if model.b_cs else ["η"]
        case "conditional":
            ratio = family_of(model.structure).wording.ratio
            return [ratio.format(y=y, below=a, above=b) for a, b in pairwise(names)]
        case "exceedance":
            return [f"P({y} > {name})" for name in names[:-1]]
        case "mean":
            return [f"mean of {scored}"]
        case "quantile":
            return [f"{p} quantile of {scored}" for p in probs or _MEDIAN]
    return [f"P({y} {'=' if scale == 'probability' else '≤'} {name})" for name in names]


@dataclass(frozen=True)
class Scaler:
    """From predictions on the scale of `evaluated_on` to an answer's figures."""

    uncertainty: Uncertainty
    scale: Scale
    probs: list[float] | None

    @property
    def values_per_row(self) -> int:
        categories = self.uncertainty.model.structure.categories
        if self.scale != "quantile":
            return categories * self.uncertainty.size
        return max(categories, len(self.probs or _MEDIAN)) * self.uncertainty.simulations

    def at_rows(self, predictors: Predictors) -> Predicted:
        """As `rescaled`, for these rows."""
        return self.rescaled(evaluate(self.uncertainty, predictors, evaluated_on(self.scale)))

    def averaged(self, parts: Parts, parallel_map: Map = map) -> Predicted:
        """As `rescaled`, for the mixture of these rows. It is one row."""
        uncertainty, structure = self.uncertainty, self.uncertainty.model.structure
        exact, scale = uncertainty.takes_differences, evaluated_on(self.scale)
        averager = Averager(structure, self._parameters, scale, exact, parallel_map)
        return self.rescaled(add(averager.total(uncertainty.centre(rows), shares) for rows, shares in parts))

    @cached_property
    def _parameters(self) -> Parameters:
        return self.uncertainty.parameters()

    def rescaled(self, predicted: Predicted) -> Predicted:
        """A mean is as yet a share of the way from the lowest score to the highest."""
        if self.scale == evaluated_on(self.scale):
            return predicted
        probability, scores = predicted.probability, scores_of(self.uncertainty.model)
        if self.scale == "mean":
            share = (scores - scores.min()) / np.ptp(scores)
            value, rest = (np.tensordot(weights, probability, 1)[None] for weights in (share, 1 - share))
        else:
            value, rest = above(probability)[:-1], running_sum(probability[:-1].copy())
        if self.scale != "quantile":
            return replace(predicted, value=value / (value + rest), complement=rest / (value + rest))
        # A quantile is the first category at which P(Y ≤ k) reaches p. It has no derivative, so is simulated.
        below = self.uncertainty.simulated(logits(rest, value))
        places = [(below < logit(p) - _TIE).sum(axis=0) for p in self.probs or _MEDIAN]
        quantiles = np.where(np.isnan(below).any(axis=0), np.nan, scores[np.array(places)])
        return replace(predicted, value=quantiles, complement=None)

    def figures(self, predicted: Predicted, contrast: bool) -> Floats:
        """(4, entries, rows), in the order of `Estimates`. Of what `rescaled` gives, or a difference."""
        if self.scale == "quantile":
            return _stacked(self.uncertainty.discrete_estimates(predicted.value))
        figures = _stacked(self.uncertainty.estimates(predicted.value, predicted.complement))
        if self.scale == "cumulative":  # the top category or a lower one is certain
            figures[:, -1] = 0 if contrast else [[1], [0], [1], [1]]
        if contrast and self.scale != "latent":
            figures[2:] = np.clip(figures[2:], -1, 1)
        if self.scale == "mean":
            scores = scores_of(self.uncertainty.model)
            figures *= np.ptp(scores)
            figures[[0, 2, 3]] += 0 if contrast else scores.min()
        return figures


def _stacked(estimates: Estimates) -> Floats:
    return np.array([estimates.estimate, estimates.se, estimates.lower, estimates.upper])


def _own_numbers(model: Model) -> list[float]:
    """The categories, if all are numbers."""
    numbers = [float(number) for number in map(meaning, model.categories) if not isinstance(number, str)]
    return numbers if len(numbers) == len(model.categories) else []


def scores_of(model: Model) -> Floats:
    return np.array(_own_numbers(model) or range(1, len(model.categories) + 1), float)
