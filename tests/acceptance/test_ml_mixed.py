"""Group terms under maximum likelihood through HTTP, against R's ordinal::clmm."""

import numpy as np
import pytest

from tests.support import oracle
from tests.support.api import faults
from tests.support.data import columns, job_body, references
from tests.support.jobs import fit
from tests.support.posteriors import fetch, parameters, warnings

CASES = references("mixed")
TOLERANCE = 5e-4  # clmm differences its likelihood, and finds each mode to four digits


@pytest.fixture(scope="module")
def wine(http):
    return fit(http, job_body(CASES["wine-judge"]) | {"test_parallel": True})


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fit_is_that_of_clmm(http, case):
    job, expected = fit(http, job_body(case)), case["expected"]
    found, result = parameters(job), job["result"]
    assert set(found) == set(expected["parameters"])
    for name, wanted in expected["parameters"].items():
        assert {field: found[name][field] for field in wanted} == pytest.approx(wanted, abs=TOLERANCE), name
    assert result["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=TOLERANCE)
    assert result["aic"] == pytest.approx(expected["aic"], abs=2 * TOLERANCE)
    points, theirs = result["model"]["quadrature"], int(case["source"].split()[-1])
    assert points == theirs if theirs <= 3 else points > 3


def test_the_effects_and_the_sds_interval_are_those_of_r(http, wine):
    expected, sd = CASES["wine-judge"]["expected"], parameters(wine)["sd[judge,Intercept]"]
    items = fetch(http, wine, "groups").json()["items"]
    for field, values in expected["effects"].items():
        assert [item[field] for item in items] == pytest.approx(values, abs=TOLERANCE)
    assert [sd["lower"], sd["upper"]] == pytest.approx(expected["sd_interval"], abs=2e-3)


def test_parallel_slopes_are_tested_against_the_mixed_model_with_cs(http, wine):
    wider = fit(
        http, job_body(CASES["wine-judge"]) | {"formula": "rating ~ temperature + cs(contact) + (1 | judge)"}
    )
    test = next(test for test in wine["result"]["parallel_test"] if test["term"] == "contact")
    gain = wider["result"]["log_likelihood"] - wine["result"]["log_likelihood"]
    assert (test["statistic"], test["df"]) == (pytest.approx(2 * gain, abs=1e-4), 3)


def test_predictions_and_effects_are_for_a_known_level_or_averaged_over_levels(http, wine):
    expected = CASES["wine-judge"]["expected"]
    estimates = {name: one["estimate"] for name, one in expected["parameters"].items()}
    gaps = np.array([estimates[f"threshold[{k}]"] for k in (1, 2, 3, 4)])
    row, path = {"temperature": "low", "contact": "no"}, f"/v1/jobs/{wine['id']}"
    answer = http.post(f"{path}/predictions", json={"data": [row | {"judge": 1}, row | {"judge": 99}]})
    known, new = answer.json()["items"]
    own = oracle.probabilities("cumulative", "logit", gaps - expected["effects"]["estimate"][0])
    averaged = oracle.over_normal("cumulative", "logit", gaps, estimates["sd[judge,Intercept]"])
    assert known["estimate"] == pytest.approx(own, abs=1e-4)
    assert new["estimate"] == pytest.approx(averaged, abs=1e-4)
    for at, groups, same in ((row | {"judge": 1}, "conditional", known), (row, "marginal", new)):
        [item] = http.post(f"{path}/effects", json={"at": at, "groups": groups}).json()["items"]
        assert item["estimate"] + item["se"] == pytest.approx(same["estimate"] + same["se"], abs=1e-6)


def test_a_fit_on_the_boundary_has_its_checks_plots_and_report(http):
    body = job_body(CASES["wine-judge"])
    job = fit(
        http, body | {"formula": "rating ~ temperature + contact + (1 + contact | judge) + (1 | bottle)"}
    )
    assert parameters(job)["sd[bottle,Intercept]"]["estimate"] == 0 and "boundary" in warnings(job)
    assert job["result"]["diagnostics"]["converged"]
    check = fetch(http, job, "check").json()["overall"]
    assert check["estimate"] == pytest.approx(check["observed"], abs=0.02)
    assert "<svg" in fetch(http, job, "plots/intervals", group="bottle").text
    assert "is estimated at 0" in fetch(http, job, "report").text


def test_quadrature_needs_one_grouping(http):
    body = {"formula": "rating ~ (1 | judge) + (1 | bottle)", "method": "ml", "quadrature": 5}
    assert (
        "single grouping"
        in faults(http.post("/v1/jobs", json=body | {"data": columns("wine")}))["/quadrature"]
    )
