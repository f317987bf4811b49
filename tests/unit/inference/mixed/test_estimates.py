"""Estimates and intervals with random effects, against dense sums over the effects, and at the boundary."""

import json
import threading

import numpy as np
import pytest
from scipy import optimize, stats

from ordfit import fitting
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.errors import FitError, InvalidInput
from ordfit.inference.run import Run, Stopped
from ordfit.model.design.encoding import encode_new_rows
from ordfit.results.summaries import mixed_estimate
from ordfit.results.summaries.refit import refit
from tests.support.data import TESTS
from tests.support.fits import table
from tests.support.mixed import codes, graded, grouped, log_likelihood, stored, values
from tests.support.ml import design, every_model, named

DROP = stats.chi2.ppf(0.95, 1) / 2
SMOOTHS = json.loads((TESTS / "reference" / "smooths_ml.json").read_text())


def assert_maximises(function, fit):
    """`function` takes all the parameters. It is flat along a direction that moves each by about its SE."""
    estimate, root = fit.draws[0], fit.covariance_root
    step = root @ np.random.default_rng(0).normal(size=root.shape[1])
    step *= 0.02 / np.linalg.norm(np.linalg.lstsq(root, step)[0])
    here, above, below = (function(estimate + sign * step) for sign in (0, 1, -1))
    assert fit.result.log_likelihood == pytest.approx(here, abs=2e-3)
    assert (above - below) / 0.04 == pytest.approx(0, abs=5e-3)
    assert (2 * here - above - below) / 0.02**2 == pytest.approx(1, abs=0.01)


@every_model
def test_every_family_and_link_reaches_the_maximum_of_the_integral(family, link):
    data = grouped(25, 4, sd=1.3)
    fit = stored("y ~ x + (1 | g)", data, family=family, link=link)

    def function(p):
        return log_likelihood(p[:3] - p[3] * data["x"][:, None], data["y"], data["g"], p[4], family, link)

    assert_maximises(function, fit)


def test_category_specific_slopes_discrimination_offsets_and_counts_go_together():
    data = grouped(30, 6)
    data |= {"n": 1 + data["h"] % 2, "v": data["h"] + 3.0}
    x, w, v = (data[name][:, None] for name in "xwv")
    for formula, offset in (("y ~ cs(x) + (1 | g)", 0), ("y ~ cs(x) + offset(w) + (1 | g)", w)):
        fit = stored(formula, data, family="sratio", disc="v", weights="n")

        def function(p, offset=offset):
            gaps, d = p[:3] - p[3:6] * x - offset, np.exp(p[6] * v)
            return log_likelihood(gaps, data["y"], data["g"], p[7], "sratio", d=d, counts=data["n"])

        assert fit.result.log_likelihood == pytest.approx(function(fit.draws[0]), abs=2e-3)
        better = optimize.minimize(lambda p: -function(p), fit.draws[0], options={"maxiter": 2})
        assert -better.fun < fit.result.log_likelihood + 2e-3


