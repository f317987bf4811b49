"""Intraclass correlations: each grouping's share of the latent variance that the predictors leave."""

from collections import defaultdict
from math import prod

import numpy as np

from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.arrays import Floats
from ordfit.families.links import LINKS
from ordfit.model.parameters import VarianceComponent, model_parameters
from ordfit.results.fit import StoredFit
from ordfit.results.schema import IntraclassCorrelation

_AT_MEANS = "It changes with the predictors of the random slopes or of `disc`, and is given at their means."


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
    used = {
        index: one
        for index, one in enumerate(model_parameters(model))
        if one.kind == "b_disc" or (isinstance(one, VarianceComponent) and one.term in terms)
    }
    values = dict(zip(used.values(), uncertainty.values_of(list(used)), strict=True))
    components = {one: own for one, own in values.items() if isinstance(one, VarianceComponent)}
    # With z at its mean, an SD adds (z σ)² to its grouping's variance, and a correlation 2 ρ (z σ)(z′ σ′).
    scaled = {
        (p.term, *p.columns): p.columns[0].mean * own for p, own in components.items() if p.kind == "sd"
    }
    variances: dict[str, Floats] = defaultdict(lambda: np.zeros(1))
    for one, own in components.items():
        sds = [scaled[one.term, column] for column in one.columns]
        added = np.square(sds[0]) if one.kind == "sd" else 2 * own * prod(sds)
        variances[terms[one.term].name] = variances[terms[one.term].name] + added
    log_d = sum(one.columns[0].mean * own for one, own in values.items() if one.kind == "b_disc")
    total = link_variance * np.exp(-2 * log_d) + sum(variances.values())

    shares = np.array([variances[name] / total for name in names])
    found = uncertainty.estimates(shares, 1 - shares)
    note = _AT_MEANS if any(column.components for one in used.values() for column in one.columns) else None
    return [
        IntraclassCorrelation(group=name, note=note, **{k: float(v[row]) for k, v in vars(found).items()})
        if shares[row].any()
        else IntraclassCorrelation(group=name, estimate=0, note="Its SD is estimated at 0, on the boundary.")
        for row, name in enumerate(names)
    ]
