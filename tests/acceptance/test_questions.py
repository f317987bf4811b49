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
