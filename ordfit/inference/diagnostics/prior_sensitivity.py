"""How much the prior moves each estimate, from the draws alone (Kallioinen et al. 2023).

Raising the prior to the power α reweights the draws by prior^(α − 1). At α = 1 the derivative of any
posterior mean is then its covariance with the log prior. For a normal posterior the derivatives of the
mean and the variance give the whole way to α = 0, where only the likelihood is left.
"""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, chunks

_ERRORS = 2.0  # Monte Carlo errors that are taken off each derivative, so that noise raises no alarm
_LEAST_DATA_SHARE = 0.05  # of the precision, which keeps a shift finite where the data say nothing


@dataclass(frozen=True)
class Sensitivity:
    """Each (parameters,), and less its Monte Carlo error."""

    shift: Floats  # how far the prior moves the mean, in the standard errors that the data alone would give
    prior_share: Floats  # of the posterior precision


def prior_sensitivity(draws: Floats, log_prior: Floats, ess: Floats) -> Sensitivity:
    """`draws` is (draws, parameters), and `ess` each parameter's effective sample size."""
    parts = [_of_some(draws[:, some], log_prior, ess[some]) for some in chunks(len(ess), len(draws))]
    return Sensitivity(*np.concatenate(parts, axis=1))


def _of_some(draws: Floats, log_prior: Floats, ess: Floats) -> Floats:
    with np.errstate(all="ignore"):
        unit = (draws - draws.mean(axis=0)) / np.ptp(draws, axis=0)  # whose squares cannot overflow
        z, centred = unit / unit.std(axis=0), (log_prior - log_prior.mean())[:, None]

        def derivative(values: Floats) -> Floats:
            products = values * centred
            mean, error = products.mean(axis=0), products.std(axis=0) / np.sqrt(np.fmin(ess, len(draws)))
            return np.nan_to_num(np.sign(mean) * np.maximum(np.abs(mean) - _ERRORS * error, 0))

        prior_share = (-derivative(z * z - 1)).clip(0, 1)
        data_share = np.maximum(1 - prior_share, _LEAST_DATA_SHARE)
        return np.array([derivative(z) / np.sqrt(data_share), prior_share])
