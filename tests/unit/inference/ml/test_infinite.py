"""Fits under separation: the finite estimates, the bounds of the others, and what is predicted."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from tests.support.data import columns, frame
from tests.support.fits import LIMITS, by_ml, table
from tests.support.ml import every_model, fitted, named, simulated

TRIAL = {"formula": "y ~ arm + site", "data": columns("small_site")}
OTHER_SITES = frame("small_site").filter(frame("small_site")["site"] != "s3").to_dict(as_series=False)
LONE_SITE_FIRST = {"levels": {"site": ["s3", "s0", "s1", "s2"]}}
FIGURES = ("estimate", "se", "lower", "upper")


def figures(summary):
    return [getattr(summary, name) for name in FIGURES]


@every_model
def test_a_lone_patient_in_the_top_category_leaves_the_fit_of_the_others(family, link):
    result = fitted(**TRIAL, family=family, link=link)
    plain = fitted(TRIAL["formula"], OTHER_SITES, family=family, link=link)
    assert result.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-7)
    for own, other in zip(result.parameters, plain.parameters, strict=False):
        assert figures(own) == pytest.approx(figures(other), abs=1e-4)
    lone = result.parameters[-1]
    assert (lone.infinite, lone.estimate, lone.se, lone.upper, lone.p_value) == ("+", None, None, None, None)
    assert result.diagnostics.converged and [one.code for one in result.warnings] == ["separation"]


def test_the_bound_is_where_the_profile_has_fallen_from_the_supremum():
    data, result = frame("small_site"), fitted(**TRIAL)
    y, x = data["y"].to_numpy(), np.column_stack([data["arm"], *(data["site"] == f"s{j}" for j in (1, 2, 3))])
    bound = result.parameters[-1].lower

    def loss(free):
        edges, eta = np.r_[-np.inf, free[:4], np.inf], x @ np.r_[free[4:], bound]
        return -np.log(special.expit(edges[y] - eta) - special.expit(edges[y - 1] - eta)).sum()

    lowest = optimize.minimize(loss, [one.estimate for one in result.parameters[:-1]]).fun
    assert 2 * (result.log_likelihood + lowest) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)
    assert figures_of_odds(result.parameters[-1]) == (None, pytest.approx(np.exp(bound)), None)


def figures_of_odds(summary):
    return summary.odds_ratio.estimate, summary.odds_ratio.lower, summary.odds_ratio.upper


def test_where_the_reference_level_is_separated_the_treatment_and_the_other_sites_are_still_known():
    usual, first = by_ml(TRIAL), by_ml(TRIAL | LONE_SITE_FIRST)
    found, before = named(first.result), named(usual.result)
    assert figures(found["b[arm]"]) == pytest.approx(figures(before["b[arm]"]), abs=1e-6)
    assert {one.infinite for name, one in found.items() if name != "b[arm]"} == {"-"}
    assert found["b[site=s0]"].upper == pytest.approx(-before["b[site=s3]"].lower, abs=1e-4)
    for scale in ("probability", "latent"):
        request = EffectsRequest(contrast={"site": ["s0", "s2"]}, scale=scale)
        [own], [other] = (effects(fit, request, LIMITS).items for fit in (first, usual))
        np.testing.assert_allclose(figures(own), figures(other), atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "cauchit"])
def test_a_separated_row_gets_its_limit_and_no_interval(link):
    fit, rows = by_ml(TRIAL | {"link": link}), table({"arm": [0, 0], "site": ["s3", "s0"]})
    lone, usual = predict(fit, rows).items
    assert figures(lone) == [[0, 0, 0, 0, 1], *[[None] * 5] * 3] and "Separation" in lone.note
    assert None not in usual.se and usual.note is None
    assert predict(fit, rows, PredictionOptions(scale="latent")).items[0].estimate == [None]


def test_contrasts_with_a_separated_level_have_no_interval_and_no_vast_ratio():
    fit, contrast = by_ml(TRIAL | {"link": "cauchit"}), {"site": ["s3", "s0"]}
    [difference] = effects(fit, EffectsRequest(contrast=contrast), LIMITS).items
    assert None not in difference.estimate and difference.se == difference.p_value == [None] * 5
    for asked in ({"measure": "ratio"}, {"measure": "win_odds"}, {"scale": "latent"}):
        [item] = effects(fit, EffectsRequest(contrast=contrast, **asked), LIMITS).items
        assert set(item.estimate) == {None} and item.note


def test_an_average_counts_the_separated_row_as_having_no_effect():
    request, rows = EffectsRequest(contrast={"arm": [0, 1]}, average=True), len(OTHER_SITES["y"])
    [own], [other] = (
        effects(by_ml(TRIAL | {"data": data}), request, LIMITS).items for data in (TRIAL["data"], OTHER_SITES)
    )
    np.testing.assert_allclose(figures(own), np.array(figures(other)) * rows / (rows + 1), atol=1e-6)
    assert "0.83% of the rows" in own.note


def test_a_number_that_separates_all_but_its_ties_leaves_their_fit():
    data = simulated(80)
    dose = np.r_[np.zeros(60), np.linspace(0.01, 3, 10), -np.linspace(1, 2, 10)]
    data |= {"dose": 2000 + dose, "y": np.where(dose == 0, data["y"], 3 * (dose > 0))}
    found = named(fitted("y ~ x + dose", data))
    plain = named(fitted("y ~ x", {name: values[:60] for name, values in data.items()}))
    assert figures(found["b[x]"]) == pytest.approx(figures(plain["b[x]"]), abs=1e-6)
    assert found["b[dose]"].infinite == "+" and found["b[dose]"].lower > 0


def test_a_slope_among_separated_rows_is_free_and_so_are_rows_beyond_them():
    data = simulated(80)
    data |= {
        "g": np.arange(80) < 4,
        "x": np.r_[-1, 0, 1, 2, data["x"][4:]],
        "y": np.r_[[3] * 4, data["y"][4:]],
    }
    fit = by_ml({"formula": "y ~ x * g", "data": {name: values.tolist() for name, values in data.items()}})
    *_, level, slope = fit.result.parameters
    assert level.infinite == "+" and [slope.infinite, *figures(slope)] == [None] * 5
    within, beyond = predict(fit, table({"x": [0.5, 5], "g": [True, True]})).items
    assert within.estimate == [0, 0, 0, 1] and beyond.estimate == [None] * 4


@pytest.mark.parametrize("family", ["cumulative", "sratio", "acat"])
def test_a_category_that_one_arm_lacks_costs_only_its_own_slope(family):
    counts = {"y": [1, 2, 3, 1, 2], "x": [0, 0, 0, 1, 1], "n": [5, 6, 7, 8, 2]}
    fit = by_ml({"formula": "y ~ cs(x)", "data": counts, "weights": "n", "family": family})
    assert [one.infinite for one in fit.result.parameters] == [None, None, None, "-"]
    [item] = predict(fit, table({"x": [1]})).items
    assert item.estimate == pytest.approx([0.8, 0.2, 0])
    assert item.se == [pytest.approx(np.sqrt(0.8 * 0.2 / 10), rel=1e-4)] * 2 + [None]


@pytest.mark.parametrize("options", [{"thresholds_by": "arm"}, {"levels": {"y": [1, 2, 3, 4, 5, 6]}}])
def test_it_goes_with_threshold_sets_and_with_an_empty_category(options):
    found, plain = (named(fitted("y ~ site", data, **options)) for data in (TRIAL["data"], OTHER_SITES))
    assert figures(found["b[site=s1]"]) == pytest.approx(figures(plain["b[site=s1]"]), abs=1e-6)
    assert found["b[site=s3]"].infinite == "+"


def test_the_bounds_of_cs_slopes_that_are_kept_in_order_are_on_their_profiles():
    random, rows = np.random.default_rng(1), 60
    x, is_treated = random.normal(size=rows), np.arange(rows) < 15
    y = np.where(is_treated, 0, np.digitize(x + random.logistic(size=rows), [-1, 0, 1]))
    data = {"y": y.tolist(), "x": x.tolist(), "arm": np.where(is_treated, "b", "a").tolist()}
    result = fitted("y ~ x + cs(arm)", data)

    def deviance(cut, slope):
        """The treated's later thresholds stay infinite, and their earlier ones rise to this one."""

        def loss(free):
            edges, eta = np.r_[-np.inf, free[:3], np.inf], free[3] * x
            others = (special.expit(edges[y + 1] - eta) - special.expit(edges[y] - eta))[~is_treated]
            return (
                -np.log(others.clip(1e-300)).sum()
                - special.log_expit(free[cut] - slope - eta[is_treated]).sum()
            )

        start = [one.estimate for one in result.parameters[:4]]
        return 2 * (result.log_likelihood + optimize.minimize(loss, start).fun)

    found = [deviance(cut, one.upper) for cut, one in enumerate(result.parameters[4:])]
    assert found == pytest.approx([stats.chi2.ppf(0.95, 1)] * 3, abs=1e-4)
