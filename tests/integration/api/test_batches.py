import csv
import io
from math import log

import polars as pl
import pytest

from ordfit.service.routes.examples import TRIAL, TRIAL_BY_LINK, TRIAL_BY_SITE
from tests.support.api import events, faults, problem
from tests.support.jobs import WAIT

T = {"a": (20, 10, 10), "b": (10, 10, 20)}  # thresholds 0 and ln 3, slope ln 3
SITES = {
    "=both": T | {"c": T["a"]},
    "no c": T,
    "no reference": {"b": T["b"], "c": T["a"]},
    "no top": {"a": (20, 10, 0), "b": (10, 10, 0)},
    "separated": {"a": (5, 5, 0), "b": (0, 0, 10)},
}
SURVEY = [
    {"site": site, "arm": arm, "y": y, "n": n}
    for site, arms in SITES.items()
    for arm, counts in arms.items()
    for y, n in enumerate(counts, 1)
    if n
]
MODEL = {"formula": "y ~ arm", "weights": "n", "method": "ml", "data": SURVEY}


@pytest.fixture(scope="module")
def survey(http):
    response = http.post("/v1/batches", json={"job": MODEL, "split_by": "site"}, headers=WAIT)
    assert response.status_code == 200, response.text
    return response.json()


def test_each_split_gets_its_own_fit_and_a_thin_one_spoils_no_other(http, survey):
    assert survey["counts"] == {"queued": 0, "running": 0, "succeeded": 3, "failed": 2, "cancelled": 0}
    assert survey["finished"] and survey["progress"]["fraction"] == 1
    rows = http.get(survey["links"]["results"]).json()["items"]
    estimates = {row["parameter"]: row["estimate"] for row in rows if row["split"] == "no c"}
    assert estimates == pytest.approx(
        {"threshold[1]": 0, "threshold[2]": log(3), "b[arm=b]": log(3)}, abs=1e-7
    )
    assert sum(row["split"] == "=both" for row in rows) == 4
    errors = {row["split"]: row["error"] for row in rows if row["status"] == "failed"}
    assert 'reference level, "a"' in errors["no reference"]
    no_top = {
        row["parameter"]: row["estimate"] or row["infinite"] for row in rows if row["split"] == "no top"
    }
    assert no_top == pytest.approx({"threshold[1]": log(2), "threshold[2]": "+", "b[arm=b]": log(2)})
    assert "arm" in errors["separated"]


def test_the_formats_hold_one_table_and_text_stays_text(http, survey):
    def get(format):
        return http.get(survey["links"]["results"], params={"format": format})

    table = pl.read_parquet(get("parquet").content)
    assert table.to_dicts() == get("json").json()["items"]
    assert table.schema["rhat"] == pl.Float64  # though no job here has one
    rows = list(csv.DictReader(io.StringIO(get("csv").text)))
    assert [float(row["estimate"]) if row["estimate"] else None for row in rows] == table[
        "estimate"
    ].to_list()
    assert (rows[0]["split"], table["split"][0]) == ("'=both", "=both")


def test_under_nuts_a_split_keeps_the_categories_that_it_lacks(http):
    data = [
        row | {"site": int(row["site"] == "no top")} for row in SURVEY if row["site"] in ("no c", "no top")
    ]
    job = MODEL | {"method": "nuts", "data": data, "sampler": {"draws": 100, "seed": 1}}
    batch = http.post("/v1/batches", json={"job": job, "split_by": "site"}).json()
    with http.stream("GET", batch["links"]["events"]) as response:
        *_, (name, ended) = events(response)
    assert (name, ended["counts"]["succeeded"]) == ("end", 2)
    rows = http.get(batch["links"]["results"]).json()["items"]
    assert [(row["split"], row["label"]) for row in rows if row["label"]] == [
        (site, label) for site in (0, 1) for label in ("1|2", "2|3")
    ]


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"job": TRIAL_BY_SITE["job"] | {"formula": "relief ~ dose"}}, "/job/formula"),
        ({"job": TRIAL_BY_SITE["job"] | {"levels": {}}}, "/job/levels/relief"),
        ({"split_by": "sight"}, "/split_by"),
        ({"split_by": "treatment"}, "/split_by"),
        ({"split_by": None}, ""),
        ({"jobs": [TRIAL]}, ""),
    ],
)
def test_a_fault_of_the_shared_model_is_one_422(alice, change, pointer):
    assert list(faults(alice.post("/v1/batches", json=TRIAL_BY_SITE | change))) == [pointer]


def test_a_row_without_a_split_is_refused_or_dropped_as_asked(alice):
    job = MODEL | {"data": [*SURVEY[:6], SURVEY[0] | {"site": None}]}
    assert list(faults(alice.post("/v1/batches", json={"job": job, "split_by": "site"}))) == [
        "/job/data/6/site"
    ]
    batch = alice.post("/v1/batches", json={"job": job | {"missing": "drop"}, "split_by": "site"})
    assert (batch.json()["total"], batch.json()["dropped_rows"]) == (1, 1)


def test_a_list_is_checked_whole_and_accepted_whole(alice):
    jobs = [TRIAL, TRIAL | {"formula": "relief ~ dose"}, TRIAL, TRIAL | {"weights": "count"}]
    assert list(faults(alice.post("/v1/batches", json={"jobs": jobs}))) == [
        "/jobs/1/formula",
        "/jobs/3/weights",
    ]
    assert alice.post("/v1/batches", json={"jobs": [TRIAL] * 4}).status_code == 202
    problem(alice.post("/v1/batches", json={"jobs": [TRIAL] * 3}), 429)
    assert len(alice.get("/v1/jobs").json()["items"]) == 4
    assert len(alice.get("/v1/batches").json()["items"]) == 1


def test_a_batch_is_idempotent_and_can_be_cancelled_and_deleted(alice):
    key = {"Idempotency-Key": "once"}
    first, second = (alice.post("/v1/batches", json=TRIAL_BY_LINK, headers=key) for _ in range(2))
    assert first.json() == second.json()
    problem(alice.post("/v1/batches", json=TRIAL_BY_SITE, headers=key), 422)
    path = first.headers["location"]
    rows = alice.get(f"{path}/results").json()["items"]
    assert [(row["name"], row["status"]) for row in rows] == [("logit", "queued"), ("probit", "queued")]
    assert alice.post(f"{path}/cancel").json()["counts"]["cancelled"] == 2
    assert alice.get(path, headers=WAIT).json()["finished"]
    assert alice.delete(path).status_code == 204
    problem(alice.get(f"{path}/results"), 404)
    assert alice.get("/v1/jobs").json()["items"] == []


def test_each_limit_on_a_batch_is_named(alice):
    def refusal(body):
        return problem(alice.post("/v1/batches", json=body), 422)["detail"]

    assert "`batch_jobs` of 4" in refusal({"jobs": [TRIAL] * 5})
    assert "`batch_jobs` of 4" in refusal({"job": MODEL, "split_by": "site"})
    wide = [{"formula": "y ~ 1", "data": {"y": list(range(categories))}} for categories in (51, 52)]
    assert "101 parameters, above the limit `batch_parameters`" in refusal({"jobs": wide})
    data = {"y": [n % 3 for n in range(16_667)], "x": [n / 7 for n in range(16_667)]}
    job = {"formula": "y ~ x", "dataset": alice.post("/v1/datasets", json=data).json()["id"]}
    assert "50,001 rows in all, above the limit `batch_rows`" in refusal({"jobs": [job] * 3})
    assert "`batch_bytes` of 300,000" in refusal({"jobs": [job] * 2})
