"""Whether what is predicted with some probability happens that often (Van Calster et al. 2016)."""

from collections.abc import Iterator

import numpy as np

from ordfit.analysis.intervals import logits
from ordfit.analysis.proportions import wilson_interval
from ordfit.arrays import Floats
from ordfit.data.column import Mask
from ordfit.families.structure import Structure
from ordfit.inference.ml.maximum import local_maximum
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.collapse import rank_rows, representatives, totals
from ordfit.likelihood.values import Cells, Parameters, Predictors
from ordfit.results.scores import CalibrationBin

_MOST_BINS = 10
_FEWEST_IN_A_BIN = 20  # observations, below which a bin's share is mostly noise
_LARGEST_LOGIT = 30.0  # a probability of 0 or 1 is taken as 1e-13 from it
_SAME_LOGIT = 1e-9
_LOGISTIC = Structure("cumulative", "logit", 2)


def recalibration(predicted: Floats, happened: Mask, weights: Floats) -> tuple[float, float]:
    """Cox's (1958) intercept, with the slope held at 1, and his slope. NaN where one has no estimate."""
    if happened.all() or not happened.any():
        return np.nan, np.nan
    logit = np.clip(logits(predicted, 1 - predicted), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    y = happened.astype(np.int64)
    cell, size = rank_rows([y, logit], len(y))
    first, counts, none = representatives(cell, size), totals(cell, weights, size), np.empty((size, 0))
    logit, y = logit[first], y[first]
    shifted = _logistic(Cells(Predictors(none, none, none, logit), y, counts))
    intercept = -shifted.thresholds.item() if shifted else np.nan
    overlap = min(logit[y == 0].max() - logit[y == 1].min(), logit[y == 1].max() - logit[y == 0].min())
    if overlap <= _SAME_LOGIT:  # the predictions are constant, or separate the outcomes
        return intercept, np.nan
    sloped = _logistic(Cells(Predictors(logit[:, None], none, none, np.zeros(size)), y, counts))
    return intercept, sloped.b.item() if sloped else np.nan


def _logistic(cells: Cells) -> Parameters | None:
    found = local_maximum(Objective.of(_LOGISTIC, cells, map))
    return found.objective.parameters(found.result.theta) if found.result.converged else None


def bins(
    predicted: Floats, happened: Mask, weights: Floats, counts: Floats, level: float
) -> Iterator[CalibrationBin]:
    """Of about equal weight, with equal predictions together. An interval is for Kish's effective size."""
    tie, ties = rank_rows([predicted], len(predicted))
    tied = totals(tie, weights, ties)
    wanted = int(np.clip(counts.sum() // _FEWEST_IN_A_BIN, 2, _MOST_BINS))
    middles = (np.cumsum(tied) - tied / 2) / tied.sum()
    bin_of_row = (np.arange(ties) if ties <= wanted else (middles * wanted).astype(np.int64))[tie]
    summed = (weights, weights * predicted, weights * happened, weights**2 / counts, counts)
    for weight, expected, events, squares, size in zip(
        *(np.bincount(bin_of_row, values).tolist() for values in summed), strict=True
    ):
        if weight:
            share = min(events / weight, 1.0)
            lower, upper = wilson_interval(share, weight**2 / squares, level)
            yield CalibrationBin(
                predicted=expected / weight,
                observed=share,
                lower=lower,
                upper=upper,
                observations=round(size),
            )
