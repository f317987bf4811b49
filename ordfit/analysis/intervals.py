"""Estimates and intervals for derived quantities: from posterior draws, or by the delta method."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ordfit.arrays import Floats
from ordfit.inference.reference_distributions import critical_value

# Derivatives are central differences over this many SEs, so they do not depend on the predictors' units.
_STEP = 1e-5
_INSIDE = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


@dataclass(frozen=True)
class Estimates:
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


def from_draws(draws: Floats, interval: float) -> Estimates:
    """The mean, SD and central interval (R's default quantiles) along the last axis.

    It takes a quarter of the time of `np.quantile`, `mean` and `std`.
    """
    values, count = draws.copy(), draws.shape[-1]
    bounds, start = [], 0
    for probability in (0.5 - interval / 2, 0.5 + interval / 2):
        place, share = divmod(probability * (count - 1), 1)
        right = min(int(place) + 1, count - 1)
        # One rank at a time: only then does NumPy select with vector instructions, and so beat a sort.
        values[..., start:].partition(right - start)
        below, above = values[..., : int(place) + 1].max(axis=-1), values[..., right]
        bounds.append(below + share * (above - below))
        start = right
    mean = values.mean(axis=-1)
    values -= mean[..., None]
    return Estimates(mean, np.sqrt(np.vecdot(values, values) / (count - 1)), *bounds)


def delta_steps(estimate: Floats, root: Floats) -> Floats:
    """The estimate, then a small step along and against each column of the covariance's root.

    Whatever is computed at these, (1 + 2 × columns, parameters), can be given to `by_delta`.
    """
    return at_steps(estimate, root).T


def at_steps(values: Floats, slopes: Floats) -> Floats:
    """(..., steps): what these values are at the `delta_steps`, from their `slopes` (..., columns)."""
    estimate = np.asarray(values)[..., None]
    return np.concatenate([estimate, estimate + _STEP * slopes, estimate - _STEP * slopes], axis=-1)


def slopes(values: Floats) -> Floats:
    """Along each column of the covariance's root, from values at the `delta_steps`."""
    along, against = np.split(values[..., 1:], 2, axis=-1)
    return (along - against) / (2 * _STEP)


def logits(values: Floats, complements: Floats) -> Floats:
    tiny = _INSIDE[0]
    return np.log(np.maximum(values, tiny)) - np.log(np.maximum(complements, tiny))


def from_discrete_draws(draws: Floats, interval: float) -> Estimates:
    """The median, SD and central interval along the last axis. All but the SD are values that occur."""
    shares = [0.5, 0.5 - interval / 2, 0.5 + interval / 2]
    ranks = np.quantile(np.arange(draws.shape[-1]), shares, method="inverted_cdf").astype(np.int64)
    values = np.sort(draws)  # with vector instructions, and so far quicker than selecting three ranks
    median, lower, upper = np.moveaxis(values[..., ranks], -1, 0)
    values -= median[..., None]
    values -= values.mean(axis=-1, keepdims=True)
    return Estimates(median, np.sqrt(np.vecdot(values, values) / (values.shape[-1] - 1)), lower, upper)


def by_delta(values: Floats, interval: float, df: float = math.inf) -> Estimates:
    """A Wald interval, from values at the `delta_steps` along the last axis."""
    estimate, se = values[..., 0], np.linalg.norm(slopes(values), axis=-1)
    margin = critical_value(interval, df) * se
    return Estimates(estimate, se, estimate - margin, estimate + margin)


def probability_by_delta(
    values: Floats, complements: Floats, interval: float, df: float = math.inf
) -> Estimates:
    """As `by_delta`, with the interval made on the logit scale so that it stays inside (0, 1)."""
    logit = by_delta(logits(values, complements), interval, df)
    estimate = np.clip(values[..., 0], *_INSIDE)
    lower, upper = np.clip(expit([logit.lower, logit.upper]), *_INSIDE)
    se = logit.se * values[..., 0] * complements[..., 0]
    return Estimates(estimate, se, np.minimum(lower, estimate), np.maximum(upper, estimate))
