"""A result's `term_tests`: which test each term gets."""

from collections.abc import Callable
from typing import Any

from ordfit.analysis.term_tests.likelihood_ratios import LikelihoodRatioTests
from ordfit.analysis.term_tests.restrictions import Null, TermNulls, term_nulls
from ordfit.analysis.term_tests.wald_statistics import WaldTests
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.arrays import Map
from ordfit.results.fit import StoredFit
from ordfit.results.schema import JointTest, TermTest

_INFINITE = "Separation makes an estimate infinite, which leaves no Wald test."
_PENALISED = "A penalised curve's likelihood ratio is not chi-square, so it keeps its Wald test."
_SEPARATED = "Under separation the posterior is far from normal, so this test can miss a clear effect."


def term_tests(fit: StoredFit, parallel_map: Map = map) -> list[TermTest]:
    model = fit.model
    if model.prior_only or not (nulls := term_nulls(model)):
        return []
    uncertainty = uncertainty_of(fit)
    wald, ratios = WaldTests(uncertainty), LikelihoodRatioTests(fit, parallel_map)

    def tested(one: TermNulls) -> TermTest:
        if uncertainty.has_prior:
            is_separated = any(warning.code == "separation" for warning in fit.result.warnings)
            return _row(one, "posterior_wald", wald.test, _SEPARATED if is_separated else None)
        wants_ratio, is_finite = model.test_terms == "likelihood_ratio", wald.is_finite(one.whole)
        has_ratio = model.survey is None and not one.whole.own.is_penalised
        if has_ratio and (wants_ratio or not is_finite):
            return _row(one, "likelihood_ratio", ratios.test, None if wants_ratio else _INFINITE)
        if is_finite:
            return _row(one, "wald", wald.test, _PENALISED if wants_ratio else None)
        return _row(one, "wald", lambda null: JointTest(df=null.own.df, note=_INFINITE))

    return [tested(one) for one in nulls]


def _row(
    nulls: TermNulls, method: Any, test: Callable[[Null], JointTest], note: str | None = None
) -> TermTest:
    whole = test(nulls.whole)
    fields = dict(whole) | {"note": whole.note or note}
    return TermTest(
        term=nulls.term, method=method, nonlinear=nulls.nonlinear and test(nulls.nonlinear), **fields
    )
