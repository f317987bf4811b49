"""What follows a maximum-likelihood fit with group terms: predictions, checks and comparisons."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from ordfit.analysis.checks.misfit import misfit
from ordfit.analysis.comparison.ranking import Candidate, compare
from ordfit.analysis.hypotheses.answers import HypothesesRequest, hypotheses
from ordfit.analysis.intraclass import intraclass_correlations
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.inference.mixed import effects
from ordfit.model.design.encoding import encode_new_rows
from tests.support.fits import LIMITS, table
from tests.support.mixed import conditional_means, graded, grouped, stored, values


def latent(fit, rows):
    uncertainty = uncertainty_of(fit, centred=False)
    found = evaluate(uncertainty, encode_new_rows(fit.model, table(rows), ""), "latent")
    return uncertainty, found.value[0]


def test_a_known_level_carries_the_uncertainty_of_its_effect_and_of_the_estimates():
    """Kass and Steffey's variance: that given the estimates, plus what they pass on through the mode."""
    data = grouped(12, 6)
    fit, own = stored("y ~ x + (1 | g)", data), data["g"] == 3

    def loss(effect, p):
        below = special.expit(np.r_[-np.inf, p[:3], np.inf] - (p[3] * data["x"][own] + effect)[:, None])
        return (effect / p[4]) ** 2 / 2 - np.log(np.diff(below)[np.arange(6), data["y"][own]]).sum()

    def mode(p):
        return optimize.brentq(lambda effect: loss(effect + 1e-4, p) - loss(effect - 1e-4, p), -5, 5)

    [p], root = fit.draws, fit.covariance_root
    curvature = np.diff([loss(mode(p) + step, p) for step in (-1e-3, 0, 1e-3)], 2)[0] / 1e-6
    moves = [(mode(p + 1e-3 * axis) - mode(p - 1e-3 * axis)) / 2e-3 + 2 * axis[3] for axis in root.T]
    uncertainty, eta = latent(fit, {"x": [2.0], "g": [3]})
    found = uncertainty.estimates(eta)
    assert found.estimate[0] == pytest.approx(2 * p[3] + mode(p), abs=1e-5)
    assert found.se[0] == pytest.approx(np.sqrt(1 / curvature + np.square(moves).sum()), rel=1e-3)


def test_many_levels_keep_their_own_variances_and_stay_independent():
    data = grouped(600, 3)
    fit = stored("y ~ x + (1 | g)", data | {"x": data["w"]})
    uncertainty, eta = latent(fit, {"x": [0] * 600, "g": list(range(600))})
    sds = fit.group_summaries(0).se
    assert uncertainty.estimates(eta).se == pytest.approx(sds, rel=0.03)
    assert uncertainty.estimates(np.diff(eta, axis=0)).se == pytest.approx(
        np.hypot(sds[1:], sds[:-1]), rel=0.13
    )


@pytest.mark.parametrize("terms", ["(1 | g) + (1 | h)", "(1 | g) + (1 | pair)"])
def test_many_effects_give_a_row_and_an_average_the_errors_of_the_whole_covariance(terms, monkeypatch):
    data, random = grouped(280, 4), np.random.default_rng(2)
    data["pair"] = data["g"] // 2
    others = random.normal(size=5)[data["h"]] + random.normal(size=140)[data["pair"]]
    data["y"] = graded(random, data["y"] - 1.5 + others)

    def errors():
        rows = {name: column[::4].tolist() for name, column in data.items()}
        uncertainty, eta = latent(stored(f"y ~ 1 + {terms}", data), rows)
        return uncertainty.estimates(np.vstack([eta, eta.mean(axis=0)])).se

    projected = errors()
    monkeypatch.setattr(effects, "_MOST_COLUMNS", 500)
    assert projected == pytest.approx(errors(), rel=0.015)


@pytest.mark.parametrize("origin", [1e4, 1e6, 1e8])
def test_a_random_slopes_origin_changes_no_average_over_levels(origin):
    data, found = grouped(25, 8, slope_sd=0.7), []
    for shift in (0, origin):
        fit = stored("y ~ x + (1 + x | g)", data | {"x": data["x"] + shift}, quadrature=1)
        uncertainty = uncertainty_of(fit, known_levels=False)
        row = encode_new_rows(fit.model, table({"x": [1 + shift]}), "")
        answer = uncertainty.estimates(evaluate(uncertainty, row, "probability").value)
        drawn = uncertainty_of(fit, 400).with_effects_drawn(np.random.default_rng(0)).groups[0].effects
        [share] = intraclass_correlations(fit)
        figures = [*answer.estimate.ravel(), *answer.se.ravel(), share.estimate, share.se]
        found.append((figures, drawn[:, 1].std(axis=1).mean()))
    assert found[1][0] == pytest.approx(found[0][0], rel=0.005)
    assert found[1][1] == pytest.approx(found[0][1], rel=0.05)


