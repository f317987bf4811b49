import io

import pytest
import xlsxwriter

from tests.support.api import faults, problem
from tests.support.data import frame, path, references
from tests.support.jobs import fit

CASE = references("ml")["gradschool-logit"]
FRAME = frame("gradschool")
CSV = path("gradschool").read_bytes()


def european():
    table = FRAME.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    return f"Bewerbungen für 2024;;;\r\n;;;\r\n{table};;;\r\n".encode("cp1252")


def xlsx():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        FRAME.write_excel(book, position="B3")
    return file.getvalue()


def parquet():
    file = io.BytesIO()
    FRAME.write_parquet(file)
    return file.getvalue()


def upload(http, **request):
    response = http.post("/v1/datasets", **request)
    assert response.status_code == 201, response.text
    return response.json()


@pytest.mark.parametrize("content", [european, xlsx, parquet, lambda: FRAME.write_json().encode()])
def test_every_format_gives_the_reference_fit(http, content):
    dataset = upload(http, content=content())
    result = fit(http, {**CASE["request"], "dataset": dataset["id"]})["result"]
    assert result["log_likelihood"] == pytest.approx(CASE["expected"]["log_likelihood"], abs=1e-6)
    estimates = {parameter["name"]: parameter["estimate"] for parameter in result["parameters"]}
    expected = {name: values["estimate"] for name, values in CASE["expected"]["parameters"].items()}
    assert estimates == pytest.approx(expected, abs=1e-5)


def test_a_form_upload_is_described_listed_and_outlived_by_its_job(http):
    dataset = upload(http, files={"file": ("schools.csv", CSV)})
    assert (dataset["name"], dataset["format"], dataset["rows"]) == ("schools.csv", "csv", 400)
    assert [(c["name"], c["type"], c["levels"], c["missing"]) for c in dataset["columns"][1:]] == [
        ("pared", "text", ["grad", "nograd"], 0),
        ("private", "number", [0, 1], 0),
        ("gpa", "number", None, 0),
    ]
    location = f"/v1/datasets/{dataset['id']}"
    assert http.get(location).json() == dataset
    assert dataset in http.get("/v1/datasets").json()["items"]

    job = fit(http, {**CASE["request"], "dataset": dataset["id"]})
    assert http.delete(location).status_code == 204
    problem(http.get(location), 404)
    assert (
        http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": FRAME[:1].to_dicts()}).status_code == 200
    )


def test_options_come_in_the_query(http):
    text = b"y;x\n1;-99\n2;1.234\n1;refused\n"
    query = {"decimal": "comma", "missing": ["-99", "refused"], "name": "trial"}
    column = upload(http, content=text, params=query)["columns"][1]
    assert (column["levels"], column["missing"]) == ([1234], 2)
    assert "/query/sheet" in faults(http.post("/v1/datasets", content=text, params={"sheet": "a"}))
    assert "/query/decimals" in faults(http.post("/v1/datasets", content=text, params={"decimals": "comma"}))


def test_an_upload_can_be_retried_under_one_key(http):
    headers = {"Idempotency-Key": "one upload"}
    assert upload(http, content=CSV, headers=headers) == upload(http, content=CSV, headers=headers)
    problem(http.post("/v1/datasets", content=european(), headers=headers), 422)


@pytest.mark.parametrize("content", [b"", b"[]", b"[{", b"PK\x03\x04", b"PAR1\x15", b"/etc/hostname"])
def test_what_is_no_table_is_refused(http, content):
    assert faults(http.post("/v1/datasets", content=content))


def test_a_description_does_not_repeat_long_text(http):
    columns = upload(http, json={"y": [1, 2], "essay": ["a" * 600_000, "b" * 600_000]})["columns"]
    assert [column["levels"] for column in columns] == [[1, 2], None]
    assert "`label_length`" in problem(http.post("/v1/datasets", json={"y" * 2001: [1]}), 422)["detail"]
