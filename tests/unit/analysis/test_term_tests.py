"""Term tests and intraclass correlations: closed forms, and what must not change them."""

import numpy as np
import pytest
from scipy import stats

from ordfit.analysis.covariance import covariance
from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.hypotheses.answers import HypothesesRequest, hypotheses
from ordfit.analysis.intraclass import intraclass_correlations
from ordfit.analysis.term_tests.table import term_tests
from ordfit.model.parameters import parameter_names
from tests.support import oracle
from tests.support.data import columns
from tests.support.exact_fits import counts, exact
from tests.support.fits import LIMITS, by_ml, invented
from tests.verdicts import fitted

TABLE = [[30, 20], [15, 25], [0, 12]]
RANDOM = np.random.default_rng(1)
DATA = {
    "y": RANDOM.integers(1, 4, 300).tolist(),
    "x": RANDOM.integers(100, size=300).tolist(),
    "z": RANDOM.normal(size=300).tolist(),
    "f": RANDOM.choice(["a", "b:c", "d"], 300).tolist(),
    "g": RANDOM.integers(10, size=300).tolist(),
    "h": RANDOM.integers(5, size=300).tolist(),
}


def by_term(formula, **fields):
    return {test.term: test for test in term_tests(by_ml({"formula": formula, "data": DATA} | fields))}


def statistics(formula, **fields):
    tests = by_term(formula, **fields).values()
    return [part.statistic for test in tests for part in (test, test.nonlinear) if part]


def test_the_likelihood_ratio_of_a_saturated_model_is_the_g_test():
    table = [[30, 20, 5], [15, 25, 20]]
    [test] = term_tests(counts(*table, formula="y ~ cs(x)", test_terms="likelihood_ratio"))
    g = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert (test.term, test.df) == ("cs(x)", 2)
    assert (test.statistic, test.p_value) == pytest.approx((g.statistic, g.pvalue))


@pytest.mark.parametrize("formula", ["y ~ f * x", "y ~ f * ns(x, 3)", "y ~ x + cs(f) + f:x"])
@pytest.mark.parametrize(
    "change",
    [
        {"contrasts": {"f": "sum"}},
        {"levels": {"f": ["d", "a", "b:c"]}},
        {"data": DATA | {"x": [1.7e9 + 600 * x for x in DATA["x"]]}},
    ],
    ids=["coding", "reference", "origin"],
)
def test_no_test_depends_on_coding_or_origin(formula, change):
    assert statistics(formula, **change) == pytest.approx(statistics(formula), rel=1e-5)


def test_a_far_origin_in_disc_changes_no_test():
    near, far = (
        statistics("y ~ z", disc="x", data=DATA | {"x": [x + at for x in DATA["x"]]}) for at in (1, 2000)
    )
    assert far == pytest.approx(near, rel=1e-5)


@pytest.mark.parametrize("method", ["wald", "likelihood_ratio"])
@pytest.mark.parametrize("wrap", ["{}", "cs({})"])
def test_the_nonlinear_part_of_a_quadratic_is_its_square(wrap, method):
    [curve] = by_term(f"y ~ {wrap.format('poly(x, 2)')}", test_terms=method).values()
    _, square = by_term(f"y ~ {wrap.format('x + I(x^2)')}", test_terms=method).values()
    assert (curve.nonlinear.statistic, curve.nonlinear.df) == pytest.approx((square.statistic, square.df))


@pytest.mark.parametrize("spline", ["rcs(x, 5)", "ns(x, 4)"])
@pytest.mark.parametrize("far", [2e4, 2e5])
def test_the_nonlinear_part_of_a_spline_is_found_beside_a_far_value(spline, far):
    fields = {
        "data": DATA | {"x": [far, *DATA["x"][1:]], "y": [2, *DATA["y"][1:]]},
        "missing_values": {"x": []},
    }
    curve, line = (by_ml({"formula": f"y ~ {term}"} | fields).result.log_likelihood for term in (spline, "x"))
    [test] = by_term(f"y ~ {spline}", test_terms="likelihood_ratio", **fields).values()
    assert test.nonlinear.statistic == pytest.approx(2 * (curve - line), abs=1e-4)


