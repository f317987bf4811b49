"""The Python client, and one generated from the OpenAPI document, against a running service."""

import importlib
import pickle
import subprocess
import sys
import uuid

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from ordfit.client import (
    Client,
    ConvergenceWarning,
    InvalidRequest,
    JobFailed,
    ServiceError,
    Unreachable,
    fits,
    uploads,
)
from tests.support import data

APPLY = ["unlikely", "somewhat likely", "very likely"]
SCHOOL = "apply ~ pared + private + gpa"
ENDLESS = {"sampler": {"warmup": 1_000_000, "chains": 1}}


@pytest.fixture
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


@pytest.fixture
def students():
    frame = pd.read_csv(data.path("gradschool"))
    frame["apply"] = pd.Categorical(frame["apply"], APPLY, ordered=True)
    frame["pared"] = pd.Categorical(frame["pared"], ["nograd", "unknown", "grad"], ordered=True)
    return frame.assign(private=frame["private"].astype(bool), unused=pd.Timestamp("2020-01-01"))


@pytest.fixture(scope="module")
def wine(http):
    with Client(str(http.base_url)) as client:
        yield client.fit("rating ~ temperature + (1 | judge)", data.frame("wine"), seed=1)


def tag():
    return uuid.uuid4().hex


def intercept(monkeypatch, answer):
    """`answer(request, send)` stands between the client and the service."""
    send = httpx.HTTPTransport.handle_request
    monkeypatch.setattr(
        httpx.HTTPTransport,
        "handle_request",
        lambda self, request: answer(request, lambda: send(self, request)),
    )


def assert_published(fit):
    assert fit.model.categories == APPLY
    assert [fit[f"threshold[{k}]"].estimate for k in (1, 2)] == pytest.approx([2.2033, 4.2988], abs=5e-5)


@pytest.mark.parametrize("inline", [True, False])
def test_frames_bring_their_levels_and_leave_no_data_set(client, students, monkeypatch, capsys, inline):
    monkeypatch.setattr(uploads, "MAX_INLINE_CELLS", 10**6 if inline else 0)
    before = [dataset.id for dataset in client.datasets()]
    polars = data.frame("gradschool").cast({"apply": pl.Enum(APPLY), "pared": pl.Enum(["nograd", "grad"])})
    for frame in (students, polars):
        assert_published(client.fit(SCHOOL, frame, method="ml"))
    assert [dataset.id for dataset in client.datasets()] == before
    assert capsys.readouterr() == ("", "")


def test_dicts_rows_files_and_data_sets_give_the_same_fit(client, students):
    levels = {"apply": np.array(APPLY), "pared": ("nograd", "grad")}
    path = data.path("gradschool")
    with client.borrow(path) as dataset:
        for source in (
            data.columns("gradschool"),
            data.rows("gradschool"),
            path,
            str(path),
            dataset,
            dataset.id,
        ):
            assert_published(client.fit(SCHOOL, source, method="ml", levels=levels))
    with client.borrow(students) as dataset:
        assert_published(client.fit(SCHOOL, dataset, method="ml"))


def test_an_integer_categorical_orders_the_response(client):
    frame = pd.read_csv(data.path("wine"))
    plain = client.fit("rating ~ contact", frame, method="ml")
    frame["rating"] = pd.Categorical(frame["rating"], [5, 4, 3, 2, 1], ordered=True)
    mirrored = client.fit("rating ~ contact", frame, method="ml")
    assert mirrored["b[contact=yes]"].estimate == pytest.approx(-plain["b[contact=yes]"].estimate)


def test_errors_carry_the_services_explanation(client, students):
    with pytest.raises(InvalidRequest, match="lowest first") as refused:
        client.fit(SCHOOL, students.assign(apply=students["apply"].cat.as_unordered()))
    assert pickle.loads(pickle.dumps(refused.value)).errors[0].pointer == "/levels/apply"
    with pytest.raises(InvalidRequest, match='Did you mean "family"'):
        client.fit(SCHOOL, students, famly="acat")
    with pytest.raises(InvalidRequest, match="infinity"):
        client.fit(SCHOOL, students.assign(gpa=[np.inf, *students["gpa"][1:]]), missing="drop")
    with pytest.raises(JobFailed, match='"x"') as failed:
        client.fit("y ~ x", {"y": [1, 1, 2, 2], "x": [1, 2, 3, 4]}, method="ml")
    assert client.job(failed.value.job_id).error.code == failed.value.code
    with pytest.raises(ServiceError, match="no job"):
        client.job("")