def test_a_hypothesis_does_not_take_an_sd_of_zero_for_certain():
    fit = stored("y ~ x + (1 | g) + (1 | h)", grouped(25, 8))
    assert values(fit, "sd")[1] == 0
    request = HypothesesRequest(hypotheses=["sd[g,Intercept] = sd[h,Intercept]", "b[x] = 0"], joint=True)
    found = hypotheses(fit, request, LIMITS)
    edge, slope = found.items
    assert (edge.estimate, edge.se, edge.upper, edge.p_value) == (values(fit, "sd")[0], None, None, None)
    assert slope.p_value < 0.001 and found.joint.p_value is None


def test_drawn_effects_follow_their_skewed_distribution_and_not_the_modes():
    data = grouped(60, 2, sd=3)
    fit = stored("y ~ x + (1 | g)", data)
    gaps = values(fit, "threshold") - values(fit, "b") * data["x"][:, None]
    means = conditional_means(gaps, data["y"], data["g"], values(fit, "sd")[0])
    skews = means - fit.group_summaries(0).estimate
    drawn = uncertainty_of(fit, 2000).with_effects_drawn(np.random.default_rng(0)).groups[0].effects
    assert np.abs(skews).max() > 0.3
    assert abs((means - drawn[:, 0].mean(axis=1)) @ skews) < 0.2 * skews @ skews


def test_the_tests_of_assumptions_pass_a_true_model_and_find_a_curve():
    data = grouped(300, 3, sd=2)
    assert misfit(stored("y ~ x + (1 | g)", data)).tests[0].adjusted_p_value > 0.05
    random = np.random.default_rng(0)
    curved = data | {"y": graded(random, data["x"] ** 2 / 2 + random.normal(0, 2, 300)[data["g"]])}
    worst = misfit(stored("y ~ x + (1 | g)", curved)).tests[0]
    assert worst.assumption == "shape" and worst.adjusted_p_value < 0.01


def compared(*formulas, data=None, **options):
    data = data or grouped(25, 8, sd=0.6, slope_sd=0.5)
    fits = [stored(f"y ~ {formula}", data, **options) for formula in formulas]
    return compare([Candidate(formula, None, fit) for formula, fit in zip(formulas, fits, strict=True)]), fits


@pytest.mark.parametrize(
    ("smaller", "larger", "mixture"),
    [
        ("x", "x + (1 | g)", [0, 1]),
        ("x + (1 | g)", "x + (1 + x || g)", [0, 1]),
        ("x + (1 | g)", "x + (1 + x | g)", [1, 2]),
        ("x + (1 | g) + (0 + x | g)", "x + (1 + x | g)", [1]),
        ("x + (1 | g)", "x + w + (1 | g)", [1]),
        ("x + (1 | g)", "x + w + (1 | h)", None),
        ("x + w + (1 | h)", "x + w + factor(h)", None),
        ("x + (1 + x | g)", "cs(x) + w + (1 + x || g)", None),
    ],
)
def test_a_likelihood_ratio_allows_for_a_variance_on_its_boundary(smaller, larger, mixture):
    comparison, (small, large) = compared(smaller, larger, quadrature=1)
    if mixture is None:
        assert not comparison.tests
        return
    [test], statistic = comparison.tests, 2 * (large.result.log_likelihood - small.result.log_likelihood)
    assert (test.df, test.boundary) == (mixture[-1], len(mixture) == 2) and "LOO" not in comparison.summary
    assert test.p_value == pytest.approx(
        np.mean([stats.chi2.sf(statistic, df) if df else 0 for df in mixture])
    )


def test_a_line_lies_on_the_boundary_of_its_smooth():
    [test] = compared("x", "s(x)")[0].tests
    assert (test.df, test.boundary) == (1, True)


def test_quadrature_is_not_compared_with_laplaces_approximation():
    data = grouped(150, 2, sd=2)
    comparison, (small, large) = compared("x + (1 | g)", "x + (1 | g) + (1 | h)", data=data)
    laplace = stored("y ~ x + (1 | g)", data, quadrature=1).result.log_likelihood
    assert small.result.log_likelihood > large.result.log_likelihood + 1
    assert comparison.tests[0].statistic == pytest.approx(
        2 * (large.result.log_likelihood - laplace), abs=1e-5
    )
    assert [item.log_likelihood for item in comparison.items if item.parameters == 5] == [
        pytest.approx(laplace)
    ]
    assert [warning.code for warning in comparison.warnings] == ["laplace"]


def test_shared_thresholds_are_nested_in_threshold_sets():
    data = grouped(40, 5)
    fits = {
        "slope": stored("y ~ x + w", data),
        "by w": stored("y ~ x", data, thresholds_by="w"),
        "by h": stored("y ~ x", data, thresholds_by="h"),
    }
    tests = compare([Candidate(name, None, fit) for name, fit in fits.items()]).tests
    assert [(test.smaller, test.larger, test.df, test.boundary) for test in tests] == [
        ("slope", "by w", 2, False)
    ]
