"""Log-likelihoods that can be set against each other, and the p-value of their ratio."""

from collections.abc import Sequence

from scipy.special import chdtrc

from ordfit.analysis.comparison.nesting import Nesting
from ordfit.errors import Fault, FitError, InvalidInput
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Result
from ordfit.results.summaries.refit import refit

_NO_GAIN = 1e-6  # a statistic that is 0 but for the optimiser's tolerance


def needs_laplace(fits: Sequence[StoredFit]) -> list[bool]:
    """Which used quadrature while another had to use Laplace's approximation, whose error would then pass for
    a difference between the models.
    """
    is_forced = any(fit.result.model.quadrature == 1 and fit.model.quadrature is None for fit in fits)
    is_asked = any(fit.model.quadrature == 1 for fit in fits)
    return [
        (is_forced or (is_asked and fit.model.quadrature is None)) and (fit.result.model.quadrature or 1) > 1
        for fit in fits
    ]


def by_laplace(fit: StoredFit, pointer: str) -> Result:
    """Its result, with the log-likelihood, AIC and BIC of Laplace's approximation."""
    result = fit.result
    assert result.log_likelihood is not None and result.aic is not None and result.bic is not None
    try:
        gain = refit(fit.model, fit.design.cells, quadrature=1).log_likelihood - result.log_likelihood
    except FitError as error:
        detail = "Another of these jobs used Laplace's approximation, and this model cannot be fitted by it."
        raise InvalidInput(Fault(pointer, f"{detail} {error}")) from None
    changed = {"aic": result.aic - 2 * gain, "bic": result.bic - 2 * gain}
    return result.model_copy(update={"log_likelihood": result.log_likelihood + gain, **changed})


def ratio_p_value(statistic: float, df: int, nesting: Nesting) -> float:
    """On the boundary the statistic is an even mixture of χ² with df − 1 and df degrees of freedom. That is
    exact for one variance (Stram and Lee 1994), and the least favourable case for more (Kodde and Palm 1986).
    """
    if nesting == "inside":
        return float(chdtrc(df, statistic))
    if statistic < _NO_GAIN:
        return 1.0
    return float(chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2
