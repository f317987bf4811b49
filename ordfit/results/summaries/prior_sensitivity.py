"""The warning that a prior moves an estimate materially."""

from collections.abc import Iterator

import numpy as np

from ordfit.inference.diagnostics.convergence import Summaries
from ordfit.inference.diagnostics.prior_sensitivity import prior_sensitivity
from ordfit.inference.posterior.draws import Posterior
from ordfit.model.empty_levels import has_empty_level
from ordfit.model.parameters import flatten, model_parameters, parameter_names, variance_components
from ordfit.model.spec import Model
from ordfit.results.schema import FitWarning
from ordfit.wording import listing, quote

_MATERIAL_SHIFT = 0.5  # standard errors
_MATERIAL_SHARE = 0.7  # of the posterior precision; beyond it the shift can no longer be measured
_DISTANT_ORIGIN = 3.0  # SDs of a column, from its mean to 0: from here lkj(2) can cut a slope SD severalfold
_SUPPRESSED_SD = 0.2  # of a random slope on the link's scale, for one SD of its column


def prior_warnings(model: Model, posterior: Posterior, summaries: Summaries) -> Iterator[FitWarning]:
    """A level that no row shows rests on its prior by design, and has a warning of its own."""
    if model.prior_only or not posterior.log_priors:
        return
    if message := _suppressed_random_slope(model, posterior):
        yield FitWarning(code="prior_sensitivity", message=message)
        return
    parameters, draws = model_parameters(model), flatten(model, posterior.parameters)
    found = prior_sensitivity(
        draws, sum(posterior.log_priors.values(), np.zeros(len(draws))), summaries.ess_bulk
    )
    sizes = np.maximum(np.abs(found.shift) / _MATERIAL_SHIFT, found.prior_share / _MATERIAL_SHARE)
    moved = [j for j in np.flatnonzero(sizes > 1) if not has_empty_level(model, parameters[j].columns)]
    if not moved:
        return
    moved.sort(key=lambda j: (parameters[j].kind == "threshold", -sizes[j]))  # slopes matter most
    first, shift = parameters[moved[0]].name, found.shift[moved[0]]

    def influence(name: str) -> float:
        own = prior_sensitivity(
            draws[:, moved[:1]], posterior.log_priors[name], summaries.ess_bulk[moved[:1]]
        )
        return float(abs(own.shift[0]) + own.prior_share[0])

    names = parameter_names(model)
    if found.prior_share[moved[0]] > _MATERIAL_SHARE:
        effect = f"says more about {quote(first, names)} than the data do"
    else:
        direction = "up" if shift > 0 else "down"
        effect = f"pulls {quote(first, names)} {direction} by roughly {abs(shift):.1f} standard errors"
    others = [parameters[j].name for j in moved[1:]]
    also = f" The priors also move {listing(others, most=5, among=names)}." if others else ""
    message = (
        f"The `{max(posterior.log_priors, key=influence)}` prior {effect}.{also} If that is what you "
        "believe, report the prior with the result. Otherwise fit again with a wider one in `priors`."
    )
    yield FitWarning(code="prior_sensitivity", message=message)


def _suppressed_random_slope(model: Model, posterior: Posterior) -> str | None:
    """Far from its column's origin, a random slope needs a vast SD of the intercept and a correlation of ±1.

    Priors about those can hold it at a mode near 0, where power-scaling sees nothing of the other.
    """
    for parameter in (one for one in variance_components(model) if one.kind == "sd"):
        group, (column,) = model.groups[parameter.term], parameter.columns
        numeric = [one for one in group.columns if any(part.takes != "levels" for part in one.components)]
        is_uncentred = group.correlated and not group.has_centred_priors and len(numeric) < len(group.columns)
        is_distant = column in numeric and 0 < _DISTANT_ORIGIN * column.sd < abs(column.mean)
        sd = posterior.parameters.groups[parameter.term].sd[:, group.columns.index(column)].mean()
        if is_uncentred and is_distant and sd * column.sd < _SUPPRESSED_SD:
            return (
                f"Your `sd` and `cor` priors apply where {quote(column.name)} is 0, far from its values. "
                f"That can hold {quote(parameter.name, parameter_names(model))} near 0 whatever the data "
                "say, and make the slope's interval too narrow. Centre the column, as scale() does, or leave "
                "those priors out."
            )
    return None
