"""Power by simulation."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, logit, ndtr, ndtri

from ordfit.analysis.power.curve import power_result
from ordfit.analysis.power.job_input import encode_study
from ordfit.analysis.power.planning import study_from_fit, study_from_values
from ordfit.analysis.power.request import PowerFromFit, PowerFromValues
from ordfit.analysis.power.samples import apportion
from ordfit.analysis.simulation import SimulationRequest, simulate
from ordfit.errors import InvalidInput
from ordfit.results.power import PowerAtSize, PowerResult
from ordfit.worker.kinds.power import run_power
from tests.support.data import columns
from tests.support.fits import LIMITS, by_ml, table
from tests.support.runs import job_run

THRESHOLDS, EFFECT = np.array([-1.4, 0.0, 1.1]), 0.55
TRIAL = {
    "formula": "y ~ arm",
    "levels": {"y": [1, 2, 3, 4], "arm": ["old", "new"]},
    "data": {"arm": ["old", "new"]},
    "parameters": {f"threshold[{k}]": float(t) for k, t in enumerate(THRESHOLDS, 1)} | {"b[arm=new]": EFFECT},
    "hypothesis": "b[arm=new] = 0",
    "sizes": [300],
    "replicates": 10,
    "seed": 1,
}
CLUSTERS = TRIAL | {
    "formula": "y ~ arm + (1 | site)",
    "data": {"arm": ["old", "new"], "site": [1, 2], "n": [15, 15]},
    "weights": "n",
    "parameters": TRIAL["parameters"] | {"sd[site,Intercept]": 0.8},
    "group": "site",
    "sizes": [40],
}


def study(body):
    return study_from_values(PowerFromValues(**body), table(body["data"]), LIMITS)


@pytest.fixture
def power(tmp_path):
    return lambda own: PowerResult.model_validate_json(run_power(encode_study(own), job_run(tmp_path)).result)


def whitehead_information(effect):
    """Of one observation, with equal arms: Whitehead (1993), Statistics in Medicine 12, 2257-2271."""
    shares = np.diff([0, *(expit(THRESHOLDS) + expit(THRESHOLDS - effect)) / 2, 1])
    return (1 - (shares**3).sum()) / 12


def test_two_arms_agree_with_whiteheads_formula(power):
    result = power(study(TRIAL | {"sizes": [460, 240], "replicates": 300}))
    information = whitehead_information(EFFECT)
    for item in result.items:
        assert item.power == approx(ndtr(EFFECT * np.sqrt(item.size * information) - 1.96), abs=3 * item.mcse)
        assert item.mean_se == approx((item.size * information) ** -0.5, rel=0.03)
        assert abs(item.bias) < 3 * item.bias_mcse and item.coverage == approx(0.95, abs=0.04)
    needed = (1.96 + ndtri(0.8)) ** 2 / EFFECT**2 / information
    assert result.required_size.lower < needed < result.required_size.upper
    assert not result.warnings


def test_a_true_null_is_rejected_at_the_rate_alpha(power):
    body = TRIAL | {"hypothesis": f"b[arm=new] > {EFFECT}", "alpha": 0.2, "replicates": 300}
    result = power(study(body))
    assert result.items[0].power == approx(0.2, abs=3 * result.items[0].mcse)
    assert result.required_size.estimate is None and "false positives" in result.summary


def test_clusters_cost_their_design_effect(power):
    """A site's mean has the variance of its effect, plus that of 15 observations."""
    [item] = power(study(CLUSTERS | {"replicates": 20})).items
    assert (item.observations, item.failed) == (600, 0)
    assert item.mean_se == approx(
        np.sqrt((4 * 0.8**2 + 1 / (15 * whitehead_information(EFFECT))) / 40), rel=0.1
    )


def test_the_required_size_is_exact_for_a_normal_test():
    own = study(TRIAL | {"sizes": [100, 300, 900], "replicates": 1000})
    blank = dict.fromkeys(PowerAtSize.model_fields, 0) | {"failures": {}, "coverage": None}
    items = [
        PowerAtSize(**blank | {"size": size, "power": ndtr(0.13 * size**0.5 - 1.96)})
        for size in own.plan.sizes
    ]
    assert power_result(own, items).required_size.estimate == np.ceil(((1.96 + ndtri(0.8)) / 0.13) ** 2)