def test_a_product_of_curves_is_linear_in_one_column():
    tests = by_term("y ~ ns(x, 2) * poly(z, 3) + ns(g, 1)").values()
    assert [(test.df, test.nonlinear and test.nonlinear.df) for test in tests] == [
        (2, 1),
        (3, 2),
        (1, None),
        (6, 5),
    ]


@pytest.mark.parametrize("method", ["wald", "likelihood_ratio"])
def test_an_empty_cell_costs_its_interaction_a_degree_of_freedom(method):
    cells = [{"a": a, "b": b} for a in "pqr" for b in "uv"][:-1]
    a, b, both = term_tests(exact("y ~ a * b", cells, [0, 0, 0.5, 0.5, 1], test_terms=method))
    assert (a.df, b.df, both.df) == (2, 1, 1)
    assert a.p_value < 1e-10 and (b.statistic, both.statistic) == pytest.approx((0, 0), abs=1e-6)


def test_under_a_prior_the_tests_come_from_the_draws_and_say_so():
    body = {"formula": "rating ~ temperature * contact", "data": columns("wine"), "sampler": {"seed": 1}}
    fit = fitted(body | {"levels": {"contact": ["no", "yes", "unused"]}})
    draws = dict(zip(parameter_names(fit.model), fit.draws.T, strict=True))
    own, product = draws["b[contact=yes]"], draws["b[temperature=low:contact=yes]"]
    independent = own - np.polyfit(product, own, 1)[0] * product
    _, test, _ = fit.result.term_tests
    assert (test.term, test.method, test.df) == ("contact", "posterior_wald", 1)
    assert test.statistic == pytest.approx(independent.mean() ** 2 / independent.var(ddof=1))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
def test_intraclass_correlations_share_out_the_latent_variance(link):
    fit = invented({"formula": "y ~ x + (1 | g) + (1 | h)", "data": DATA, "link": link})
    variances = fit.draws[:, -2:] ** 2
    shares = variances / (variances.sum(axis=1, keepdims=True) + oracle.DISTRIBUTIONS[link].var())
    for found, group, draws in zip(intraclass_correlations(fit), "gh", shares.T, strict=True):
        assert (found.group, found.note) == (group, None)
        oracle.assert_summarises(found, draws)


def test_an_intraclass_correlation_is_taken_at_the_predictors_means():
    fit = invented({"formula": "y ~ x + (1 + x | g)", "data": DATA, "disc": "z"})
    b_disc, intercept, slope, cor = fit.draws[:, -4:].T
    slope = slope * np.mean(DATA["x"])
    between = intercept**2 + 2 * cor * intercept * slope + slope**2
    within = np.pi**2 / 3 / np.exp(b_disc * np.mean(DATA["z"])) ** 2
    [found] = intraclass_correlations(fit)
    oracle.assert_summarises(found, between / (between + within))
    assert "at their means" in found.note


def test_a_link_without_a_variance_or_a_term_without_an_intercept_has_none():
    fit = invented({"formula": "y ~ x + (1 | g) + (0 + z | h)", "data": DATA, "link": "cauchit"})
    assert [(one.group, one.estimate) for one in intraclass_correlations(fit)] == [("g", None)]


def test_under_a_prior_a_smooth_is_told_from_a_line_and_a_monotonic_effect_has_one_slope():
    random = np.random.default_rng(2)
    (x, z), dose = random.uniform(-2, 2, (2, 300)), random.integers(4, size=300)
    y = np.digitize(np.sin(2 * x) + z + dose / 2 + random.logistic(size=300), [0, 1.5])
    data = {name: values.tolist() for name, values in {"y": y, "x": x, "z": z, "dose": dose}.items()}
    sampler = {"seed": 1, "chains": 2, "draws": 400}
    fit = fitted({"formula": "y ~ s(x) + s(z) + mo(dose)", "data": data, "sampler": sampler})
    wave, line, steps = fit.result.term_tests
    assert (wave.term, line.term, steps.term, steps.df) == ("s(x)", "s(z)", "mo(dose)", 1)
    assert max(wave.nonlinear.p_value, line.p_value, steps.p_value) < 0.001 < 0.05 < line.nonlinear.p_value
    assert 1 < line.df < wave.df < 9


