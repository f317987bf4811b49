"""A continuous response and a fit under separation, through HTTP. The heights' numbers are those of
`rms::orm` 8.1.1, which tests/reference/continuous.R prints.
"""

import pytest

from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.posteriors import fetch, parameters

AGES = [{"age": 1}, {"age": 10}, {"age": 18}]


@pytest.fixture(scope="module")
def heights(http):
    return fit(http, {"formula": "height ~ rcs(age, 5)", "method": "ml", "data": columns("boys")})


def predicted(http, job, rows, **options):
    response = http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": rows, **options})
    assert response.is_success, response.text
    return response.json()["items"]


def test_the_fit_is_that_of_orm_and_lists_few_thresholds(http, heights):
    result = heights["result"]
    assert [result["log_likelihood"], result["aic"]] == pytest.approx([-3127.381924, 7224.763847], abs=1e-5)
    assert result["term_tests"][0]["statistic"] == pytest.approx(731.6038682, rel=1e-4)
    assert (result["model"]["distinct_values"], len(result["parameters"])) == (482, 9 + 4)
    page = fetch(http, heights, "thresholds", limit=400, cursor=400).json()
    assert (page["total"], len(page["items"]), page["next"]) == (481, 81, None)


def test_means_and_exceedances_are_those_of_orm(http, heights):
    means = predicted(http, heights, AGES, scale="mean")
    assert [item["estimate"][0] for item in means] == pytest.approx([75.8055633, 143.0988079, 182.4363750])
    assert [item["se"][0] for item in means] == pytest.approx([0.30031555, 0.64890144, 0.54907993], rel=1e-4)
    [above] = predicted(http, heights, AGES[1:2], scale="exceedance", cuts=[145.5])
    assert above["estimate"] == pytest.approx([0.3716645779])


def test_its_report_speaks_of_the_values(http, heights):
    assert "482 distinct values" in fetch(http, heights, "report").text


def test_one_patient_alone_at_a_site_does_not_fail_the_trial(http):
    job = fit(http, {"formula": "y ~ arm + site", "method": "ml", "data": columns("small_site")})
    found = parameters(job)
    assert found["b[arm]"]["estimate"] == pytest.approx(0.5014, abs=5e-5)
    assert (found["b[site=s3]"]["estimate"], found["b[site=s3]"]["infinite"]) == (None, "+")
    assert predicted(http, job, [{"arm": 0, "site": "s3"}])[0]["estimate"] == [0, 0, 0, 0, 1]
    assert "∞" in fetch(http, job, "report").text
