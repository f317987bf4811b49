"""Intraclass correlations: each grouping's share of the latent variance that the predictors leave."""

from math import inf
from typing import Any

import numpy as np
from scipy.special import expit

from ordfit.analysis.uncertainty import Uncertainty, uncertainty_of
from ordfit.arrays import Floats
from ordfit.families.links import LINKS
from ordfit.model.parameters import variance_components
from ordfit.results.fit import StoredFit
from ordfit.results.schema import IntraclassCorrelation, ParameterSummary

_AT_ZERO = "Its SD is estimated at 0, where there is no standard error."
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

    uncertainty = uncertainty_of(fit, len(fit.draws), known_levels=False)
    parameters = uncertainty.without_effects()
    variances = {group.name: np.zeros(len(parameters)) for group in terms.values()}
    for term, group in terms.items():
        means = np.array([[column.mean for column in group.columns]])
        variances[group.name] += parameters.groups[term].variances(means)[0]
    log_d = parameters.b_disc @ np.array([column.mean for column in model.b_disc])
    total = link_variance * np.exp(-2 * log_d) + sum(variances.values())

    has_slopes = any(column.components for group in terms.values() for column in group.columns)
    note = _AT_MEANS if has_slopes or model.has_discrimination else None
    found = []
    for name in names:
        own, rest = variances[name][None], (total - variances[name])[None]
        figures: dict[str, Any] = {
            k: float(v[0]) for k, v in vars(uncertainty.estimates(own / total, rest / total)).items()
        }
        if is_zero := not uncertainty.point_estimate(own).any():
            figures = {"estimate": 0.0}
        sds = [p.name for p in variance_components(model) if p.term in terms and terms[p.term].name == name]
        if len(sds) == 1 and not uncertainty.has_prior:
            sd = next(one for one in fit.result.parameters if one.name == sds[0])
            figures["lower"], figures["upper"] = _profiled(uncertainty, sd, rest)
        found.append(IntraclassCorrelation(group=name, note=_AT_ZERO if is_zero else note, **figures))
    return found


@np.errstate(all="ignore")
def _profiled(uncertainty: Uncertainty, sd: ParameterSummary, rest: Floats) -> list[float]:
    """The interval of σ² / (σ² + rest) from σ's profile interval, since the delta method fails near σ = 0.

    Its logit is log σ² − log rest, whose margins add in squares (Zou and Donner 2008, Statistics in Medicine
    27). Where the rest is the link's variance alone, this is the share's own profile interval.
    """
    log_rest = uncertainty.estimates(np.log(rest))
    ends = 2 * np.log([sd.lower or 0, inf if sd.upper is None else sd.upper])
    own, other = np.abs(ends - 2 * np.log(sd.estimate or 0)), log_rest.upper - log_rest.estimate
    widening = np.nan_to_num(np.hypot(own, other) - own)  # which vanishes as σ's own margin grows
    return expit(ends - log_rest.estimate + [-1, 1] * widening).tolist()