def test_a_fit_answers_in_tidy_tables(wine, monkeypatch, tmp_path):
    summary = wine.summary()
    assert summary["parameter"].to_list()[-2:] == ["b[temperature=low]", "sd[judge,Intercept]"]
    assert wine.draws("b")["b[temperature=low]"].mean() == pytest.approx(summary["estimate"][-2], abs=1e-4)
    assert wine.pointwise_loo()["elpd"].sum() == pytest.approx(wine.loo.elpd)
    assert wine.groups()["level"].to_list() == list(range(1, 10))
    rows = pd.DataFrame({"temperature": ["high", "low", "low"], "judge": [None, None, 7]})
    predicted = wine.predict(rows)
    assert predicted.group_by("row").agg(pl.sum("estimate"))["estimate"].to_list() == pytest.approx([1] * 3)
    effects = wine.effects("temperature")
    assert effects["estimate"].to_list() == pytest.approx(predicted["estimate"][:10].to_list(), abs=1e-6)
    assert (wine.check()["observed"] * 72).to_list() == pytest.approx([5, 22, 26, 12, 7])
    monkeypatch.setattr(fits, "ROWS_PER_REQUEST", 2)
    (tmp_path / "new.csv").write_text("temperature;judge\nhigh;\nlow;\nlow;7\n")
    for source in (rows, tmp_path / "new.csv"):
        assert wine.predict(source)["estimate"].to_list() == pytest.approx(predicted["estimate"].to_list())


