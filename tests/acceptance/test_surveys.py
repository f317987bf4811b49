"""Surveys through HTTP, against R's survey package."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from tests.support.data import frame, job_body, references
from tests.support.jobs import WAIT, finished, fit
from tests.support.posteriors import fetch, parameters

CASES = references("surveys")
TOLERANCE = 1e-5  # relative: svyolr's Hessian is a finite difference


def ask(http, job, path, body):
    response = http.post(f"/v1/jobs/{job['id']}/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def split_job(http, body, column, value):
    batch = http.post("/v1/batches", json={"job": body, "split_by": column}, headers=WAIT).raise_for_status()
    jobs = http.get("/v1/jobs", params={"batch": batch.json()["id"]}).json()["items"]
    return finished(http, next(job["id"] for job in jobs if job["split"] == value))


def assert_matches(job, expected):
    result, df = job["result"], expected["df"]
    assert set(parameters(job)) == set(expected["parameters"])
    for name, wanted in expected["parameters"].items():
        estimate, se = wanted["estimate"], wanted["se"]
        ends = dict(zip(["lower", "upper"], stats.t.interval(0.95, df, estimate, se), strict=True))
        for field, value in (wanted | ends).items():
            assert parameters(job)[name][field] == pytest.approx(value, abs=TOLERANCE * (se + abs(estimate)))
        assert parameters(job)[name]["p_value"] == pytest.approx(
            2 * stats.t.sf(abs(estimate / se), df), rel=1e-3
        )
    assert result["model"]["survey"]["df"] == df
    assert result["model"]["survey"]["shares"] == pytest.approx(expected["shares"])
    assert [result[name] for name in ("log_likelihood", "aic", "bic")] == [None] * 3


@pytest.fixture(scope="module")
def schools(http):
    return fit(http, job_body(CASES["schools-stratified"]))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fit_is_that_of_svyolr(http, case):
    body = job_body(case)
    job = split_job(http, body, *case["domain"].copy().popitem()) if "domain" in case else fit(http, body)
    assert_matches(job, case["expected"])


def test_rows_with_no_value_to_split_by_stay_in_the_design(http):
    case = CASES["split-of-clusters"]
    body = job_body(case)
    body["data"]["type"] = ["M" if kind == "M" else None for kind in body["data"]["type"]]
    assert_matches(split_job(http, body, "type", "M"), case["expected"])


def test_a_prediction_is_that_of_svyglm(http):
    """R gives the logit −0.13217796, with SE 0.40054, on 14 degrees of freedom."""
    body = job_body(CASES["schools-clustered"]) | {"formula": "high ~ parent_education + mobility"}
    body["data"]["high"] = [int(meals > 2) for meals in body["data"]["meals"]]
    row = {"parent_education": 2.5, "mobility": 15}
    [item] = ask(http, fit(http, body), "predictions", {"data": [row]})["items"]
    ends = special.expit(stats.t.interval(0.95, 14, -0.13217796, 0.40054))
    found = [item[field][1] for field in ("estimate", "se", "lower", "upper")]
    assert found == pytest.approx([0.46700354, 0.0997, *ends], abs=2e-5)


def test_averages_use_the_weights(http, schools):
    rows = frame("schools_stratified").with_columns(type=pl.lit("H"))
    each = ask(http, schools, "predictions", {"data": rows.to_dicts()})["items"]
    expected = np.average([item["estimate"] for item in each], axis=0, weights=rows["weight"])
    [item] = ask(http, schools, "effects", {"along": {"type": ["H"]}, "average": True})["items"]
    assert item["estimate"] == pytest.approx(expected)


def test_a_check_has_weighted_shares_and_plain_counts(http, schools):
    checked = fetch(http, schools, "check", by="type").json()
    assert checked["overall"]["observed"] == pytest.approx(CASES["schools-stratified"]["expected"]["shares"])
    assert [item["observations"] for item in checked["items"]] == [100, 50, 50]
    assert (
        schools["result"]["model"]["counts"] == np.bincount(frame("schools_stratified")["meals"])[1:].tolist()
    )


def test_surveys_are_not_compared_by_likelihood(http, schools):
    other = fit(http, job_body(CASES["schools-stratified"]) | {"link": "logit"})
    refused = http.post("/v1/comparisons", json={"jobs": [schools["id"], other["id"]]})
    assert refused.status_code == 422 and "no AIC" in refused.text


def test_the_report_states_the_design(http, schools):
    page = fetch(http, schools, "report").text
    assert "linearisation" in page and "AIC" not in page
