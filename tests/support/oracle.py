"""The families straight from their definitions, by SciPy's distributions. It shares no code with ordfit."""

import numpy as np
from scipy import stats

FAMILIES = ("cumulative", "sratio", "cratio", "acat")
DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}


def probabilities(family, link, gaps):
    """(..., categories), from d(τ − η) as (..., thresholds)."""
    f, ones = DISTRIBUTIONS[link], np.ones((*gaps.shape[:-1], 1))
    with np.errstate(all="ignore"):
        if family == "cumulative":
            return np.diff(f.cdf(gaps), prepend=0, append=1)
        if family == "acat":
            odds = np.clip(np.nan_to_num(f.logcdf(-gaps) - f.logsf(-gaps)), -1e4, 1e4)
            logs = np.concatenate([0 * ones, odds.cumsum(axis=-1)], axis=-1)
            shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
            return shares / shares.sum(axis=-1, keepdims=True)
        stops = f.cdf(gaps) if family == "sratio" else f.sf(-gaps)
    return np.concatenate([stops, ones], axis=-1) * np.concatenate(
        [ones, (1 - stops).cumprod(axis=-1)], axis=-1
    )


def over_normal(family, link, gaps, sd, nodes=801):
    """`probabilities` averaged over normal(0, sd) by a dense sum. `sd` has the shape of `gaps[..., 0]`."""
    z = np.linspace(-7, 7, nodes)
    shifted = gaps[..., None, :] - np.asarray(sd)[..., None, None] * z[:, None]
    return np.average(probabilities(family, link, shifted), axis=-2, weights=stats.norm.pdf(z))


def on_scale(family, scale, p):
    reached = p[..., ::-1].cumsum(axis=-1)[..., ::-1]
    if scale == "conditional" and family == "acat":
        return p[..., 1:] / (p[..., 1:] + p[..., :-1])
    if scale == "conditional":
        return (reached[..., 1:] if family == "cratio" else p[..., :-1]) / reached[..., :-1]
    return p.cumsum(axis=-1) if scale == "cumulative" else p


def assert_summarises(item, draws, tolerance=1e-9, interval=0.95):
    """`item` holds the mean, SD and central interval of `draws`, which is (draws, entries)."""
    lower, upper = np.quantile(draws, [0.5 - interval / 2, 0.5 + interval / 2], axis=0)
    expected = {
        "estimate": draws.mean(axis=0),
        "se": draws.std(axis=0, ddof=1),
        "lower": lower,
        "upper": upper,
    }
    for field, values in expected.items():
        np.testing.assert_allclose(dict(item)[field], values, rtol=0, atol=tolerance, err_msg=field)
