"""The measures of a contrast. Each is a difference on some scale, where its test and interval are made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import expit

from ordfit.analysis.intervals import Estimates
from ordfit.analysis.predictions.continuous import ContinuousScaler
from ordfit.analysis.predictions.mixtures import Mixture
from ordfit.analysis.predictions.scales import Scale, Scaler, score_range
from ordfit.analysis.significance import difference
from ordfit.arrays import Floats
from ordfit.inference.reference_distributions import two_sided_p_value
from ordfit.likelihood.probabilities import Predicted, above
from ordfit.model.spec import Model

Measure = Literal["difference", "ratio", "odds_ratio", "superiority", "win_odds"]

_Mixtures = Sequence[Sequence[Mixture]]  # for each side, each contrast's

PROBABILITY_SCALES = ("probability", "cumulative", "conditional", "exceedance")


@dataclass(frozen=True)
class MeasureKind:
    title: str
    neutral: float  # its value where there is no effect
    operation: str  # between the two sides, in a contrast's description
    from_difference: Callable[[Floats], Floats]  # from the scale on which it is a difference
    is_of_distributions: bool = False  # so it has one entry, and no scale


MEASURES: dict[Measure, MeasureKind] = {
    "difference": MeasureKind("difference", 0, "minus", np.positive),
    "ratio": MeasureKind("ratio", 1, "divided by", np.exp),
    "odds_ratio": MeasureKind("odds ratio", 1, "against", np.exp),
    "superiority": MeasureKind("probability of superiority", 0.5, "against", expit, is_of_distributions=True),
    "win_odds": MeasureKind("win odds", 1, "against", np.exp, is_of_distributions=True),
}


@dataclass(frozen=True)
class Measured:
    """Each array is (entries, contrasts), with NaN where the measure has no value or no test."""

    figures: Estimates
    evidence: Floats  # with a prior, the probability of a positive effect; otherwise a two-sided p-value


def why_meaningless(model: Model, measure: Measure, scale: Scale, interaction: bool) -> str | None:
    if MEASURES[measure].is_of_distributions:
        if interaction:
            return f"`{measure}` compares two distributions, and an interaction has four. Use `along`."
        if scale != "probability":
            return f"`{measure}` compares whole distributions, so it has no `{scale}` scale. Leave that out."
    elif measure == "ratio" and scale == "latent":
        return "The latent scale has no true zero, so it has no ratios. Use `difference` or `odds_ratio`."
    elif measure == "ratio" and scale not in PROBABILITY_SCALES and score_range(model)[0] < 0:
        return f"The response takes negative values, so its {scale}s have no ratio. Use `difference`."
    elif measure == "odds_ratio" and scale == "latent":
        if model.structure.link != "logit" or model.has_discrimination:
            return "η is in log odds only under the logit link, without `disc`. Use the scale `exceedance`."
    elif measure == "odds_ratio" and scale not in PROBABILITY_SCALES:
        return f"A {scale} has no odds. Use `difference` or `ratio`, or a scale of probabilities."
    return None


def contrasted(values: Sequence[Floats], subtract: Callable[[Floats, Floats], Floats]) -> Floats:
    """The second less the first; of four, the difference of two such differences."""
    if len(values) == 2:
        return subtract(values[1], values[0])
    return subtract(values[3] + values[0], values[2] + values[1])


def change(sides: Sequence[Predicted]) -> Predicted:
    """The difference on the scale itself. An interaction's is halved, to keep the range of any other."""
    value = contrasted([side.value for side in sides], difference) / (len(sides) // 2)
    return Predicted(sides[-1].probability, value, None, reduce(np.logical_or, (s.crossed for s in sides)))


@np.errstate(all="ignore")
def measured(scaler: Scaler, sides: Sequence[Predicted], measure: Measure, mixtures: _Mixtures) -> Measured:
    """`sides` are the scaler's predictions at each side of some contrasts.

    `mixtures` are as in `PointPredictions`.
    """
    uncertainty, is_discrete = scaler.uncertainty, scaler.scale == "quantile"
    if measure == "difference":
        changed = change(sides)
        tested = changed.value
        figures = on_tested_scale = Estimates(*scaler.figures(changed, True) * (len(sides) // 2))
    else:
        tested = contrasted(
            _logs(scaler, sides, measure, mixtures), lambda one, other: difference(one, other, floor=1)
        )
        tested[~np.isfinite(tested).all(axis=-1)] = np.nan
        summarise = uncertainty.discrete_estimates if is_discrete else uncertainty.estimates
        back, on_tested_scale = MEASURES[measure].from_difference, summarise(tested)
        ends = {"lower": back(on_tested_scale.lower), "upper": back(on_tested_scale.upper)}
        figures = replace(summarise(back(tested)), **ends)
    if uncertainty.has_prior:
        evidence = np.mean(tested > 0, axis=-1)
    elif is_discrete:  # the estimate is among the simulated values, so no p-value is 0 without cause
        tails = [1 + np.sum(side * tested[..., 1:] <= 0, axis=-1) for side in (1, -1)]
        evidence = np.minimum(2 * np.minimum(*tails) / tested.shape[-1], 1)
    else:
        evidence = two_sided_p_value(on_tested_scale.estimate / on_tested_scale.se, uncertainty.df)
    is_testable = np.isfinite(tested[..., 0]) & (is_discrete | (np.ptp(tested, axis=-1) > 0))
    return Measured(figures, np.where(is_testable, evidence, np.nan))


def _logs(scaler: Scaler, sides: Sequence[Predicted], measure: Measure, mixtures: _Mixtures) -> list[Floats]:
    """What the log of the measure, or the logit of the probability of superiority, is a difference of."""
    if MEASURES[measure].is_of_distributions and isinstance(scaler, ContinuousScaler):
        return [np.log([[*map(scaler.wins, *pair)]]) for pair in (mixtures, mixtures[::-1])]
    if MEASURES[measure].is_of_distributions:
        first, second = (side.probability for side in sides)
        return [np.log(_wins(first, second)), np.log(_wins(second, first))]
    if scaler.scale == "latent":
        return [side.value for side in sides]
    if measure == "odds_ratio":
        others = [1 - side.value if side.complement is None else side.complement for side in sides]
        return [np.log(side.value) - np.log(other) for side, other in zip(sides, others, strict=True)]
    if scaler.scale == "mean":
        low, high = score_range(scaler.uncertainty.model)
        return [np.log(low + (high - low) * side.value) for side in sides]
    return [np.log(side.value) for side in sides]


def _wins(own: Floats, other: Floats) -> Floats:
    """P(own > other) + ½ P(own = other) for independent responses: (1, contrasts, draws)."""
    return np.sum(other * (above(own) + own / 2), axis=0, keepdims=True)


@np.errstate(all="ignore")
def number_needed_to_treat(risk: Estimates) -> tuple[Floats, Floats, Floats]:
    """1 / the risk difference, then the ends of its interval.

    Where the difference's interval includes 0, this one runs from the estimate's side out to infinity and
    back from the other (Altman 1998, BMJ 317). Only the first part is given, and its far end is infinite.
    """
    lower = np.where(risk.upper * risk.estimate > 0, 1 / risk.upper, -np.inf)
    upper = np.where(risk.lower * risk.estimate > 0, 1 / risk.lower, np.inf)
    return 1 / risk.estimate, lower, upper
