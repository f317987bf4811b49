"""The table, PDF, and the plots of calibration and power, through the service."""

from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from tests.support import transcripts
from tests.support.api import faults, problem
from tests.support.data import columns
from tests.support.jobs import finished, fit
from tests.support.plots import column, labels, texts
from tests.support.posteriors import fetch

WINE = {"formula": "rating ~ temperature + contact", "method": "ml", "data": columns("wine")}


@pytest.fixture(scope="module")
def wine(http):
    return fit(http, WINE | {"cross_validation": {"folds": 3, "seed": 1}})


@pytest.mark.parametrize(
    ("format", "media_type"),
    [("markdown", "text/markdown"), ("latex", "text/x-tex"), ("html", "text/html"), ("csv", "text/csv")],
)
def test_the_table_has_the_published_estimate(http, wine, format, media_type):
    response = fetch(http, wine, "table", format=format)
    assert response.headers["content-type"] == f"{media_type}; charset=utf-8"
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert ("1.5277" if format == "csv" else "1.53") in response.text  # clm's slope of contact, 1.5278


def test_a_bad_request_for_the_table_is_refused_by_name(http, wine):
    table = f"/v1/jobs/{wine['id']}/table"
    assert "latex" in faults(http.get(f"{table}?format=docx"))["/query/format"]
    assert "latex" in problem(http.get(f"{table}.tex"), 422)["detail"]
    assert "no parameter" in faults(http.get(f"{table}?parameters=b[x]"))["/query/parameters"]


def test_a_plot_can_be_a_pdf_and_take_the_callers_words(http, wine):
    response = fetch(http, wine, "plots/forest", format="pdf")
    assert response.headers["content-type"] == "application/pdf" and response.content.startswith(b"%PDF")
    written = texts(fetch(http, wine, "plots/shift", title="苦味", x_label="Bottles", width=600).content)
    assert {"苦味", "Bottles"} <= set(written)


def test_calibration_is_drawn_from_the_folds_or_from_new_rows(http, wine):
    path, rows = f"/v1/jobs/{wine['id']}", {"data": WINE["data"]}
    for scores, response in [
        (wine["result"]["cv"], http.get(f"{path}/plots/calibration?format=json")),
        (
            http.post(f"{path}/scores", json=rows).json(),
            http.post(f"{path}/plots/calibration?format=json", json=rows),
        ),
    ]:
        drawn, bins = response.json(), scores["calibration"][1]["bins"]
        assert labels(drawn, "panel")[1].startswith("Above 2")
        for field in ("predicted", "observed", "lower"):
            assert column(drawn, field, panel=1) == [each[field] for each in bins]


def test_the_report_gives_the_term_tests_and_the_cross_validation(http, wine):
    page, result = fetch(http, wine, "report").text, wine["result"]
    assert all(f"<td>{test['statistic']:.2f}</td>" in page for test in result["term_tests"])
    assert f"<td>{result['cv']['concordance']:.3f}</td>" in page and "3-fold cross-validation" in page


def test_a_power_job_has_its_curve(http, wine):
    body = {
        "job": wine["id"],
        "sizes": [30, 200],
        "replicates": 40,
        "hypothesis": "b[contact=yes] = 0",
        "seed": 1,
    }
    job = finished(http, http.post("/v1/power", json=body).json()["id"])
    drawn = http.get(job["links"]["plot"], params={"format": "json"}).json()
    assert column(drawn, "power") == [item["power"] for item in job["result"]["items"]]
    assert "Power" in texts(http.get(job["links"]["plot"]).content)
    assert "`power`" in problem(http.get(f"/v1/jobs/{wine['id']}/plots/power"), 422)["detail"]


def test_the_manual_shows_what_its_commands_print(http, tmp_path):
    page = (Path(__file__).parents[2] / "docs/paper.md").read_text("utf-8")
    followed = transcripts.follow(page, tmp_path, http)
    for step, printed in followed.printed.items():
        transcripts.assert_output(printed, step.output)
    assert (tmp_path / "figure-1.pdf").read_bytes().startswith(b"%PDF")
    quotation = " ".join(line[2:] for line in page.splitlines() if line.startswith("> "))
    assert quotation in BeautifulSoup(followed.fit.report(), "html.parser").get_text()
