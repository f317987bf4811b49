"""Cross-validation, scoring and power, as jobs of the running service."""

import io
import uuid

import polars as pl
import pytest
from pytest import approx

from tests.support.api import faults, problem
from tests.support.data import columns, path
from tests.support.jobs import WAIT, finished, fit
from tests.support.waiting import eventually

WINE = {"formula": "rating ~ temperature + contact", "method": "ml", "data": columns("wine")}
POWER = {"hypothesis": "b[contact=yes] = 0", "sizes": [30, 90], "replicates": 10, "seed": 1}


def run(http, where, body, **options):
    job = finished(http, http.post(where, json=body, **options).raise_for_status().json()["id"])
    assert job["status"] == "succeeded", job["error"]
    return job


@pytest.fixture(scope="module")
def wine(http):
    return fit(http, WINE | {"cross_validation": {}})


@pytest.fixture(scope="module")
def others(http, wine):
    """A finished job of each other kind."""
    return {
        "scoring": run(http, f"/v1/jobs/{wine['id']}/scorings", {"data": WINE["data"]}),
        "power": run(http, "/v1/power", POWER | {"job": wine["id"]}),
    }


def test_cross_validation_by_nuts_is_near_loo_and_compares_with_ml(http, wine):
    sampler = {"chains": 1, "draws": 500, "seed": 1}
    job = fit(http, WINE | {"method": "nuts", "sampler": sampler, "cross_validation": {}})
    assert job["result"]["cv"]["elpd"] == approx(job["result"]["loo"]["elpd"], abs=4)
    comparison = (
        http.post("/v1/comparisons", json={"jobs": [wine["id"], job["id"]]}).raise_for_status().json()
    )
    assert (comparison["criterion"], comparison["method"]) == ("cv", None)
    assert "too small" in comparison["summary"]


def test_a_data_set_is_scored_and_can_then_go(http, wine):
    uploaded = http.post(
        "/v1/datasets", content=path("wine").read_bytes(), headers={"Content-Type": "text/csv"}
    )
    body = {"dataset": uploaded.json()["id"]}
    scores = http.post(f"/v1/jobs/{wine['id']}/scores", json=body).json()
    assert scores["elpd"] == approx(wine["result"]["log_likelihood"])
    queued = http.post(f"/v1/jobs/{wine['id']}/scorings", json=body | {"id_columns": ["judge", "rating"]})
    http.delete(f"/v1/datasets/{body['dataset']}")
    link = finished(http, queued.json()["id"])["links"]["rows"]
    rows = pl.read_parquet(http.get(link, params={"format": "parquet"}).content)
    assert pl.read_csv(io.BytesIO(http.get(link).content), schema=rows.schema).equals(rows)
    observed = [row[f"P(rating = {row['rating']})"] for row in rows.to_dicts()]
    assert pl.Series(observed).log().sum() == approx(scores["elpd"])


def test_each_kind_is_listed_and_answers_only_its_own_paths(http, wine, others):
    for kind, job in others.items():
        listed = http.get("/v1/jobs", params={"kind": kind}).json()["items"]
        assert job["id"] in [one["id"] for one in listed] and {one["kind"] for one in listed} == {kind}
        assert all(http.get(link).status_code == 200 for link in job["links"].values())
        for name in ("report", "check", "draws", "predictions", "covariance", "plots/effects"):
            assert f"`{kind}`" in problem(http.get(f"/v1/jobs/{job['id']}/{name}"), 422)["detail"]
        assert "/job" in faults(http.post("/v1/power", json=POWER | {"job": job["id"]}))
        assert "/jobs/1" in faults(http.post("/v1/comparisons", json={"jobs": [wine["id"], job["id"]]}))
    assert {one["kind"] for one in http.get("/v1/jobs", params={"kind": "fit"}).json()["items"]} == {"fit"}
    problem(http.get(f"/v1/jobs/{wine['id']}/rows"), 422)
    assert http.get("/").status_code == 200


def test_a_key_repeats_one_request_and_no_other(http, wine):
    other, key = fit(http, WINE | {"link": "probit"}), {"Idempotency-Key": str(uuid.uuid4())}
    first, again, elsewhere = (
        http.post(f"/v1/jobs/{job['id']}/scorings", json={"data": WINE["data"]}, headers=key)
        for job in (wine, wine, other)
    )
    assert first.json()["id"] == again.json()["id"] and problem(elsewhere, 422)["code"] == "key_reused"
    key = {"Idempotency-Key": str(uuid.uuid4())} | WAIT
    one, two = (
        http.post("/v1/power", json=POWER | {"job": wine["id"]}, headers=key).json() for _ in range(2)
    )
    assert one["id"] == two["id"]


def test_a_power_job_shows_its_progress_and_stops_when_cancelled(http, wine):
    body = POWER | {"job": wine["id"], "replicates": 100_000}
    address = http.post("/v1/power", json=body).headers["location"]
    eventually(lambda: http.get(address).json()["progress"]["phase"] == "simulating")
    assert http.post(f"{address}/cancel").json()["status"] == "cancelled"
    assert fit(http, WINE)["status"] == "succeeded"