def test_tiny_studies_count_their_failures_and_lose_no_replicate_to_an_empty_category(power):
    result = power(study(TRIAL | {"sizes": [4], "replicates": 60}))
    [item] = result.items
    assert 0 < item.failed < 45 and item.failed == sum(item.failures.values()) and item.power == 0
    assert "failed_fits" in [warning.code for warning in result.warnings] and "larger" in result.summary


def test_separation_by_a_large_effect_is_not_said_to_overstate_the_power(power):
    values = {"threshold[1]": -1.0, "threshold[2]": 1.0, "b[arm=new]": 4.0}
    levels = TRIAL["levels"] | {"y": [1, 2, 3]}
    result = power(study(TRIAL | {"levels": levels, "parameters": values, "sizes": [40], "replicates": 50}))
    [item], [warning] = result.items, result.warnings
    assert item.failures == {"separation": item.failed} and item.coverage < 0.9
    assert warning.code == "failed_fits" and "likelihood-ratio" in warning.message


def test_a_rare_level_of_another_predictor_fails_no_replicate(power):
    data = {"arm": ["old", "new", "old"], "site": ["b", "b", "a"], "n": [10**6, 10**6, 1]}
    values = TRIAL["parameters"] | {"b[site=b]": 0.1}
    body = TRIAL | {"formula": "y ~ arm + site", "data": data, "weights": "n", "parameters": values}
    assert power(study(body)).items[0].failed == 0
    assert power(study(body | {"hypothesis": "b[site=b] = 0"})).items[0].failures == {"not_identified": 10}


def test_a_fit_gives_the_truth_and_keeps_its_encoding(power):
    fit = by_ml({"formula": "rating ~ temperature + scale(bottle)", "data": columns("wine")})
    asked = {"job": "", "hypothesis": "b[scale(bottle)] = 0", "sizes": [72_000], "replicates": 10, "seed": 1}
    result = power(study_from_fit(PowerFromFit(**asked), fit, LIMITS))
    slope = fit.result.parameters[-1]
    assert result.true_value == slope.estimate
    assert result.items[0].mean_se == approx(slope.se / 1000**0.5, rel=0.05)
    changed = study_from_fit(PowerFromFit(**asked, parameters={slope.name: 0.1}), fit, LIMITS)
    assert changed.plan.truth == result.parameters | {slope.name: 0.1}


def test_a_separated_fit_serves_once_its_infinite_estimates_are_given(power):
    fit = by_ml({"formula": "y ~ arm + site", "data": columns("small_site")})
    asked = {"job": "", "hypothesis": "b[site=s3] = 0", "sizes": [50_000], "replicates": 10, "seed": 1}
    with pytest.raises(InvalidInput, match=r'no finite estimate of "b\[site=s3\]" to'):
        study_from_fit(PowerFromFit(**asked), fit, LIMITS)
    result = power(study_from_fit(PowerFromFit(**asked, parameters={"b[site=s3]": 1.0}), fit, LIMITS))
    estimates = {one.name: one.estimate for one in fit.result.parameters}
    assert result.parameters == approx(estimates | {"b[site=s3]": 1.0})
    assert result.items[0].mean_estimate == approx(1, abs=4 * result.items[0].bias_mcse)


@pytest.mark.parametrize(
    ("found", "needed", "ending"),
    [
        (0.9, 200, "smaller ones, around 200."),
        (0.7, 400, "larger ones, around 400."),
        (0.81, 400, "smaller ones."),
        (0.79, 200, "larger ones."),
        (0.79, 301, "larger ones."),
    ],
)
def test_a_suggested_size_never_contradicts_the_power(found, needed, ending):
    se = EFFECT / (1.96 + ndtri(0.8)) * np.sqrt(needed / 300)
    blank = dict.fromkeys(PowerAtSize.model_fields, 0) | {"failures": {}, "coverage": None}
    item = PowerAtSize(**blank | {"size": 300, "power": found, "mean_se": se})
    assert power_result(study(TRIAL), [item]).summary.endswith(ending)


