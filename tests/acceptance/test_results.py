"""What a finished job serves beside its result: random effects, LOO by row, draws and the Stan program."""

import csv
import io
import json
import subprocess

import numpy as np
import polars as pl
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal

from ordfit.inference.diagnostics.convergence import summarise
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.nuts.source import program_text
from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.posteriors import assert_mean, draws, fetch, parameters, sampled

WINE = columns("wine")
PANELS = ["a b", "a.b", "ab", "Größe", "x,y", "p/q", "=1+1", 'say "no"', "z],b"]
ODD = {
    "formula": "`pain score` ~ `dose, (mg)` + (1 + `dose, (mg)` | `a/panel`) + (1 | bottle)",
    "data": {
        "pain score": WINE["rating"],
        "dose, (mg)": [float(value == "high") for value in WINE["temperature"]],
        "a/panel": [PANELS[judge - 1] for judge in WINE["judge"]],
        "bottle": WINE["bottle"],
    },
    "sampler": {"seed": 1, "chains": 3, "draws": 200},
}


@pytest.fixture(scope="module")
def job(http):
    return fit(http, ODD)


@pytest.fixture(scope="module")
def everything(http, job):
    return draws(http, job)


def read_csv(file):
    """Polars leaves doubled quotes in a header as they are."""
    header = next(csv.reader([file.readline().decode()]))
    return pl.read_csv(io.BytesIO(file.read()), has_header=False, new_columns=header)


def refusal(http, job, path, **query):
    response = http.get(f"/v1/jobs/{job['id']}/{path}", params=query)
    assert response.status_code == 422, response.text
    return response.json()["errors"][0]


def test_group_effects_summarise_their_draws(http, job, everything):
    effects = fetch(http, job, "groups").json()["items"]
    assert [*parameters(job), *(effect["name"] for effect in effects)] == list(everything)
    assert {effect["level"] for effect in effects} == {*PANELS, 1, 2}
    for effect in effects:
        assert effect["name"] == "r[{group}={level},{coefficient}]".format(**effect)
        values = everything[effect["name"]]
        assert [effect["estimate"], effect["se"]] == pytest.approx(
            [values.mean(), values.std(ddof=1)], abs=1e-6
        )


def test_pages_of_group_effects_join_into_the_whole(http, job):
    whole, joined, query = fetch(http, job, "groups").json(), [], {"limit": 7}
    while query.get("cursor", 0) is not None:
        page = fetch(http, job, "groups", **query).json()
        joined += page["items"]
        query["cursor"] = page["next"]
    assert (joined, whole["total"], whole["next"]) == (whole["items"], 20, None)
    bottles = fetch(http, job, "groups", group="bottle").json()["items"]
    assert bottles == [effect for effect in joined if effect["group"] == "bottle"] != []
    assert '"bottle"' in refusal(http, job, "groups", group="bottles")["detail"]
    assert refusal(http, job, "groups", grop="bottle")["pointer"] == "/query/grop"


def test_loo_by_row_adds_up_to_the_result_and_follows_the_input_order(http, job):
    rows, totals = fetch(http, job, "loo").json()["items"], job["result"]["loo"]
    assert [row["row"] for row in rows] == list(range(72))
    assert sum(row["elpd"] for row in rows) == pytest.approx(totals["elpd"])
    assert sum(row["reliable"] for row in rows) == totals["pareto_k"]["good"]
    assert fetch(http, job, "loo", cursor=70, limit=5).json()["items"] == rows[70:]
    assert fetch(http, job, "loo", cursor=10**30).json()["items"] == []
    # Leaving a row out can only lower its likelihood, by its p_loo.
    predictions = http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": ODD["data"]}).json()["items"]
    within = [item["estimate"][y - 1] for item, y in zip(predictions, WINE["rating"], strict=True)]
    assert_allclose([row["elpd"] + row["p_loo"] for row in rows], np.log(within), atol=1e-5)