def test_plots_the_report_and_arviz(wine, tmp_path):
    plot = wine.plot("histogram", truth={"b[temperature=low]": -2.5})
    plot.save(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert plot.svg.startswith("<svg")
    assert "vega-lite" in plot.spec["$schema"]
    assert wine.report(tmp_path / "report.html") == (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ValueError, match=r"\.html or \.htm"):
        wine.report(tmp_path / "report.docx")
    with pytest.raises(ValueError, match="svg, png, json"):
        wine.plot("histogram", format="docx")
    assert not (tmp_path / "report.docx").exists()
    slopes = wine.to_arviz().posterior["b"]
    assert slopes.shape[0] == 4
    assert float(slopes.mean()) == pytest.approx(wine["b[temperature=low]"].estimate, abs=1e-4)


def test_users_text_is_escaped_in_a_notebook(client):
    frame = data.frame("wine").rename({"contact": "<script>"})
    shown = client.fit("rating ~ `<script>`", frame, method="ml")._repr_html_()
    assert "b[&lt;script&gt;=yes]" in shown
    assert "<script>" not in shown


def test_a_fit_that_has_not_converged_warns_and_says_so(client):
    with pytest.warns(ConvergenceWarning, match="has not converged"):
        fit = client.fit("rating ~ contact", data.frame("wine"), sampler={"draws": 20}, seed=1)
    assert "NOT CONVERGED" in repr(fit)
    assert fit.model.seed == 1


def test_batches_come_back_as_one_table(client, students):
    table = client.fit_split("apply ~ gpa", students, "pared", method="ml").table()
    alone = client.fit("apply ~ gpa", students[students["pared"] == "grad"], method="ml")
    assert table.filter(split="grad", parameter="b[gpa]")["estimate"].item() == pytest.approx(
        alone["b[gpa]"].estimate
    )
    links = ["logit", "probit"]
    batch = client.fit_batch(
        {"formula": SCHOOL, "data": students, "method": "ml", "link": link} for link in links
    )
    assert [job.result().model.link for job in batch.jobs()] == links
    assert len(batch.table()) == 10


def test_lost_answers_and_busy_services_are_retried_and_make_one_job(client, students, monkeypatch):
    mishaps = ["lost", 503, 429, "lost"]

    def answer(request, send):
        mishap = mishaps.pop() if mishaps else None
        if mishap == "lost":
            send().close()
            raise httpx.ReadError("connection reset")
        return httpx.Response(mishap, headers={"Retry-After": "0"}) if mishap else send()

    intercept(monkeypatch, answer)
    fit = client.fit(SCHOOL, students, method="ml", tags=[mine := tag()])
    assert not mishaps
    assert [job.id for job in client.jobs(tag=mine)] == [fit.id]


def test_retrying_ends_and_the_key_is_sent(http, monkeypatch):
    keys = []

    def answer(request, send):
        keys.append(request.headers["Authorization"])
        raise httpx.ConnectError("refused")

    intercept(monkeypatch, answer)
    monkeypatch.setenv("ORDFIT_API_KEY", "secret\n")
    with pytest.raises(Unreachable, match="refused"):
        Client(str(http.base_url), patience=0.3).job("any")
    assert len(keys) > 1
    assert set(keys) == {"Bearer secret"}


@pytest.mark.parametrize(("during", "left"), [("POST", []), ("GET", ["cancelled"])])
def test_ctrl_c_leaves_no_job_running(client, monkeypatch, during, left):
    interrupts = [KeyboardInterrupt]

    def answer(request, send):
        if request.method == during and interrupts:
            if during == "POST":
                send().close()
            raise interrupts.pop()
        return send()

    intercept(monkeypatch, answer)
    with pytest.raises(KeyboardInterrupt):
        client.fit("rating ~ contact", data.frame("wine"), tags=[mine := tag()], **ENDLESS)
    assert [job.status for job in client.jobs(tag=mine)] == left


def test_a_submitted_job_outlasts_a_wait_and_shows_progress(http, capsys):
    job = Client(str(http.base_url), progress=True).submit(
        "sureness ~ product", data.frame("soup"), **ENDLESS
    )
    try:
        with pytest.raises(TimeoutError):
            job.result(timeout=1.5)
        assert not job.refresh().finished
    finally:
        job.cancel()
    assert capsys.readouterr().err.startswith("\r[")
    with pytest.raises(JobFailed, match="cancelled"):
        job.result()


def test_a_generated_client_fits_a_model_and_reads_its_result(http, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(http.get("/openapi.json").content)
    (tmp_path / "config.yml").write_text(
        "post_hooks: []\ncontent_type_overrides: {text/csv: application/octet-stream}"
    )
    command = "generate --path openapi.json --config config.yml --meta none --output-path generated"
    command += " --fail-on-warning"
    subprocess.run(
        [sys.executable, "-m", "openapi_python_client", *command.split()], cwd=tmp_path, check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    models, create_job, read_job, create_predictions = (
        importlib.import_module(f"generated.{name}")
        for name in ("models", "api.jobs.create_job", "api.jobs.read_job", "api.analysis.create_predictions")
    )
    client = importlib.import_module("generated").Client(str(http.base_url), httpx_args={"trust_env": False})
    request = models.JobRequest(
        formula=SCHOOL,
        method=models.JobRequestMethod.ML,
        levels=models.JobRequestLevels.from_dict({"apply": APPLY, "pared": ["nograd", "grad"]}),
        data=models.Columns.from_dict(data.columns("gradschool")),
    )
    accepted = create_job.sync(client=client, body=request)
    job = read_job.sync(str(accepted.id), client=client, prefer="wait=60")
    assert isinstance(job.result, models.Result)
    assert [one.estimate for one in job.result.parameters[:2]] == pytest.approx([2.2033, 4.2988], abs=5e-5)
    row = models.RowsItem.from_dict({"pared": "nograd", "private": 0, "gpa": 0})
    predicted = create_predictions.sync(str(job.id), client=client, body=models.PredictionRequest(data=[row]))
    assert predicted.items[0].estimate[0] == pytest.approx(1 / (1 + np.exp(-2.2033)), abs=1e-5)


def test_a_fit_prints_its_tests_of_parallel_slopes(client):
    fit = client.fit("rating ~ contact", data.frame("wine"), method="ml", test_parallel=True)
    assert "adjusted p" in repr(fit) and "adjusted p" in fit._repr_html_()