def test_a_survey_keeps_its_design_effect_at_any_true_value(power):
    """Resampling G clusters gives the sandwich's variance without its factor G / (G − 1)."""
    random, school = np.random.default_rng(5), np.repeat(np.arange(60), 10)
    y = np.digitize(1.5 * random.normal(size=60)[school] + random.logistic(size=600), [-1, 1])
    data = {"y": y, "x": school % 2, "school": school, "w": random.uniform(1, 3, 600)}
    body = {"formula": "y ~ x", "data": {name: own.tolist() for name, own in data.items()}}
    asked = {"job": "", "hypothesis": "b[x] = 0", "replicates": 40, "seed": 1, "parameters": {"b[x]": 0.5}}
    for cluster, size in (("school", 240), (None, 2400)):
        fit = by_ml(body | {"survey": {"weights": "w", "cluster": cluster}})
        [item] = power(study_from_fit(PowerFromFit(**asked, group=cluster, sizes=[size]), fit, LIMITS)).items
        se = fit.result.parameters[-1].se / 2
        assert (item.observations, item.mean_se) == approx((2400, se), rel=0.03)
        assert item.mean_estimate == approx(0.5, abs=3 * item.bias_mcse)
        assert item.power == approx(ndtr(0.5 / se - 1.96), abs=0.15)


def test_a_thousand_categories_are_simulated_as_the_model_says():
    levels = list(range(1000))
    values = {f"threshold[{k}]": float(logit(k / 1000)) for k in levels[1:]} | {"b[x]": 1.0}
    body = {"formula": "y ~ x", "levels": {"y": levels}, "data": {"x": [0, 1] * 4000}, "parameters": values}
    y = np.reshape(
        simulate(SimulationRequest(**body, seed=1), table(body["data"]), LIMITS).data["y"], (-1, 2)
    )
    assert (y >= 500).mean(axis=0) == approx(expit([0, 1]), abs=0.025)


def test_a_seed_repeats_whatever_the_other_sizes(power):
    one, two = (power(study(TRIAL | {"sizes": sizes})).items[-1] for sizes in ([300], [100, 300]))
    assert one == two


def test_new_levels_bring_what_is_nested_in_them_and_share_what_is_crossed():
    rows = [
        {"site": site, "arm": arm, "person": f"{site}{person}", "item": item}
        for site, arm in zip("abcd", ["old", "new"] * 2, strict=True)
        for person in range(2)
        for item in range(3)
    ]
    values = CLUSTERS["parameters"] | {"sd[person,Intercept]": 1.0, "sd[item,Intercept]": 1.0}
    formula = "y ~ arm + (1 | site) + (1 | person) + (1 | item)"
    own = study(CLUSTERS | {"formula": formula, "data": rows, "weights": None, "parameters": values})
    for number in range(10):
        model, cells, _ = own.replicate(10, np.random.default_rng(number))
        assert {group.name: len(group.levels) for group in model.groups} == {
            "site": 10,
            "person": 20,
            "item": 3,
        }
        assert cells.counts.sum() == 60 and cells.counts @ cells.predictors.x[:, 0] == 30


def test_thinning_is_unbiased_and_never_falls_in_step_with_a_factorial():
    random, (first, second) = np.random.default_rng(1), np.divmod(np.arange(40), 2)
    weights = np.repeat(1.0 + np.arange(20) % 3, 2)
    drawn = np.array([apportion(weights, 20, [first, second], random) for _ in range(1000)])
    assert (drawn.sum(axis=1) == 20).all() and 0 < (drawn @ second).min() <= (drawn @ second).max() < 20
    assert drawn.mean(axis=0) == approx(20 * weights / weights.sum(), abs=0.06)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (TRIAL | {"hypothesis": "b[arm=nw] = 0"}, "Did you mean"),
        (TRIAL | {"hypothesis": "log(threshold[1]) = 0"}, "no finite value"),
        (TRIAL | {"group": "site"}, "no group terms"),
        (TRIAL | {"replicates": 10**9}, "power_fits"),
        (TRIAL | {"parameters": {"b[arm=new]": 1.0}}, "Give a value"),
        (TRIAL | {"priors": {"b": "normal(0, 1)"}}, "no priors"),
        (TRIAL | {"survey": {}}, "group term"),
        (CLUSTERS | {"sizes": [10**9]}, "group_levels"),
        (CLUSTERS | {"hypothesis": "sd[site,Intercept] = 0"}, "no test"),
        (CLUSTERS | {"group": None}, "nothing left to estimate"),
    ],
)
def test_studies_that_cannot_work_are_refused(body, words):
    with pytest.raises(InvalidInput, match=words):
        study(body)