@pytest.mark.parametrize("method", ["wald", "likelihood_ratio"])
def test_an_empty_category_changes_no_test(method):
    body = {"formula": "y ~ x + cs(z)", "family": "sratio", "test_terms": method}
    plain, wider = (by_term(**body, levels={"y": levels}).values() for levels in ([1, 2, 3], [1, 2, 3, 4]))
    for one, other in zip(plain, wider, strict=True):
        assert (other.statistic, other.df) == pytest.approx((one.statistic, one.df))


def test_a_mixed_model_by_maximum_likelihood_has_clmms_tests_and_correlation():
    """`clmm` with 25 points of quadrature: `drop1`, and the judges' SD."""
    body = {
        "formula": "rating ~ temperature + contact + (1 | judge)",
        "data": columns("wine"),
        "method": "ml",
    }
    result = fitted(body | {"test_terms": "likelihood_ratio"}).result
    assert [test.statistic for test in result.term_tests] == pytest.approx([34.4871, 14.3441], abs=1e-3)
    [found], sd = result.intraclass_correlations, result.parameters[-1]
    variances = np.square([1.13479, sd.lower, sd.upper])
    shares = variances / (variances + np.pi**2 / 3)
    assert [found.estimate, found.lower, found.upper] == pytest.approx(shares, abs=1e-4)


def test_a_correlation_of_zero_keeps_an_upper_end():
    data = {"y": [1, 2, 3] * 20, "g": np.repeat(range(10), 6).tolist()}
    [found] = fitted(
        {"formula": "y ~ 1 + (1 | g)", "data": data, "method": "ml"}
    ).result.intraclass_correlations
    assert (found.estimate, found.se, found.lower) == (0, None, 0) and 0 < found.upper < 0.2


def test_separation_leaves_likelihood_ratios_and_the_finite_hypotheses():
    rows = [{"f": f, "y": y, "n": n} for f, row in zip("abc", TABLE, strict=True) for y, n in enumerate(row)]
    fit = by_ml({"formula": "y ~ f", "weights": "n", "data": rows})
    [test] = term_tests(fit)
    g = stats.chi2_contingency(TABLE, lambda_="log-likelihood").statistic
    assert (test.method, test.statistic) == ("likelihood_ratio", pytest.approx(g))
    finite, infinite = hypotheses(
        fit, HypothesesRequest(hypotheses=["b[f=b] = 0", "b[f=c] > b[f=b]"]), LIMITS
    ).items
    assert finite.se == pytest.approx(np.sqrt(np.sum(1 / np.array(TABLE[:2]))))
    assert (infinite.estimate, infinite.p_value) == (None, None)
    assert covariance(fit, ["b"], "", LIMITS).covariance == [
        [pytest.approx(finite.se**2), None],
        [None, None],
    ]


def test_a_survey_is_tested_on_its_designs_degrees_of_freedom():
    fit = by_ml({"formula": "y ~ f + z", "data": DATA, "survey": {"cluster": "g"}})
    found = covariance(fit, ["b"], "", LIMITS)
    b, v = np.array(found.estimates[:2]), np.array(found.covariance)[:2, :2]
    factor, number = term_tests(fit)
    assert factor.denominator_df == 8
    assert factor.p_value == pytest.approx(stats.f.sf(b @ np.linalg.solve(v, b) * 8 / (9 * 2), 2, 8))
    assert number.p_value == pytest.approx(fit.result.parameters[-1].p_value)
    pair = effects(fit, EffectsRequest(contrast={"f": "pairwise"}, scale="latent"), LIMITS).items[0]
    assert pair.p_value == pytest.approx(
        [stats.studentized_range.sf(abs(b[0]) * np.sqrt(2 / v[0, 0]), 3, 9)], rel=1e-4
    )


def test_a_poorly_known_scale_at_the_reference_level_does_not_hide_a_slope():
    """The reference level has 12 rows. The likelihood ratio needs no scale."""
    random = np.random.default_rng(3)
    x = random.normal(size=300)
    y = np.digitize(0.6 * x + random.logistic(size=300), [-1, 0, 1])
    body = {"data": {"y": y.tolist(), "x": x.tolist(), "f": ["a"] * 12 + ["b"] * 288}, "disc": "f"}
    wald, ratio = (by_term("y ~ x", **body, test_terms=name)["x"] for name in ("wald", "likelihood_ratio"))
    assert wald.statistic == pytest.approx(ratio.statistic, rel=0.15)
