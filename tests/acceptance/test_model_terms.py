"""s(), mo(), thresholds by group, group terms in `disc` and empty categories, through HTTP."""

import math

import numpy as np
import pytest
from scipy.special import expit

from tests.support.data import columns, job_body, references
from tests.support.jobs import fit
from tests.support.posteriors import ERRORS, assert_posterior, draws, fetch, parameters, sampled, warnings

BRMS, MGCV = references("terms_nuts"), references("smooths")
BRMS_ESS = 2000  # the least that the errors in the reference imply
SCALES = {"short": [1, 2, 3], "odd": [1, 3, 5]}


def post(http, job, path, body):
    response = http.post(f"/v1/jobs/{job['id']}/{path}", json=body)
    assert response.is_success, response.text
    return response.json()["items"]


@pytest.mark.parametrize("case", BRMS.values(), ids=BRMS)
def test_the_posterior_and_its_predictions_are_those_of_brms(http, case):
    job = sampled(http, job_body(case))
    assert job["result"]["diagnostics"]["converged"]
    assert_posterior(parameters(job), case["expected"]["parameters"])
    for field, value in case["expected"]["loo"].items():  # with the Monte Carlo error of `assert_loo`
        error = ERRORS * math.sqrt(case["expected"]["loo"]["p_loo"] / 1000)
        assert job["result"]["loo"][field] == pytest.approx(value, abs=error)
    [question] = case["questions"]
    error = ERRORS * math.sqrt(1 / BRMS_ESS + 1 / job["result"]["diagnostics"]["min_ess_bulk"])
    for found, expected in zip(
        post(http, job, "predictions", question["body"]), question["items"], strict=True
    ):
        assert (
            np.abs(np.subtract(found["estimate"], expected["estimate"])) < error * np.array(expected["se"])
        ).all()


@pytest.mark.parametrize("case", MGCV.values(), ids=MGCV)
def test_a_smooth_finds_the_curve_that_mgcv_does(http, case):
    """mgcv fixes the smoothness at its estimate, where NUTS averages over it, so they agree only roughly."""
    job = sampled(http, {"formula": "y ~ s(x)", "data": case["data"]})
    assert job["result"]["diagnostics"]["converged"]
    items = post(http, job, "predictions", {"data": {"x": case["grid"]}, "scale": "latent"})
    curve = np.array([item["estimate"][0] for item in items])
    curve, se = curve - curve.mean(), np.array([item["se"][0] for item in items])
    assert (np.abs(curve - case["estimate"]) < se).all()
    assert (np.abs(curve - case["truth"]) < 3 * se).all()
    assert se.mean() == pytest.approx(np.mean(case["se"]), rel=0.5)


def test_a_monotonic_effect_that_rises_and_falls_is_not_called_converged(http):
    shares = np.diff(expit(np.array([-np.inf, -1, 1, np.inf]) - np.array([[0], [1.5], [0]])))
    data = {
        "k": np.repeat([1, 2, 3], 3).tolist(),
        "y": [1, 2, 3] * 3,
        "n": (500 * shares).round().ravel().tolist(),
    }
    job = sampled(http, {"formula": "y | weights(n) ~ mo(k)", "data": data})
    assert not job["result"]["diagnostics"]["converged"]
    assert "both rises and falls" in warnings(job)["multimodal"]


def questionnaire(people, discriminations):
    """A graded response model, with two items on other scales and one that everybody answers alike."""
    random = np.random.default_rng(2)
    trait, data = random.normal(0, 1.5, people), {"person": [], "item": [], "y": []}
    for item, d in discriminations.items():
        scale = np.array(SCALES.get(item, [1, 2, 3, 4, 5]))
        thresholds = np.linspace(-2, 2, len(scale) - 1) - (50 if item == "alike" else 0)
        data["y"] += scale[np.searchsorted(d * thresholds, d * trait + random.logistic(size=people))].tolist()
        data["person"] += range(people)
        data["item"] += [item] * people
    return {"formula": "y ~ 1 + (1 | person)", "data": data, "thresholds_by": "item", "levels_by": SCALES}


@pytest.mark.parametrize("disc", ["(1 | item)", "item"])
def test_a_graded_response_model_recovers_its_items_under_the_default_priors(http, disc):
    truth = dict(zip(["a", "b", "c", "d", "odd", "short"], np.exp([0, -0.5, 0.5, 0.2, 0, -0.2]), strict=True))
    job = sampled(http, questionnaire(120, truth) | {"disc": disc})
    assert job["result"]["diagnostics"]["converged"]
    assert not any(run["multimodal"] for run in job["result"]["diagnostics"]["runs"])
    values = draws(http, job)
    for item, d in truth.items():
        log_d = values.get(f"r_disc[item={item},Intercept]", 0) + values.get(f"b_disc[item={item}]", 0)
        log_slope = np.log(values["sd[person,Intercept]"]) + log_d
        assert abs(log_slope.mean() - np.log(1.5 * d)) < 3 * log_slope.std()
    assert parameters(job)["sd[person,Intercept]"]["estimate"] == pytest.approx(1.5, rel=0.3)


