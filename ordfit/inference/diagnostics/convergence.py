"""Posterior summaries and convergence diagnostics for many parameters at once.

R-hat and ESS are the rank-normalised, split versions of Vehtari et al. (2021), and agree with R's
`posterior`. A figure that the draws cannot give (they are constant, or too few) is NaN.
"""

from dataclasses import dataclass, fields
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, special

from ordfit.arrays import Floats, Ints, Map, chunks

# Small enough to stay near the cache; large enough for `vecdot` to free the GIL, which takes 500 products.
_CHUNK_VALUES = 2**18
_FIRST_LAGS = 24  # within which the sum ends for chains that mix well
_SHORTEST_HALF = 6  # below this there is no second pair of lags, and nothing to diagnose


@dataclass(frozen=True)
class Summaries:
    """Each (parameters,)."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    median: Floats
    mcse: Floats
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    def __len__(self) -> int:
        return len(self.estimate)

    def row(self, parameter: int) -> dict[str, Any]:
        return {name: float(values[parameter]) for name, values in vars(self).items()}


def summarise(
    draws: NDArray[np.floating], chains: int, interval: float, parallel_map: Map = map
) -> Summaries:
    """Summarise `draws` (parameters, draws), which run chain after chain."""
    parts = [draws[some] for some in chunks(len(draws), draws.shape[1], _CHUNK_VALUES)]
    tables = parallel_map(partial(_summarise, chains=chains, interval=interval), parts)
    return Summaries(*np.concatenate([np.empty((len(fields(Summaries)), 0)), *tables], axis=1))


def ebfmi(energy: Floats) -> Floats:
    """The share of the energy's variance that one transition explores (Betancourt 2016), for each chain."""
    steps, centred = np.diff(energy), energy - energy.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.vecdot(steps, steps) / np.vecdot(centred, centred)


def effective_size(halves: Floats) -> Floats:
    """Geyer's (1992) initial monotone sequence: (parameters, half chains, draws) to (parameters,)."""
    count, chains, length = halves.shape
    if length < _SHORTEST_HALF:
        return np.full(count, np.nan)
    means = halves.mean(axis=2)
    centred = halves - means[:, :, None]
    between = means.var(axis=1, ddof=1)
    # The sum stops at the first pair of lags that is not positive. For chains that mix well that comes
    # early, and a few dot products cost less than a Fourier transform; only the rest pay for all lags.
    time, ended = _autocorrelation_time(_first_lags(centred, min(_FIRST_LAGS, length - 2)), between, length)
    if length - 2 > _FIRST_LAGS and not ended.all():
        time[~ended], _ = _autocorrelation_time(_all_lags(centred[~ended]), between[~ended], length)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def _summarise(chunk: NDArray[np.floating], chains: int, interval: float) -> Floats:
    """(fields of `Summaries`, parameters)."""
    draws = np.ascontiguousarray(chunk, dtype=np.float64)
    ordered = np.sort(draws)
    tail = (1 - interval) / 2
    lower, upper, median, low, high = _quantiles(ordered, np.array([tail, 1 - tail, 0.5, 0.05, 0.95]))
    with np.errstate(invalid="ignore", divide="ignore"):
        # Squares are taken in units of the draws' range, where none overflows or underflows.
        width = ordered[:, -1] - ordered[:, 0]
        unit = (draws - median[:, None]) / np.where(width > 0, width, 1)[:, None]
        mean = unit.mean(axis=1)
        unit -= mean[:, None]
        se = width * np.sqrt(np.vecdot(unit, unit) / (draws.shape[1] - 1))

        halves = _halves(draws, chains)
        if halves.shape[2] < _SHORTEST_HALF:
            mcse = rhat = ess_bulk = ess_tail = np.full(len(draws), np.nan)
        else:
            scores = _normal_scores(halves)
            rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(halves - median[:, None, None]))))
            mcse = se / np.sqrt(effective_size(_halves(unit, chains)))
            ess_bulk = effective_size(scores)
            below = ((halves <= cut[:, None, None]).astype(np.float64) for cut in (low, high))
            ess_tail = np.minimum(*map(effective_size, below))
    return np.array([median + width * mean, se, lower, upper, median, mcse, rhat, ess_bulk, ess_tail])


def _quantiles(ordered: Floats, probabilities: Floats) -> Floats:
    """R's default type, from sorted rows: (probabilities, parameters)."""
    place = probabilities * (ordered.shape[1] - 1)
    left, right = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    share = place % 1
    return np.where(left == right, left, (1 - share) * left + share * right).T


