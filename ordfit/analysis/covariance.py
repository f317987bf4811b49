"""The covariance of a fit's estimates, or of its draws."""

from collections.abc import Sequence

import numpy as np

from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.parameters import parameter_names
from ordfit.results.export.selection import select
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Number, Record


class Covariance(Record):
    names: list[str]
    estimates: list[Number]
    """Under `nuts`, posterior means."""
    covariance: list[list[Number]]
    """A row and a column for each of `names`. A parameter without a finite estimate has nulls."""


def covariance(fit: StoredFit, wanted: Sequence[str], pointer: str, limits: Limits) -> Covariance:
    """Of the parameters that `select` finds for `wanted`, or of all but the single random effects."""
    names = parameter_names(fit.model)
    indices = select(fit.model, wanted, pointer).indices.tolist() if any(wanted) else [*range(len(names))]
    if max(indices) >= len(names):
        detail = "The covariance leaves out single random effects. Read /groups, or under `nuts` /draws."
        raise InvalidInput(Fault(pointer, detail))
    advice = "Select fewer with `parameters`, such as `b`."
    limits.check("export_values", len(indices) ** 2, pointer, "The covariance holds {} values", advice)
    estimates, root = uncertainty_of(fit).stated_moments(indices)
    unfitted = unfitted_parameters(fit.model)
    known = np.array([np.nan if names[index] in unfitted else 1 for index in indices])
    if fit.limit is not None:
        known = np.where(fit.limit.is_finite[indices], known, np.nan)
    estimates, root = estimates * known, root * known[:, None]
    return Covariance(
        names=[names[index] for index in indices],
        estimates=estimates.tolist(),
        covariance=(root @ root.T).tolist(),
    )
