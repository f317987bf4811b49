"""Wald tests of each predictor, which do not depend on its coding, origin or reference level."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf

from ordfit.analysis.significance import SINGULAR, standardise, whiten
from ordfit.analysis.uncertainty import Uncertainty, uncertainty_of
from ordfit.inference.reference_distributions import joint_p_value
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.parameters import Slope, model_parameters
from ordfit.results.fit import StoredFit


@dataclass(frozen=True)
class WaldTest:
    """The test that some coefficients are all zero."""

    indices: tuple[int, ...]  # among the parameters
    statistic: float
    design_df: float = inf

    @property
    def p_value(self) -> float:
        """1 where there is no test."""
        is_testable = 0 < len(self.indices) <= self.design_df
        return joint_p_value(self.statistic, len(self.indices), self.design_df) if is_testable else 1.0

    @property
    def z(self) -> float:
        """Puts tests of any size in order, also where `p_value` underflows: Fisher's normal approximation."""
        return self.statistic**0.5 - max(len(self.indices) - 0.5, 0.5) ** 0.5


def wald_test(uncertainty: Uncertainty, indices: list[int]) -> WaldTest:
    """Where their covariance cannot be inverted, the coefficients are taken as uncorrelated.

    An infinite estimate, or a chain that never moved, adds nothing to the statistic.
    """
    limit = uncertainty.fit.limit
    if not (finite := [index for index in indices if limit is None or limit.is_finite[index]]):
        return WaldTest(tuple(indices), 0.0)
    z, root = standardise(*uncertainty.moments(finite))
    z = whiten(z, root, SINGULAR).z if uncertainty.can_invert_covariance(len(finite)) else z[root.any(axis=1)]
    return WaldTest(tuple(indices), float(z @ z), uncertainty.df)


def wald_tests(fit: StoredFit) -> dict[str, WaldTest]:
    """For each predictor, of every coefficient that it enters. The strongest comes first."""
    names = [variable.name for variable in fit.model.variables if variable.kind != "group"]
    if fit.model.prior_only:
        return dict.fromkeys(names, WaldTest((), 0.0))
    uncertainty, indices = uncertainty_of(fit), _indices(fit)
    tests = {name: wald_test(uncertainty, indices[name]) for name in names}
    return dict(sorted(tests.items(), key=lambda item: -item[1].z))


def by_strength(fit: StoredFit) -> list[str]:
    return list(wald_tests(fit))


def moderators(fit: StoredFit, name: str) -> list[str]:
    """The predictors that share a term with this one, first that with the clearest interaction."""
    uncertainty, indices = uncertainty_of(fit), _indices(fit)
    own = set(indices.pop(name, ()))
    shared = {other: sorted(own.intersection(theirs)) for other, theirs in indices.items()}
    return sorted(filter(shared.get, shared), key=lambda other: -wald_test(uncertainty, shared[other]).z)


def _indices(fit: StoredFit) -> dict[str, list[int]]:
    """Of each predictor's coefficients, among the parameters."""
    indices, unfitted = defaultdict(list), unfitted_parameters(fit.model)
    for index, parameter in enumerate(model_parameters(fit.model)):
        if isinstance(parameter, Slope) and parameter.name not in unfitted:
            for name in parameter.column.variables:
                indices[name].append(index)
    return indices
