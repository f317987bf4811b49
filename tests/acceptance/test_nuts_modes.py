"""Posteriors with more than one mode, or with one that is hard to find."""

import numpy as np
import pytest
from scipy import special, stats

from tests.support.data import columns
from tests.support.posteriors import assert_mean, assert_sd, fetch, parameters, sampled, warnings

YEARS = {"formula": "y ~ year + (1 + year | id)", "data": columns("year_slope")}


def two_by_two(agreeing, disagreeing, prior):
    data = {"y": [1, 2, 1, 2], "x": [0, 0, 1, 1], "n": [agreeing, disagreeing, disagreeing, agreeing]}
    priors = {"b": prior, "threshold": "normal(0, 5)"}
    return {"formula": "y ~ x", "data": data, "weights": "n", "priors": priors}


def exact_slope(agreeing, disagreeing, prior):
    """The slope's posterior in `two_by_two`, as a grid and its probabilities."""
    b, threshold = np.linspace(-1, 5, 12_001)[:, None], np.linspace(-1, 1, 81)
    log_p = [special.log_expit(sign * threshold + side * b / 2) for sign in (1, -1) for side in (1, -1)]
    log_density = agreeing * (log_p[0] + log_p[2]) + disagreeing * (log_p[1] + log_p[3])
    log_density += prior.logpdf(b) + stats.norm(0, 5).logpdf(threshold)
    return b[:, 0], special.softmax(log_density).sum(axis=1)


@pytest.fixture(scope="module")
def centred_years(http):
    year = np.array(YEARS["data"]["year"])
    return sampled(http, YEARS | {"data": YEARS["data"] | {"year": (year - year.mean()).tolist()}})


@pytest.mark.parametrize("algorithm", ["nuts", "auto"])
@pytest.mark.parametrize("origin", [0, 1e7])
def test_a_random_slope_does_not_depend_on_its_origin(http, centred_years, origin, algorithm):
    year = np.array(YEARS["data"]["year"])
    job = sampled(http, YEARS | {"data": YEARS["data"] | {"year": (year + origin).tolist()}}, 2, algorithm)
    assert job["result"]["diagnostics"]["converged"]
    found, centred = parameters(job), parameters(centred_years)
    for name, expected in [("sd[id,year]", 0.39), ("b[year]", 0.08)]:
        assert found[name]["estimate"] == pytest.approx(expected, abs=0.01)
        assert_mean(found[name], centred[name]["estimate"], centred[name]["mcse"])
    assert_sd(found["b[year]"], 0.044, rounding=0.0005)

    def predicted(job, at):
        rows = [{"year": at, "id": YEARS["data"]["id"][0]}, {"year": at}]
        items = http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": rows}).json()["items"]
        return np.array([item["estimate"] for item in items])

    assert predicted(job, year.mean() + origin + 2) == pytest.approx(predicted(centred_years, 2), abs=0.015)


def test_it_is_found_under_priors_about_the_reported_parameters_too(http):
    job = sampled(http, YEARS | {"priors": {"sd": "student_t(3, 0, 2.5)", "cor": "lkj(1)"}})
    assert job["result"]["diagnostics"]["converged"]
    assert 0.33 < parameters(job)["sd[id,year]"]["estimate"] < 0.39  # those priors pull it down a little