@pytest.mark.parametrize(("format", "read"), [("csv", read_csv), ("parquet", pl.read_parquet)])
def test_tables_of_draws_equal_the_json(http, job, everything, format, read):
    table = read(io.BytesIO(fetch(http, job, "draws", format=format).content))
    assert table.columns == ["chain", "draw", *everything]
    assert table.select("chain", "draw").rows() == [(c, d) for c in (1, 2, 3) for d in range(1, 201)]
    assert_allclose(table.drop("chain", "draw").to_numpy().T, list(everything.values()), rtol=1e-6)


def test_netcdf_has_the_layout_of_arviz_and_keeps_every_name(http, job, everything, tmp_path):
    (tmp_path / "draws.nc").write_bytes(fetch(http, job, "draws", format="netcdf").content)
    with xarray.open_datatree(tmp_path / "draws.nc") as tree:
        found = {
            f"{kind}[{label}]": values.sel({f"{kind}_name": label}).transpose("chain", "draw").values.ravel()
            for kind, values in tree["posterior"].data_vars.items()
            for label in values[f"{kind}_name"].values
        }
        statistics = tree["sample_stats"].load()
    assert found.keys() == everything.keys()
    for name, values in everything.items():
        assert_allclose(found[name], values, rtol=1e-6)
    assert statistics["diverging"].dtype == bool
    assert statistics["diverging"].sum() == job["result"]["diagnostics"]["divergences"]
    assert statistics["energy"].shape == (3, 200)


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("b", ["b[dose, (mg)]"]),
        ("threshold[2],b[dose, (mg)], b", ["threshold[2]", "b[dose, (mg)]"]),
        (["sd[bottle,Intercept]", "cor"], ["sd[bottle,Intercept]", "cor[a/panel,Intercept,dose, (mg)]"]),
        ("r[bottle]", ["r[bottle=1,Intercept]", "r[bottle=2,Intercept]"]),
        ("r[a/panel=z],b,dose, (mg)],b", ["r[a/panel=z],b,dose, (mg)]", "b[dose, (mg)]"]),
    ],
)
def test_parameters_selects_by_name_or_class(http, job, everything, wanted, names):
    chosen = draws(http, job, parameters=wanted)
    assert list(chosen) == names
    assert_array_equal(list(chosen.values()), [everything[name] for name in names])


def test_offset_and_limit_take_a_window_of_the_selection(http, job, everything):
    assert list(draws(http, job, offset=7, limit=5)) == list(everything)[7:12]
    assert refusal(http, job, "draws", offset=len(everything))["pointer"] == "/query/offset"


def test_an_unknown_parameter_is_named_with_the_nearest(http, job):
    fault = refusal(http, job, "draws", parameters="b,sd[botle,Intercept],cor")
    assert fault["pointer"] == "/query/parameters"
    assert '"sd[botle,Intercept]". Did you mean "sd[bottle,Intercept]"?' in fault["detail"]


def test_what_a_fit_lacks_is_refused_with_the_reason(http):
    body = {"formula": "rating ~ temperature", "data": WINE}
    maximised = fit(http, body | {"method": "ml"})
    for path in ("draws", "loo", "stan"):
        assert "maximum likelihood" in refusal(http, maximised, path)["detail"]
    assert fetch(http, maximised, "groups").json() == {"items": [], "total": 0, "next": None}
    assert "prior" in refusal(http, sampled(http, body | {"prior_only": True}), "loo")["detail"]


def test_the_stan_export_gives_the_same_posterior_in_plain_cmdstan(http, cache, tmp_path):
    job = sampled(http, {"formula": "rating ~ temperature + contact + (1 | judge)", "data": WINE})
    export = fetch(http, job, "stan").json()
    (tmp_path / "data.json").write_text(json.dumps(export["data"]))
    # Compiling takes minutes, so CmdStan's executable of this very text is run, with its default settings.
    assert export["program"] == program_text()
    assert "#include" not in export["program"]
    command = [ensure_program(cache), "sample", "data", "file=data.json", "random", "seed=1"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    output = pl.read_csv(tmp_path / "output.csv", comment_prefix="#", infer_schema_length=None)
    plain = summarise(output.select("^estimates.*$", "^sds.*$").to_numpy().T, 1, 0.95)
    assert len(plain) == len(parameters(job))
    for parameter, mean, mcse in zip(parameters(job).values(), plain.estimate, plain.mcse, strict=True):
        assert_mean(parameter, mean, mcse)