def _halves(draws: Floats, chains: int) -> Floats:
    """(parameters, 2 × chains, half a chain). An odd chain loses its middle draw."""
    by_chain = draws.reshape(len(draws), chains, -1)
    half, odd = divmod(by_chain.shape[2], 2)
    if odd:
        by_chain = np.delete(by_chain, half, axis=2)
    return by_chain.reshape(len(draws), 2 * chains, half)


def _normal_scores(halves: Floats) -> Floats:
    """Replace each parameter's draws by the normal quantiles of their ranks. Ties share their mean rank.

    `scipy.stats.rankdata` and `ndtri` take ten times as long.
    """
    rows = halves.reshape(len(halves), -1)
    size = rows.shape[1]
    order, ordered = _sorted(rows)
    table = _score_table(size)
    by_rank = np.tile(table[::2], len(rows))

    # A chain repeats a draw now and then, so ties are usual but few: mend just those places.
    tied = np.flatnonzero(ordered[1:] == ordered[:-1])
    tied = tied[(tied + 1) % size > 0]
    if len(tied):
        starts = np.diff(tied, prepend=-2) > 1
        first, last = tied[starts], tied[np.roll(starts, -1)] + 1
        by_rank[tied] = by_rank[tied + 1] = table[first % size + last % size][np.cumsum(starts) - 1]

    scores = np.empty(rows.size)
    scores[order] = by_rank
    return scores.reshape(halves.shape)


def _sorted(rows: Floats) -> tuple[Ints, Floats]:
    """The flat indices that sort each row, and the values in that order.

    Each value carries its place through a plain sort in its last bits, which is three times as fast as
    `argsort`. That is left the few rows in which those bits mattered, or that hold what is not a number.
    """
    size = rows.shape[1]
    place_bits, firsts = (1 << (size - 1).bit_length()) - 1, size * np.arange(len(rows))[:, None]
    order = rows.view(np.int64) & ~place_bits
    order |= np.arange(size)
    order.view(np.float64).sort()
    order &= place_bits
    order += firsts
    ordered = rows.take(order, mode="clip")
    wrong = (ordered[:, 1:] < ordered[:, :-1]).any(axis=1) | ~np.isfinite(rows).all(axis=1)
    order[wrong] = np.argsort(rows[wrong]) + firsts[wrong]
    ordered[wrong] = rows.take(order[wrong])
    return order.ravel(), ordered.ravel()


@lru_cache(maxsize=4)
def _score_table(size: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, … size."""
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _rhat(halves: Floats) -> Floats:
    length = halves.shape[2]
    means = halves.mean(axis=2)
    centred = (halves - means[:, :, None]).reshape(len(halves), -1)
    within = np.vecdot(centred, centred) / (halves.shape[1] * (length - 1))
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def _first_lags(centred: Floats, lags: int) -> Floats:
    """Autocovariances, averaged over the chains: (parameters, lags)."""
    count, chains, length = centred.shape
    # With zeros between the chains, one dot product covers a lag in all of them.
    padded = np.zeros((count, chains, length + lags))
    padded[:, :, :length] = centred
    joined = padded.reshape(count, -1)
    shifted = sliding_window_view(joined, joined.shape[1] - lags + 1, axis=1)
    return np.vecdot(shifted[:, :1], shifted) / (chains * length)


def _all_lags(centred: Floats) -> Floats:
    """As `_first_lags`, for every lag that the estimate may use."""
    length = centred.shape[2]
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return fft.irfft(power, size)[:, : length - 2] / length


def _autocorrelation_time(
    covariance: Floats, between: Floats, length: int
) -> tuple[Floats, NDArray[np.bool]]:
    """The time from these lags, and whether the sum ended within them."""
    variance = covariance[:, :1]
    rho = 1 - (variance * length / (length - 1) - covariance) / (variance + between[:, None])
    rho[:, 0] = 1
    even, odd = rho[:, :-1:2], rho[:, 1::2]
    pairs = even + odd
    stops = ~(pairs > 0)
    ended = np.logical_or.reduce(stops, axis=1)
    stops[:, -1] = True
    last = stops.argmax(axis=1)

    before = np.arange(pairs.shape[1]) < last[:, None]
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=before)
    # The last even lag counts once, which steadies the estimate for antithetic chains.
    rows = np.arange(len(rho))
    end = np.where(pairs[rows, last] >= 0, even[rows, last], np.maximum(even[rows, last], 0))
    return np.where(np.isnan(pairs[:, 0]), np.nan, 2 * total - 1 + end), ended