def test_a_random_slope_may_come_before_the_factor_that_stands_for_the_intercept(http):
    data = YEARS["data"] | {"half": ["a", "b"] * (len(YEARS["data"]["y"]) // 2)}
    formulas = [f"y ~ year + (0 + {terms} | id)" for terms in ("year + half", "half + year")]
    first, last = (
        parameters(sampled(http, {"formula": one, "data": data}))["sd[id,year]"] for one in formulas
    )
    assert first["estimate"] == pytest.approx(0.39, abs=0.03)
    assert_mean(first, last["estimate"], last["mcse"])


def test_priors_that_hold_a_distant_random_slope_at_zero_are_named(http):
    job = sampled(http, YEARS | {"priors": {"sd": "normal(0, 1)"}, "sampler": {"draws": 200, "seed": 1}})
    assert parameters(job)["sd[id,year]"]["estimate"] < 0.01
    assert 'apply where "year" is 0' in warnings(job)["prior_sensitivity"]


@pytest.mark.parametrize("algorithm", ["nuts", "auto"])
def test_outlying_predictors_do_not_hold_a_cauchit_slope_at_zero(http, algorithm):
    job = sampled(
        http, {"formula": "y ~ x", "link": "cauchit", "data": columns("outliers")}, algorithm=algorithm
    )
    slope = parameters(job)["b[x]"]
    assert job["result"]["diagnostics"]["converged"]
    assert slope["estimate"] == pytest.approx(1.7253, abs=0.25 * slope["se"])  # the likelihood's maximum
    assert slope["se"] < 0.2


@pytest.mark.parametrize("algorithm", ["nuts", "auto"])
def test_the_data_overrule_a_narrow_heavy_tailed_prior(http, algorithm):
    job = sampled(http, two_by_two(150, 50, "student_t(10, 0, 0.01)"), algorithm=algorithm)
    grid, probabilities = exact_slope(150, 50, stats.t(10, 0, 0.01))
    assert job["result"]["diagnostics"]["converged"]
    assert_mean(parameters(job)["b[x]"], grid @ probabilities)
    assert '"b[x]" down' in warnings(job)["prior_sensitivity"]


@pytest.mark.parametrize(("seed", "algorithm"), [(1, "nuts"), (2, "nuts"), (3, "nuts"), (4, "auto")])
@pytest.mark.parametrize(("counts", "scale"), [((70, 30), 0.01), ((68, 32), 0.005), ((64, 36), 0.1)])
def test_two_modes_get_their_shares_or_the_fit_has_not_converged(http, counts, scale, seed, algorithm):
    job = sampled(http, two_by_two(*counts, f"student_t(3, 0, {scale})"), seed, algorithm)
    grid, probabilities = exact_slope(*counts, stats.t(3, 0, scale))
    if job["result"]["diagnostics"]["converged"]:
        assert_mean(parameters(job)["b[x]"], grid @ probabilities)
    else:
        assert scale < 0.1  # at which the valley is shallow
        assert "2 modes" in warnings(job)["multimodal"]


@pytest.mark.parametrize("algorithm", ["nuts", "auto"])
@pytest.mark.parametrize("is_split", [True, False])
def test_a_level_at_both_ends_of_the_scale_has_two_modes_under_cauchit(http, is_split, algorithm):
    random, level = np.random.default_rng(1), np.repeat(np.arange(40), 12)
    latent = 2 * random.normal(size=40)[level] + random.standard_cauchy(len(level))
    data = {"y": np.digitize(latent, [-4, -1, 1, 4]).tolist(), "g": level.tolist(), "n": [1] * len(level)}
    for y in (0, 4) if is_split else ():  # by symmetry, about half its mass lies on each side of zero
        data = {"y": [*data["y"], y], "g": [*data["g"], 40], "n": [*data["n"], 60]}
    body = {"formula": "y ~ 1 + (1 | g)", "data": data, "weights": "n", "link": "cauchit"}
    priors = {f"threshold[{k}]": f"normal({cut}, 0.02)" for k, cut in enumerate([-4, -1, 1, 4], 1)}
    job = sampled(http, body | {"priors": priors}, 1, algorithm)
    assert job["result"]["diagnostics"]["converged"] != is_split
    assert ("g=40" in warnings(job).get("multimodal", "")) == is_split


def test_one_chain_cannot_hide_a_second_mode(http):
    body = two_by_two(74, 26, "student_t(3, 0, 0.001)") | {"sampler": {"chains": 1, "draws": 2000, "seed": 1}}
    assert "multimodal" in warnings(sampled(http, body))


def test_the_data_overrule_a_narrow_prior_on_an_sd(http):
    random, group = np.random.default_rng(1), np.repeat(np.arange(30), 10)
    y = np.digitize(2 * random.normal(size=30)[group] + random.logistic(size=300), [-1, 1])
    body = {"formula": "y ~ 1 + (1 | g)", "data": {"y": y.tolist(), "g": group.tolist()}}
    narrow, wide = (sampled(http, body | {"priors": {"sd": f"cauchy(0, {scale})"}}) for scale in (1e-4, 0.1))
    # Far into their tails the two priors are proportional.
    expected = parameters(wide)["sd[g,Intercept]"]
    assert_mean(parameters(narrow)["sd[g,Intercept]"], expected["estimate"], expected["mcse"])


def test_crossed_terms_with_thousands_in_each_cell_converge_in_one_run(http):
    random, (country, wave) = np.random.default_rng(1), np.divmod(np.arange(160), 8)
    by_country, by_wave = random.normal(0, 1, 20), random.normal(0, 0.5, 8)
    eta = by_country[country] + by_wave[wave]
    shares = np.diff(special.expit([-np.inf, -2, -0.7, 0.7, 2, np.inf] - eta[:, None]))
    data = {"y": np.tile(np.arange(5), 160), "country": country.repeat(5), "wave": wave.repeat(5)}
    data = {
        name: values.ravel().tolist()
        for name, values in (data | {"n": random.multinomial(5000, shares)}).items()
    }
    body = {"formula": "y ~ 1 + (1 | country) + (1 | wave)", "data": data, "weights": "n"}
    job = sampled(http, body | {"priors": {"sd": "normal(0, 1)", "threshold": "normal(0, 100)"}})
    assert [run["converged"] for run in job["result"]["diagnostics"]["runs"]] == [True]
    effects = fetch(http, job, "groups").json()["items"]
    assert len(effects) == 28
    assert min(min(each["ess_bulk"], each["ess_tail"]) for each in effects) > 1000

    # The data all but fix the differences between waves, and say nothing of their mean: it has its prior.
    sd = np.linspace(0.05, 5, 2000)
    weights = special.softmax(-7 * np.log(sd) - 8 * by_wave.var() / (2 * sd**2) - sd**2 / 2)
    assert_mean(parameters(job)["sd[wave,Intercept]"], weights @ sd, rounding=0.005)
    assert_mean(effects[-1], by_wave[-1] - by_wave.mean(), rounding=0.02)
    assert_sd(effects[-1], np.sqrt(weights @ sd**2 / 8))
    assert job["result"]["diagnostics"]["runs"][-1]["max_effect_rhat"] == max(
        each["rhat"] for each in effects
    )
