"""One survey in every format, and wide questionnaires, through the service."""

import json
import re

import pytest

from tests.support.api import problem
from tests.support.data import TESTS, frame, references
from tests.support.jobs import finished, fit

AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]
JOB = {"formula": "rating ~ group + age", "method": "ml", "missing": "drop"}


def survey(name):
    return (TESTS / "data" / "survey" / name).read_bytes()


def upload(http, name):
    return http.post("/v1/datasets", content=survey(name)).raise_for_status().json()


def check_fit(result):
    """As ordinal::clm finds on the 135 complete rows."""
    slopes = [one["estimate"] for one in result["parameters"] if one["name"].startswith("b[")]
    assert slopes == pytest.approx([1.3846, 0.0352], abs=5e-5)
    assert result["log_likelihood"] == pytest.approx(-186.151, abs=5e-4)
    assert result["model"]["observations"] == 135


@pytest.mark.parametrize(
    "name", ["labelled.sav", "ranges.zsav", "end_labels.dta", "tagged.dta", "tagged.sas7bdat", "tagged.xpt"]
)
def test_a_statistical_file_needs_only_a_formula_and_the_choice_to_drop(http, name):
    dataset = upload(http, name)
    assert dataset["columns"][0]["title"] == "The service met my needs"
    check_fit(fit(http, JOB | {"dataset": dataset["id"]})["result"])


@pytest.mark.parametrize(
    ("name", "response"),
    [("qualtrics.csv", "rating"), ("two_headers.csv", "How far do you agree? - Met my needs")],
)
def test_an_export_reads_unasked_and_its_refusal_can_be_pasted(http, name, response):
    dataset = upload(http, name)
    assert {one["name"]: one["suggested_order"] for one in dataset["columns"]}[response] == AGREEMENT
    job = JOB | {"formula": f"`{response}` ~ group + age", "dataset": dataset["id"]}
    [fault] = problem(http.post("/v1/jobs", json=job), 422)["errors"]
    pasted = json.loads("{" + re.search(r'"levels": \{.*\}', fault["detail"])[0] + "}")
    check_fit(fit(http, job | pasted)["result"])


def test_the_description_lists_suspected_codes(http):
    dataset = http.post("/v1/datasets", content=survey("../coded.csv")).json()
    assert [column["non_answers"] for column in dataset["columns"]] == [[8], [], [-99]]


def test_a_file_that_crashes_the_library_is_refused_and_the_next_is_read(http):
    content = bytearray(survey("labelled.sav"))
    content[522] = 0x8F  # a segmentation fault in pyreadstat 1.3.9
    assert "damaged" in problem(http.post("/v1/datasets", content=bytes(content)), 422)["detail"]
    assert upload(http, "labelled.sav")["rows"] == 150


def test_stacked_items_give_the_fit_of_the_long_data(http):
    case, wine = references("ml")["wine-cumulative-logit"], frame("wine")
    wide = wine.with_columns(pair=(wine["bottle"] + 1) // 2, glass=wine["bottle"] % 2)
    wide = wide.pivot("glass", index=["judge", "pair", "temperature", "contact"], values="rating")
    job = case["request"] | {"data": wide.to_dicts(), "stack": {"columns": ["0", "1"]}}
    result = fit(http, job)["result"]
    assert (len(wide), result["model"]["observations"]) == (36, 72)
    assert result["log_likelihood"] == pytest.approx(case["expected"]["log_likelihood"], abs=1e-6)

    batch = http.post("/v1/batches", json={"job": job, "split_by": "item"}).raise_for_status().json()
    members = http.get("/v1/jobs", params={"batch": batch["id"]}).json()["items"]
    assert [finished(http, one["id"])["result"]["model"]["observations"] for one in members] == [36, 36]
