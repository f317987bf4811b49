"""Simulated groups, their fits by maximum likelihood, and integrals that share no code with ordfit."""

import numpy as np
from scipy import special, stats

from ordfit.results.fit import StoredFit
from ordfit.results.summaries.mixed import fit_by_ml
from tests.support import oracle
from tests.support.ml import design

CUTS = (-1.5, 0, 1.5)
_GRID = np.linspace(-7, 7, 201)
_LOG_WEIGHTS = np.log(stats.norm.pdf(_GRID) / stats.norm.pdf(_GRID).sum())


def graded(random, eta, cuts=CUTS):
    return np.searchsorted(cuts, eta + random.logistic(size=len(eta)))


def grouped(levels, each, sd=1.0, slope_sd=0.0, seed=1):
    """The slope of x is 0.8 on average. `w` and `h`, a second grouping, have no effect."""
    random, g = np.random.default_rng(seed), np.repeat(np.arange(levels), each)
    x, (intercepts, slopes) = random.normal(size=len(g)), random.normal(size=(2, levels))
    y = graded(random, (0.8 + slope_sd * slopes[g]) * x + sd * intercepts[g])
    return {
        "y": y,
        "x": x,
        "g": g,
        "w": random.integers(2, size=len(g)),
        "h": random.integers(5, size=len(g)),
    }


def stored(formula, data, **options):
    given = design(formula, data, **options)
    return StoredFit.of(fit_by_ml(given, map), given)


def values(fit, kind):
    return np.array([one.estimate for one in fit.result.parameters if one.name.startswith(f"{kind}[")])


def codes(fit):
    return [warning.code for warning in fit.result.warnings]


def log_joint(gaps, y, level, sd, family="cumulative", link="logit", d=1.0, counts=1.0):
    """(levels, grid): of each level's rows and its intercept, from τ − η as (rows, thresholds)."""
    shifted = (gaps[:, None] - sd * _GRID[:, None]) * np.reshape(d, (-1, 1, 1))
    chosen = oracle.probabilities(family, link, shifted)[np.arange(len(y)), :, y]
    totals = np.zeros((level.max() + 1, len(_GRID)))
    np.add.at(totals, level, np.reshape(counts, (-1, 1)) * np.log(np.maximum(chosen, 1e-300)))
    return totals + _LOG_WEIGHTS


def log_likelihood(*arguments, **options):
    """With the intercepts summed out over a dense grid."""
    return special.logsumexp(log_joint(*arguments, **options), axis=1).sum()


def conditional_means(gaps, y, level, sd):
    return special.softmax(log_joint(gaps, y, level, sd), axis=1) @ (sd * _GRID)
