"""Intraclass correlations: each grouping's share of the latent variance that the predictors leave."""

import numpy as np

from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.families.links import LINKS
from ordfit.model.parameters import unflatten
from ordfit.results.fit import StoredFit
from ordfit.results.schema import IntraclassCorrelation

_AT_MEANS = "It varies with the predictors of random slopes or `disc`, and is given at their means."


def intraclass_correlations(fit: StoredFit) -> list[IntraclassCorrelation]:
    """For each grouping that has an intercept."""
    model = fit.model
    terms = {term: group for term, group in enumerate(model.groups) if group.target == "location"}
    names = list(dict.fromkeys(g.name for g in terms.values() if any(not c.components for c in g.columns)))
    if not names:
        return []
    if (link_variance := LINKS[model.structure.link].variance) is None:
        reason = f"The {model.structure.link} link has no variance."
        return [IntraclassCorrelation(group=name, note=reason) for name in names]

    uncertainty = uncertainty_of(fit)
    parameters = unflatten(model, uncertainty.values_of(list(range(fit.layout.parameters))).T)
    variances = {group.name: np.zeros(len(parameters)) for group in terms.values()}
    for term, group in terms.items():
        own = parameters.groups[term]
        sds = own.sd * [column.mean for column in group.columns]
        variances[group.name] += np.einsum("di,dij,dj->d", sds, own.cor, sds)
    log_d = parameters.b_disc @ np.array([column.mean for column in model.b_disc])
    total = link_variance * np.exp(-2 * log_d) + sum(variances.values())

    shares = np.array([variances[name] / total for name in names])
    found = uncertainty.estimates(shares, 1 - shares)
    has_slopes = any(column.components for group in terms.values() for column in group.columns)
    note = _AT_MEANS if has_slopes or model.has_discrimination else None
    return [
        IntraclassCorrelation(group=name, note=note, **{k: float(v[row]) for k, v in vars(found).items()})
        if shares[row].any()
        else IntraclassCorrelation(group=name, estimate=0, note="Its SD is estimated at 0, on the boundary.")
        for row, name in enumerate(names)
    ]
