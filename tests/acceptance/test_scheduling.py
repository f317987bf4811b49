"""A service that is full of long jobs, and jobs that no service could run."""

import io
import re

import polars as pl
import pytest

from tests.support.api import faults
from tests.support.jobs import fit
from tests.support.sized_jobs import sized_body, with_long_labels
from tests.support.waiting import eventually

SMALL = sized_body("y ~ {x}", 100, 4, 2, sampler={"seed": 1})
ENDLESS = sized_body("y ~ {x}", 3000, 4, 2, link="probit", sampler={"warmup": 1_000_000})
POWER = {
    "formula": "y ~ x",
    "levels": {"y": [1, 2, 3]},
    "data": {"x": [0, 1]},
    "parameters": {"threshold[1]": -1, "threshold[2]": 1, "b[x]": 0.5},
    "hypothesis": "b[x] = 0",
    "sizes": [100],
}
TOO_LARGE = {
    "draws": (
        sized_body("y ~ {x}", 30, 3, 1, sampler={"chains": 64, "draws": 1_000_000}),
        "/sampler",
        "memory_bytes",
    ),
    "slopes": (sized_body("y ~ cs({x})", 1000, 200, 25), "/formula", "memory_bytes"),
}


def test_small_jobs_of_every_kind_end_while_every_core_has_a_long_one(http):
    def read(id):
        return http.get(f"/v1/jobs/{id}").json()

    def ended(path, body):
        id = http.post(path, json=body).raise_for_status().json()["id"]
        return eventually(lambda: (job := read(id))["finished_at"] and job)["status"]

    fitted = fit(http, SMALL)["id"]  # so the program is compiled
    cores = int(float(re.search(r"^ordfit_worker_cores (.+)", http.get("/metrics").text, re.M)[1]))
    bodies = [("jobs", ENDLESS | {"cross_validation": {}}), ("power", POWER | {"replicates": 200_000})]
    bodies = [*bodies, *[("jobs", ENDLESS)] * cores]
    long = [http.post(f"/v1/{path}", json=body).raise_for_status().json()["id"] for path, body in bodies]
    try:
        before = eventually(lambda: (job := read(long[0]))["progress"]["phase"] == "sampling" and job)
        assert ended("/v1/jobs", SMALL | {"method": "ml"}) == ended("/v1/jobs", SMALL) == "succeeded"
        assert ended(f"/v1/jobs/{fitted}/scorings", {"data": SMALL["data"]}) == "succeeded"
        assert ended("/v1/power", POWER | {"replicates": 10}) == "succeeded"
        after = read(long[0])
        assert (after["status"], after["attempt"], after["started_at"]) == (
            "running",
            1,
            before["started_at"],
        )
        assert read(long[-1])["status"] == "queued"
    finally:
        for id in reversed(long):
            http.delete(f"/v1/jobs/{id}")


@pytest.mark.parametrize(("body", "pointer", "limit"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_cannot_run_is_refused_before_it_is_queued(http, body, pointer, limit):
    assert f"`{limit}`" in faults(http.post("/v1/jobs", json=body))[pointer]
    assert f"`{limit}`" in faults(http.post("/v1/validations", json=body))[pointer]
    assert f"`{limit}`" in faults(http.post("/v1/batches", json={"jobs": [SMALL, body]}))[f"/jobs/1{pointer}"]


def test_a_small_file_cannot_spell_out_gigabytes_of_names(http):
    names = "ghijklmn"
    body = with_long_labels(sized_body("", 20_000, 3, 0, dict.fromkeys(names, 10)), names, 2000)
    pl.DataFrame(body["data"]).cast(dict.fromkeys(names, pl.Categorical)).write_parquet(file := io.BytesIO())
    dataset = http.post("/v1/datasets", content=file.getvalue()).raise_for_status().json()["id"]
    refusal = faults(
        http.post("/v1/jobs", json={"formula": f"y ~ (1 | {':'.join(names)})", "dataset": dataset})
    )
    assert "`name_bytes`" in refusal["/formula"]
