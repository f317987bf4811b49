"""Splines and R's habits in formulas, through HTTP."""

import numpy as np
import pytest
from scipy.special import expit

from tests.support.data import job_body, references
from tests.support.jobs import finished, fit, submit
from tests.support.posteriors import fetch, parameters

CASES = references("formulas")
TOLERANCE = 1e-5  # clm stops at a gradient of 1e-6


def post(http, path, body):
    response = http.post(f"/v1/{path}", json=body)
    assert response.is_success, response.text
    return response.json()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fit_and_its_predictions_are_those_of_clm(http, case):
    job = fit(http, job_body(case))
    for field, value in case["expected"].items():
        assert job["result"][field] == pytest.approx(value, abs=1e-4)  # given to nine digits
    for question in case["questions"]:
        items = post(http, f"jobs/{job['id']}/{question['path']}", question["body"])["items"]
        for found, expected in zip(items, question["items"], strict=True):
            for field, values in expected.items():
                assert found[field] == pytest.approx(values, abs=TOLERANCE)


def wave(year):
    return 1.5 * np.sin((np.asarray(year) - 2000) / 4)


@pytest.fixture(scope="module")
def waves():
    """Counts in proportion to a cumulative logit model's probabilities, with thresholds at ±1."""
    year = np.arange(2000, 2025)
    shares = np.diff(expit(np.array([-np.inf, -1, 1, np.inf]) - wave(year)[:, None]))
    counts = (400 * shares).round().ravel().tolist()
    return {"data": {"year": year.repeat(3).tolist(), "y": [1, 2, 3] * 25, "n": counts}, "weights": "n"}


@pytest.mark.parametrize(("method", "term"), [("ml", "ns(year, 6)"), ("nuts", "rcs(year, 7)")])
def test_a_spline_finds_a_known_curve_and_is_shown_as_one(http, waves, method, term):
    job = fit(http, waves | {"formula": f"y ~ {term}", "method": method, "sampler": {"seed": 1}})
    assert job["result"]["diagnostics"]["converged"]
    years = [2003, 2006, 2012, 2019]
    items = post(http, f"jobs/{job['id']}/effects", {"along": {"year": years}})["items"]
    for item, truth in zip(items, expit(wave(years) - 1), strict=True):
        assert item["lower"][2] < truth < item["upper"][2] < item["lower"][2] + 0.06
    assert not any(each["odds_ratio"] for each in parameters(job).values())
    page = fetch(http, job, "report").text
    assert "Probability of each category of y, by year" in page
    assert f"leaves out the coefficients of {term}" in page
    assert f"{term}1" not in fetch(http, job, "plots/intervals", format="svg").text
    assert f"{term}1" in fetch(http, job, "plots/intervals", format="svg", parameters="b").text


def test_a_spline_out_to_a_far_value_is_not_taken_for_separation(http):
    """The other rows alone have a finite estimate, and more rows never bring separation."""
    random = np.random.default_rng(0)
    year = random.uniform(1990, 2020, 400)
    y = 1 + np.searchsorted([-1, 0, 1], wave(year) + random.logistic(size=400))
    data = {"year": [2e5, *year.tolist()], "y": [4, *y.tolist()]}
    body = {"formula": "y ~ ns(year, 4)", "method": "ml", "data": data, "missing_values": {"year": []}}
    error = finished(http, submit(http, body))["error"]
    assert (error["code"], "ns(year, 4)" in error["message"]) == ("no_convergence", True)


def test_a_line_is_nested_in_a_spline(http, waves):
    jobs = [
        fit(http, waves | {"formula": f"y ~ {term}", "method": "ml"}) for term in ("year", "rcs(year, 4)")
    ]
    [test] = post(http, "comparisons", {"jobs": [job["id"] for job in jobs]})["tests"]
    small, large = (job["result"]["log_likelihood"] for job in jobs)
    assert (test["df"], test["statistic"]) == (2, pytest.approx(2 * (large - small)))


def test_arithmetic_on_two_columns_is_the_column_that_it_computes(http):
    """No row has `end` below `start`, but the report's contrasts, which hold one at its mean, would."""
    random = np.random.default_rng(0)
    start, days = random.uniform(0, 100, 200), random.uniform(1, 20, 200)
    y = np.digitize(np.log(days) + random.logistic(size=200), [1, 3])
    data = {"y": y.tolist(), "start": start.tolist(), "end": (start + days).tolist(), "days": days.tolist()}
    job, plain = (
        fit(http, {"formula": f"y ~ log({term})", "data": data, "method": "ml"})
        for term in ("end - start", "days")
    )
    slope = parameters(job)["b[log(end - start)]"]
    assert slope["estimate"] == pytest.approx(parameters(plain)["b[log(days)]"]["estimate"])
    found = post(http, f"jobs/{job['id']}/effects", {"along": {"end": [15]}, "at": {"start": 10}})
    expected = post(http, f"jobs/{plain['id']}/predictions", {"data": {"days": [5]}})
    assert found["items"][0]["estimate"] == pytest.approx(expected["items"][0]["estimate"])
    assert "each unit more of log(end - start)" in fetch(http, job, "report").text


COUNTS = {"none": [30, 10, 40, 20], "mild": [10, 10, 20, 20], "severe": [10, 30, 20, 40], "x": [0, 1, 0, 1]}
CBIND = {"formula": "cbind(none, mild, severe) ~ x", "data": COUNTS | {"site": [*"aabb"]}, "method": "ml"}


def test_columns_of_counts_split_into_a_batch(http):
    """At each site the odds are proportional, with the ratios 6 and 3."""
    batch = post(http, "batches", {"job": CBIND, "split_by": "site"})
    jobs = http.get("/v1/jobs", params={"batch": batch["id"]}).json()["items"]
    slopes = [parameters(finished(http, job["id"]))["b[x]"]["estimate"] for job in jobs]
    assert sorted(np.exp(slopes)) == pytest.approx([3, 6])


def test_columns_of_counts_are_simulated_with_their_totals(http):
    values = {"threshold[1]": 40, "threshold[2]": 50, "b[x]": 100}
    data = post(http, "simulations", CBIND | {"parameters": values})["data"]
    assert data == CBIND["data"] | {"none": [50, 0, 80, 0], "mild": [0] * 4, "severe": [0, 50, 0, 80]}