@pytest.mark.parametrize(
    ("family", "link"), [("cumulative", "cauchit"), ("sratio", "cloglog"), ("acat", "probit")]
)
def test_threshold_sets_may_have_different_categories(family, link):
    data = grouped(30, 6)
    short = data["w"] == 1
    data["y"] = np.where(short, data["y"] // 2, data["y"])
    options = {"thresholds_by": "w", "levels_by": {"1": [0, 1]}}
    fit = stored("y ~ x + (1 | g)", data, family=family, link=link, **options)

    def function(p):
        thresholds = np.where(short[:, None], [p[3], 1e9, 2e9], p[:3])
        return log_likelihood(
            thresholds - p[4] * data["x"][:, None], data["y"], data["g"], p[5], family, link
        )

    assert_maximises(function, fit)


@pytest.mark.parametrize("sd", [0, 2])
def test_an_interval_ends_where_the_profile_has_fallen_enough(sd):
    data = grouped(8, 4, sd=sd, seed=3)
    fit = stored("y ~ x + (1 | g)", data)

    def profile(place, value):
        def loss(others):
            p = np.insert(others, place, value)
            return -log_likelihood(p[:3] - p[3] * data["x"][:, None], data["y"], data["g"], p[4])

        return -optimize.minimize(loss, np.delete(fit.draws[0] + 0.1, place), tol=1e-2).fun

    slope, spread = fit.result.parameters[3:]
    for place, end in ((3, slope.lower), (4, spread.upper), (4, spread.lower)):
        fall = fit.result.log_likelihood - profile(place, end)
        assert fall == pytest.approx(DROP, abs=0.02) if end else fall < DROP


def test_tiny_data_sets_always_get_an_answer_that_keeps_to_its_range():
    """22 animals in 8 tanks. An SD of 0 leaves the model without the group term."""
    zeros = 0
    for seed in range(25):
        random, tank = np.random.default_rng(seed), np.arange(22) % 8
        x = random.normal(size=22)
        data = {"y": graded(random, 0.7 * x + random.normal(0, 0.7, 8)[tank]), "x": x, "g": tank}
        fit = stored("y ~ x + (1 | g)", data)
        sd = fit.result.parameters[-1]
        assert 0 <= sd.lower <= sd.estimate < (sd.upper or np.inf) and sd.p_value is None
        assert np.isfinite(fit.covariance_root).all()
        assert ("boundary" in codes(fit)) == (sd.estimate == 0) == (sd.se is None)
        if sd.estimate == 0:
            zeros, plain = zeros + 1, stored("y ~ x", data).result
            assert fit.result.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
            assert fit.result.parameters[-2].se == pytest.approx(plain.parameters[-1].se, rel=1e-3)
    assert zeros >= 5


def test_a_correlation_of_one_is_an_answer():
    random, data = np.random.default_rng(2), grouped(20, 10)
    effects = random.normal(size=20)[data["g"]]
    data["y"] = graded(random, effects * (1.5 + data["x"]))
    fit = stored("y ~ x + (1 + x | g)", data, quadrature=1)
    cor = named(fit.result)["cor[g,Intercept,x]"]
    assert (cor.estimate, cor.se, cor.upper) == (1, None, 1) and 0 < cor.lower < 1
    assert "estimated at +1" in fit.result.warnings[0].message


def test_a_far_origin_changes_only_the_intercept():
    data = grouped(30, 8, slope_sd=0.7)
    near, far = (stored("y ~ x + (1 + x | g)", data | {"x": data["x"] + shift}) for shift in (0, 2000))
    assert far.result.log_likelihood == pytest.approx(near.result.log_likelihood, abs=1e-6)
    for name in ("b[x]", "sd[g,x]"):
        one, other = (named(fit.result)[name] for fit in (near, far))
        assert [one.estimate, one.se, one.lower, one.upper] == pytest.approx(
            [other.estimate, other.se, other.lower, other.upper], abs=2e-3
        )


def test_a_separated_site_leaves_the_other_estimates():
    data = grouped(20, 5)
    alone = {name: np.append(column, 3 if name == "y" else 0) for name, column in data.items()}
    fit = stored("y ~ x + site + (1 | g)", alone | {"site": np.arange(101) // 100})
    site = named(fit.result)["b[site]"]
    assert (site.estimate, site.infinite, site.upper) == (None, "+", None) and "separation" in codes(fit)
    for name, expected in named(stored("y ~ x + (1 | g)", data).result).items():
        found = named(fit.result)[name]
        assert [found.estimate, found.se] == pytest.approx([expected.estimate, expected.se], abs=1e-3)

    def loss(p):
        eta = p[3] * alone["x"] + site.lower * (np.arange(101) == 100)
        return -log_likelihood(p[:3] - eta[:, None], alone["y"], alone["g"], p[4])

    at_bound = optimize.minimize(loss, np.delete(fit.draws[0], 4), tol=1e-2).fun
    assert fit.result.log_likelihood + at_bound == pytest.approx(DROP, abs=0.02)


def test_a_separated_site_has_no_test_of_parallel_slopes_and_leaves_the_others():
    data = grouped(20, 5)
    alone = {name: np.append(column, 3 if name == "y" else 0) for name, column in data.items()}
    fit = stored("y ~ x + site + (1 | g)", alone | {"site": np.arange(101) // 100}, test_parallel=True)
    [expected] = stored("y ~ x + (1 | g)", data, test_parallel=True).result.parallel_test
    slope, site = fit.result.parallel_test
    assert (slope.statistic, slope.df) == (pytest.approx(expected.statistic, abs=1e-3), expected.df)
    assert site.p_value is None and "separation" in site.reason


def test_levels_that_never_vary_have_no_finite_sd():
    data = grouped(12, 3)
    with pytest.raises(FitError, match='SD of "g"') as raised:
        stored("y ~ x + (1 | g)", data | {"y": data["g"] % 4})
    assert raised.value.code == "separation"


def test_too_many_crossed_effects_fail_before_the_work(monkeypatch):
    monkeypatch.setattr(mixed_estimate, "MOST_DENSE_EFFECTS", 4)
    with pytest.raises(FitError, match=r'5 of their effects .* "h"'):
        stored("y ~ x + (1 | g) + (1 | h)", grouped(12, 6))


def test_too_many_crossed_effects_are_refused_but_as_many_nested_ones_are_not(monkeypatch):
    monkeypatch.setattr(mixed_estimate, "MOST_DENSE_EFFECTS", 300)
    data, formula = grouped(800, 12), "y ~ 1 + (1 | g) + (1 | h)"
    mixed_estimate.check_room(design(formula, data | {"h": data["g"] // 2}))
    crossed = data | {"h": np.random.default_rng(0).integers(400, size=9600)}
    with pytest.raises(InvalidInput, match=r'400 of their effects need one dense matrix.* "h"'):
        mixed_estimate.check_room(design(formula, crossed))


@pytest.mark.parametrize("case", SMOOTHS.values(), ids=SMOOTHS)
def test_a_smooth_and_its_band_are_those_of_mgcv(case):
    """Ours also allows for the smoothness being estimated, so its errors are a little larger."""
    fit = stored("y ~ s(x)", case["data"])
    uncertainty = uncertainty_of(fit)
    curve = evaluate(uncertainty, encode_new_rows(fit.model, table({"x": case["grid"]}), ""), "latent").value[
        0
    ]
    found = uncertainty.estimates(curve[1:] - curve[0])
    assert np.abs((found.estimate - case["estimate"]) / case["se"]).max() < 0.05
    assert ((found.se / case["se"] > 0.99) & (found.se / case["se"] < 1.1)).all()
    assert np.abs((found.estimate - case["truth"]) / found.se).max() < 3
    assert fit.free_parameters == 5 and fit.result.aic == pytest.approx(10 - 2 * fit.result.log_likelihood)


def test_a_smooth_with_no_curvature_is_the_straight_line():
    data = grouped(40, 5, sd=0, seed=3)
    smooth, line = stored("y ~ s(x)", data), stored("y ~ x", data)
    assert values(smooth, "sd_smooth") == 0 and not codes(smooth)
    assert smooth.result.log_likelihood == pytest.approx(line.result.log_likelihood, abs=1e-6)


def test_a_group_term_in_disc_recovers_its_sd():
    random, data = np.random.default_rng(1), grouped(30, 40)
    noise = random.logistic(size=1200) * np.exp(0.5 * stats.norm.ppf((data["g"] + 0.5) / 30))
    fit = stored("y ~ x", data | {"y": np.searchsorted([-1.5, 0, 1.5], data["x"] + noise)}, disc="(1 | g)")
    sd = named(fit.result)["sd_disc[g,Intercept]"]
    assert 0.25 < sd.lower < 0.5 < sd.upper < 0.9


def test_a_refit_has_the_fits_own_maximum():
    fit = stored("y ~ s(x) + (1 | g) + (1 | h)", grouped(20, 8))
    again = refit(fit.model, fit.design.cells)
    assert again.log_likelihood == pytest.approx(fit.result.log_likelihood, abs=1e-6)
    assert again.free_parameters == fit.free_parameters == 7


def test_a_fit_reports_progress_and_stops_when_told(tmp_path):
    stop, seen = threading.Event(), []

    def report(phase, fraction):
        seen.append(fraction)
        if fraction > 0.3:
            stop.set()

    with pytest.raises(Stopped):
        fitting.fit(design("y ~ x + (1 | g)", grouped(20, 5)), Run(tmp_path, tmp_path, map, report, stop))
    assert len(seen) > 5 and seen == sorted(seen) and seen[-2] <= 0.3


def test_an_outlier_is_taken_up_by_its_own_levels_slope():
    """A fit that let it hold the mean slope at 0 would have a far lower likelihood."""
    data = grouped(60, 10, slope_sd=0.5)
    clean = named(stored("y ~ x + (1 + x || g)", data, quadrature=1).result)["b[x]"]
    data["x"][data["y"].argmin()] = 1234.5
    found = named(stored("y ~ x + (1 + x || g)", data, quadrature=1).result)["b[x]"]
    assert found.estimate == pytest.approx(clean.estimate, abs=clean.se)


def test_an_interval_reaches_past_the_flat_side_that_an_outlier_makes():
    data = grouped(30, 6, sd=0, seed=2)
    data["x"][data["y"].argmin()] = 1.2345e7
    mixed, plain = (named(stored(f, data).result)["b[x]"] for f in ("y ~ x + (1 | g)", "y ~ x"))
    assert mixed.lower == pytest.approx(plain.lower, rel=0.05) and mixed.lower < -0.01


def test_vast_counts_leave_the_errors_of_a_balanced_normal_model():
    """Each level's effect is then known, so a threshold's error is that of their mean."""
    effects = stats.norm.ppf((np.arange(12) + 0.5) / 12)
    counts = np.diff(stats.logistic.cdf(np.array([-np.inf, -1, 1, np.inf]) - effects[:, None])) * 5e10
    data = {"y": np.tile([0, 1, 2], 12), "g": np.repeat(np.arange(12), 3), "n": counts.ravel().round()}
    first, _, sd = stored("y ~ (1 | g)", data, weights="n").result.parameters
    assert sd.estimate == pytest.approx(effects.std(), rel=1e-3)
    assert [first.se, sd.se] == pytest.approx(effects.std() / np.sqrt([12, 24]), rel=0.02)


def test_the_intervals_of_a_correlated_term_are_those_of_lme4():
    """From `confint(glmer(y ~ x + (1 + x | g), family = binomial))` in lme4 2.0.6, on these rows."""
    data = grouped(30, 15, slope_sd=0.8)
    fit = stored("y ~ x + (1 + x | g)", data | {"y": (data["y"] > 1) * 1}, quadrature=1)
    expected = [[0.4328, 1.4134], [0.5010, 1.2256], [0.4560, 1.5772], [-0.7654, 0.3632]]
    found = [[one.lower, one.upper] for one in fit.result.parameters[1:]]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_levels_whose_responses_follow_x_without_fail_have_no_finite_sd():
    random, g = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    x = random.normal(size=48)
    with pytest.raises(FitError, match='SD of "g"'):
        stored("y ~ x + (1 | g)", {"y": (x + random.normal(size=12)[g] > 0) * 1, "x": x, "g": g})


def test_a_profile_that_runs_away_under_laplaces_approximation_leaves_the_estimate_alone():
    """With two rows to a level and the cauchit link, the approximation is higher at an SD of a billion."""
    random = np.random.default_rng(20)
    random.choice(3), random.choice(3)
    g, x = np.repeat(np.arange(60), 2), random.normal(size=120)
    random.integers(0, 5, 120)
    latent = x + random.normal(0, random.choice([0.5, 2, 5]), 60)[g] + random.logistic(size=120)
    data = {"y": np.searchsorted([-1, 0, 1.5], latent), "x": x, "g": g}
    fit = stored("y ~ x + (1 + x | g)", data, link="cauchit", quadrature=1)
    assert named(fit.result)["sd[g,Intercept]"].estimate < 10
