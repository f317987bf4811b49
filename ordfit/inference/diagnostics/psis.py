"""Pareto smoothing of importance ratios (Vehtari et al. 2024), as R's `loo` does it, for many rows at once.

The draws are taken as independent when the tail's length is chosen, which is `loo`'s default, `r_eff = 1`.
"""

import math

import numpy as np

from ordfit.arrays import Floats

_SHORTEST_TAIL = 5
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10  # the weak prior on k, as in `loo`
_FACTORS = 16  # multiplied together before one logarithm is taken
_FLAT = 1e-12  # ratios that differ by less than this differ only by rounding


def tail_length(draws: int) -> int:
    return math.ceil(min(0.2 * draws, 3 * math.sqrt(draws)))


def k_threshold(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draws, 10)), 0.7)


def pareto_k(log_ratios: Floats) -> float:
    """Of one sample of importance ratios: see `smooth`."""
    largest = np.sort(log_ratios)[-1 - tail_length(len(log_ratios)) :]
    return float(smooth(np.exp(largest - largest[-1])[:, None])[1][0])


def smooth(largest: Floats) -> tuple[Floats, Floats]:
    """Replace each tail by the quantiles of the generalised Pareto distribution that fits it.

    `largest` is (1 + tail, rows): the ratio just below the tail, then the tail, ascending and ending in 1.
    Returns the smoothed tails (tail, rows) and Pareto k (rows,). A tail that cannot be fitted is left as it
    is, with k infinite; or with k NaN if it is flat, since equal weights are as reliable as can be.
    """
    cutoff, tail = largest[0], largest[1:]
    length = len(tail)
    flat = cutoff > 1 - _FLAT
    if length < _SHORTEST_TAIL:
        return tail, np.full(len(cutoff), np.inf)

    with np.errstate(all="ignore"):
        k, sigma = _fit_pareto(tail - cutoff)
        k = (k * length + _PRIOR_K * _PRIOR_DRAWS) / (length + _PRIOR_DRAWS)
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        smoothed = np.expm1(np.multiply.outer(-log_survival, k))
        smoothed *= sigma / k
        smoothed += cutoff
    fitted = np.isfinite(k) & (sigma > 0) & ~flat
    smoothed[:, ~fitted] = tail[:, ~fitted]
    return np.minimum(smoothed, 1, out=smoothed), np.where(fitted, k, np.where(flat, np.nan, np.inf))


def _fit_pareto(x: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens's (2009) estimate of k and σ from ascending exceedances (tail, rows)."""
    length = len(x)
    grid = 30 + math.isqrt(length)  # as in `loo`
    top, quartile = x[-1], x[math.floor(length / 4 + 0.5) - 1]
    # Their grid is θ = 1/top − c/quartile, so 1 − θx = (1 − x/top) + c·x/quartile, with one c for all rows.
    c = (np.sqrt(grid / (np.arange(grid) + 0.5)) - 1) / 3
    theta = 1 / top - c[:, None] / quartile
    k = _sum_of_logs(1 - x / top, x / quartile, c) / length

    profile = length * (np.log(-theta / k) - k)
    profile[np.isnan(profile)] = -np.inf  # 0/0, where a point of the grid falls on θ = 0
    weights = np.exp(profile - profile.max(axis=0))
    best = (weights * theta).sum(axis=0) / weights.sum(axis=0)
    shape = np.log1p(-best * x).mean(axis=0)
    return shape, -shape / best


def _sum_of_logs(a: Floats, b: Floats, c: Floats) -> Floats:
    """Σ log(a + c·b) down the columns of `a` and `b` (terms, rows), for each `c`: (len(c), rows).

    A product of such factors is a polynomial in c, so one matrix product gives it at every c, and one
    logarithm serves many terms. No coefficient is negative, so nothing cancels; and with each factor scaled
    to a + b = 1 it lies between c and 1, so nothing overflows.
    """
    terms, rows = a.shape
    scale = a + b
    padded = -(-terms // _FACTORS) * _FACTORS
    constant, linear = np.ones((padded, rows)), np.zeros((padded, rows))
    np.divide(a, scale, out=constant[:terms])
    np.divide(b, scale, out=linear[:terms])

    coefficients = np.zeros((_FACTORS + 1, padded // _FACTORS * rows))
    coefficients[0] = 1
    factors = zip(constant.reshape(_FACTORS, -1), linear.reshape(_FACTORS, -1), strict=True)
    for degree, (factor_constant, factor_linear) in enumerate(factors, 1):
        raised = coefficients[:degree] * factor_linear
        coefficients[:degree] *= factor_constant
        coefficients[1 : degree + 1] += raised

    products = np.vander(c, _FACTORS + 1, increasing=True) @ coefficients
    logs = np.log(products, out=products).reshape(len(c), -1, rows)
    return logs.sum(axis=1) + np.log(scale).sum(axis=0)