@pytest.mark.parametrize("method", ["nuts", "ml"])
def test_items_keep_to_their_own_categories(http, method):
    body = questionnaire(100, dict.fromkeys(["a", "alike", "odd", "short"], 1))
    job = fit(http, body | {"family": "acat", "method": method, "sampler": {"seed": 1}})
    assert job["result"]["diagnostics"]["converged"]
    assert [parameters(job)[f"threshold[item=odd,{k}]"]["label"] for k in (1, 2)] == ["1|3", "3|5"]
    assert '"item" is "alike"' in warnings(job)["empty_category"]
    odd, short, alike = post(http, job, "predictions", {"data": {"item": ["odd", "short", "alike"]}})
    assert [odd["estimate"][1], odd["estimate"][3], *short["estimate"][3:], *short["upper"][3:]] == [0] * 6
    assert alike["estimate"][4] == pytest.approx(1, abs=0.05 if method == "nuts" else 0)


@pytest.mark.parametrize("family", ["cumulative", "sratio", "acat"])
def test_a_category_that_nobody_chose_has_probability_zero_under_ml(http, family):
    body = {
        "formula": "rating ~ temperature + cs(contact)",
        "method": "ml",
        "family": family,
        "data": columns("wine"),
    }
    plain = fit(http, body)
    wider = fit(http, body | {"levels": {"rating": [0, 1, 2, 2.5, 3, 4, 5, 6]}})
    for field in ("log_likelihood", "aic"):
        assert wider["result"][field] == pytest.approx(plain["result"][field])
    found = parameters(wider)
    assert [(found[f"threshold[{k}]"]["estimate"], found[f"threshold[{k}]"]["infinite"]) for k in (1, 7)] == [
        (None, "-"),
        (None, "+"),
    ]
    assert found["b_cs[contact=yes,1]"]["estimate"] is None
    row = {"data": [{"temperature": "low", "contact": "yes"}]}
    [narrow], [wide] = (post(http, job, "predictions", row) for job in (plain, wider))
    for field in ("estimate", "se"):
        assert wide[field] == pytest.approx(np.insert(narrow[field], [0, 2, 5], 0), abs=1e-7)
    assert "empty_category" in warnings(wider)


@pytest.fixture(scope="module")
def everything(http):
    random, rows = np.random.default_rng(4), 400
    x, band, arm, site = random.uniform(20, 80, rows), *random.integers([[4], [2], [8]], size=(3, rows))
    eta = np.sin(x / 10) + np.array([0, 1, 1.2, 2])[band] * (1 + arm / 2) - 1
    y = 1 + np.searchsorted(
        [-1, 0.5, 2], eta + random.logistic(size=rows) * np.exp(random.normal(0, 0.3, 8))[site]
    )
    data = {
        "y": y,
        "age": x.round(),
        "band": band,
        "arm": np.array(["old", "new"])[arm],
        "site": site,
        "wave": np.arange(rows) % 2,
    }
    body = {"formula": "y ~ s(age) + arm * mo(band)", "disc": "(1 | site)", "thresholds_by": "wave"}
    body["data"] = {name: values.tolist() for name, values in data.items()}
    return body, sampled(http, body)


def test_all_the_terms_together_answer_every_question(http, everything):
    _, job = everything
    assert job["result"]["diagnostics"]["converged"]
    means = [
        item["estimate"][0]
        for item in post(http, job, "effects", {"along": {"band": [0, 1, 2, 3]}, "scale": "mean"})
    ]
    assert means == sorted(means) and means[3] - means[0] > 0.7
    for row in post(http, job, "effects", {"along": {"age": [30, 50, 75]}, "average": True}):
        assert sum(row["estimate"]) == pytest.approx(1)
    assert fetch(http, job, "check", by="wave").is_success
    assert len(fetch(http, job, "groups").json()["items"]) == 8
    for kind in (
        "observed",
        "trace",
        "histogram",
        "intervals",
        "effects",
        "bands",
        "curves",
        "check",
        "ridge",
        "latent",
    ):
        assert fetch(http, job, f"plots/{kind}").is_success
    page = fetch(http, job, "report").text
    assert "Probability of each category of y, by age" in page
    assert "s(age)2" not in page


def test_a_fit_with_all_the_terms_can_be_simulated(http, everything):
    body, job = everything
    values = {name: each["estimate"] for name, each in parameters(job).items()}
    data = {name: own * 25 for name, own in body["data"].items() if name != "y"}
    request = body | {"data": data, "levels": {"y": [1, 2, 3, 4]}, "parameters": values, "seed": 1}
    drawn = http.post("/v1/simulations", json=request).raise_for_status().json()["data"]
    for band in range(4):
        observed, simulated = (np.array(d["y"])[np.equal(d["band"], band)] for d in (body["data"], drawn))
        assert simulated.mean() == pytest.approx(observed.mean(), abs=0.2)
    refused = http.post("/v1/simulations", json=request | {"parameters": values | {"simplex[mo(band),1]": 2}})
    assert "they sum to 1" in refused.text
