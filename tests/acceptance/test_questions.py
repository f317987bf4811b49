"""Term tests, contrasts, hypotheses and the covariance through HTTP, against car and emmeans."""

import numpy as np
import pytest

from tests.support.data import job_body, references
from tests.support.jobs import fit

CASES = references("questions") | references("contrasts")
TOLERANCE = 1e-4  # relative; a p-value far in the tail magnifies its statistic's error
SMALLEST_TUKEY = 1e-9  # R takes its tail as one minus an integral


def assert_matches(found, expected, smallest_p=0):
    for field, value in expected.items():
        if isinstance(value, dict):
            assert_matches(found[field], value)
        else:
            least = smallest_p if field == "p_value" else 1e-7
            assert found[field] == pytest.approx(value, rel=TOLERANCE, abs=least), field


def ask(http, job, path, **body):
    response = http.post(f"/v1/jobs/{job['id']}/{path}", json=body)
    assert response.is_success, response.text
    return response.json()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_answers_are_those_of_r(http, case):
    job, expected = fit(http, job_body(case)), case["expected"]
    tests = {test["term"]: test for test in job["result"]["term_tests"]}
    assert list(tests) == list(expected["term_tests"])
    assert {test["method"] for test in tests.values()} == {case["request"].get("test_terms", "wald")}
    assert_matches(tests, expected["term_tests"])
    if "covariance" in expected:
        found = http.get(f"/v1/jobs/{job['id']}/covariance", params={"parameters": "b"}).json()
        assert found["names"] == expected["covariance"]["names"]
        np.testing.assert_allclose(found["covariance"], expected["covariance"]["covariance"], atol=1e-7)
    for question in case["questions"]:
        answer = ask(http, job, question["path"], **question["body"])
        for found, item in zip(answer["items"], question["items"], strict=True):
            assert_matches(found, item, SMALLEST_TUKEY if answer.get("adjust") == "tukey" else 0)
        assert_matches(answer.get("joint"), question.get("joint", {}))


def test_the_draws_answer_as_maximum_likelihood_does_in_a_large_sample(http):
    """Within a tenth of a standard error, and a test's statistic within its Monte Carlo error."""
    case = CASES["wvs-questions"]
    job = fit(http, job_body(case) | {"method": "nuts", "sampler": {"seed": 1}})
    for test in job["result"]["term_tests"]:
        expected = case["expected"]["term_tests"][test["term"]]
        assert (test["method"], test["df"]) == ("posterior_wald", expected["df"])
        assert test["statistic"] == pytest.approx(expected["statistic"], rel=0.15)
    for question in case["questions"]:
        body = {field: value for field, value in question["body"].items() if field != "adjust"}
        answer = ask(http, job, question["path"], **body, **({"draws": 2000} if "average" in body else {}))
        for found, item in zip(answer["items"], question["items"], strict=True):
            assert found["estimate"] == pytest.approx(item["estimate"], abs=np.max(item["se"]) / 10)
            assert found["se"] == pytest.approx(item["se"], rel=0.1)
            assert found["p_value"] is None and (found.get("probability_positive") or found["probability"])


def test_a_slip_is_flagged_and_a_faulty_question_is_placed(http):
    job = fit(http, job_body(CASES["wvs-questions"]))
    person = {"country": "USA", "gender": "male", "degree": "no"}
    items = ask(http, job, "predictions", data=[person | {"age": age} for age in (45, 4500)])["items"]
    assert [item["extrapolated"] for item in items] == [False, True]
    assert items[0]["note"] is None and "far from the fitted 18 to 92" in items[1]["note"]
    for path, body, pointer in (
        ("hypotheses", {"hypotheses": ["b[age] > 0", "b[agee] > 0"]}, "/hypotheses/1"),
        ("effects", {"contrast": {"country": "all"}}, "/contrast/country"),
        ("effects", {"contrast": {"age": "pairwise"}}, "/contrast/age"),
        ("effects", {"average": "equal"}, "/average"),
    ):
        response = http.post(f"/v1/jobs/{job['id']}/{path}", json=body)
        assert response.status_code == 422
        assert [fault["pointer"] for fault in response.json()["errors"]] == [pointer]
