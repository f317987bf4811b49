"""P-values that allow for the number of tests."""

from functools import lru_cache
from math import isinf
from typing import Literal

import numpy as np
from scipy import special

from ordfit.arrays import Floats, chunks

Adjustment = Literal["none", "holm", "tukey"]

_RANGES = np.linspace(0, 56, 2801)  # of normal variates; the chance of a wider one underflows
_RANGE_NODES = np.linspace(-9, 9, 181)  # of their largest, about half the range, where its weight lies
_SCALE_NODES = 400


def holm(p_values: Floats) -> Floats:
    """Holm's (1979) adjustment along the last axis, as R's `p.adjust`. A NaN is no test, and stays NaN."""
    order = np.argsort(p_values)  # NaN last
    remaining = np.isfinite(p_values).sum(axis=-1, keepdims=True) - np.arange(p_values.shape[-1])
    stepped = np.maximum.accumulate(remaining * np.take_along_axis(p_values, order, -1), axis=-1)
    adjusted = np.empty(p_values.shape)
    np.put_along_axis(adjusted, order, np.minimum(stepped, 1), -1)
    return adjusted


def tukey(p_values: Floats, means: int, df: float) -> Floats:
    """Tukey and Kramer's adjustment of two-sided p-values from t or z, for all the pairs among some means.

    SciPy's studentised range takes milliseconds for each value, and like R's loses small tails to rounding.
    """
    if means == 2:
        return p_values
    q = -np.sqrt(2) * (special.ndtri(p_values / 2) if isinf(df) else special.stdtrit(df, p_values / 2))
    scales, weights = _scale_quadrature(df)
    excess, flat, adjusted = _log_excess_of_range(means), q.ravel(), np.empty(q.size)
    for some in chunks(q.size, len(scales)):
        ranges = flat[some, None] * scales
        one_pair = special.erfc(ranges / 2)
        adjusted[some] = (one_pair * np.exp(np.interp(ranges, _RANGES, excess))) @ weights
    bonferroni = np.minimum(p_values * means * (means - 1) / 2, 1)
    return np.clip(adjusted.reshape(q.shape), p_values, bonferroni)


@lru_cache(maxsize=32)
def _log_excess_of_range(means: int) -> Floats:
    """log P(range > w) − log P(|Z₁ − Z₂| > w) at `_RANGES`, which is smooth enough to interpolate.

    With z the largest of k, P(range > w) = k ∫ φ(z) Φ(z)ᵏ⁻¹ (1 − (1 − Φ(z − w) / Φ(z))ᵏ⁻¹) dz.
    """
    w = _RANGES[:, None]
    z = w / 2 + _RANGE_NODES
    log_cdf, log_below = special.log_ndtr(z), special.log_ndtr(z - w)
    with np.errstate(divide="ignore"):
        any_below = np.log(-np.expm1((means - 1) * np.log1p(-np.exp(log_below - log_cdf))))
    log_integral = special.logsumexp((means - 1) * log_cdf - z * z / 2 + any_below, axis=1)
    log_factor = np.log(means * (_RANGE_NODES[1] - _RANGE_NODES[0]) / np.sqrt(2 * np.pi))
    return log_integral + log_factor - np.log(2) - special.log_ndtr(-_RANGES / np.sqrt(2))


def _scale_quadrature(df: float) -> tuple[Floats, Floats]:
    """Nodes and weights for an estimated SD over the true one, √(χ² / df), evenly spaced in its log."""
    if isinf(df):
        return np.ones(1), np.ones(1)
    # A small p-value comes of a small SD, so the nodes reach far down.
    ends = special.gammaincinv(df / 2, max(1e-12**df, 1e-100)), special.gammainccinv(df / 2, 1e-12)
    halves = np.geomspace(*ends, _SCALE_NODES)  # of χ²
    return np.sqrt(2 * halves / df), special.softmax(df / 2 * np.log(halves) - halves)


def min_p(observed: Floats, simulated: Floats, shares: Floats) -> Floats:
    """Westfall and Young's (1993) single-step adjustment: how often chance gives any test so small a p-value.

    `simulated` is (tests, replicates) under the null hypothesis. `shares` divide the level between the tests,
    and sum to 1. Beyond the reach of the replicates, Bonferroni's bound takes over.
    """
    weighted, smallest = observed / shares, np.sort((simulated / shares[:, None]).min(axis=0))
    as_small = np.searchsorted(smallest, weighted, side="right")
    adjusted = (1 + as_small) / (1 + len(smallest))
    return np.where(as_small == 0, np.minimum(adjusted, weighted), adjusted)
