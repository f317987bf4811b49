"""Predictions for a whole table."""

import csv
import io
import json
from uuid import uuid4

import polars as pl
import pytest
from pytest import approx

from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from ordfit.analysis.scoring import whole_table
from ordfit.analysis.scoring.job_input import ScoringInput
from ordfit.analysis.scoring.whole_table import ScoringOptions, columns_to_score
from ordfit.data.readers.formats import read_file
from ordfit.data.readers.options import ReadOptions
from ordfit.data.table import Table
from ordfit.errors import InvalidInput
from ordfit.results.fit import StoredFit
from ordfit.service.views.scored_rows import as_file
from ordfit.worker.job_kind import PermanentJobError
from ordfit.worker.kinds.scoring import run_scoring
from tests.support.data import columns
from tests.support.fits import LIMITS, table
from tests.support.runs import fit_parts, job_run

GOOD = {"temperature": "low", "bottle": 2}
BAD = [
    (
        {"temperature": "tepid", "bottle": 2},
        '"temperature" has "tepid", not among its levels. The levels are',
    ),
    ({"temperature": "hot", "bottle": 2}, '"temperature" has "hot", not'),
    ({"bottle": 2}, '"temperature" is missing'),
    ({"temperature": "low", "bottle": "two"}, '"bottle" has the text "two"'),
    ({"temperature": "low", "bottle": -99}, "`missing_values`"),
    ({"temperature": "low", "bottle": 0}, '"bottle"'),
    ({"temperature": "low", "bottle": 1e200}, "beyond"),
    ({"temperature": ["low"], "bottle": 2}, "holds a list"),
]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    body = {"formula": "rating ~ temperature + log(bottle)", "missing_values": {"bottle": [-99]}}
    return fit_parts(body | {"data": columns("wine")}, job_run(tmp_path_factory.mktemp("fit")))


@pytest.fixture
def fit(parts):
    return StoredFit(lambda names: parts)


@pytest.fixture
def scored(parts, fit, tmp_path, monkeypatch):
    """The result, and the file. A block has three rows."""
    monkeypatch.setattr(whole_table, "_BLOCK_ROWS", 3)

    def run(data, format="parquet", parts=parts, **fields):
        options = ScoringOptions(**fields)
        stored = ScoringInput(uuid4(), options, columns_to_score(fit, table(data), options, "/data", LIMITS))
        output = run_scoring(stored.to_bytes(), job_run(tmp_path, parts=parts))
        content = b"".join(as_file((block for _, block in output.parts()), format))
        return json.loads(output.result), pl.read_parquet(
            content
        ) if format == "parquet" else content.decode()

    return run


@pytest.mark.parametrize("options", [{}, {"scale": "mean"}, {"scale": "quantile", "probs": [0.25, 0.5]}])
def test_every_row_gets_what_predictions_give_it(scored, fit, options):
    data = {name: values[:10] for name, values in columns("wine").items()}
    result, rows = scored(data, id_columns=["judge", "contact"], **options)
    expected = predict(fit, table(data), PredictionOptions(**options))
    assert rows.columns == result["columns"] and result["blocks"] == 4 and not result["warnings"]
    assert rows["row_number", "judge", "contact"].rows() == list(
        zip(range(1, 11), data["judge"], data["contact"], strict=True)
    )
    for place, label in enumerate(expected.labels):
        for field, ending in (("estimate", ""), ("se", " se"), ("lower", " lower"), ("upper", " upper")):
            assert rows[label + ending].to_list() == approx(
                [getattr(item, field)[place] for item in expected.items]
            )
    assert rows["most_likely"].to_list() == [item.most_likely for item in expected.items]


def test_a_bad_row_gets_its_own_reason_and_spoils_no_other(scored, fit):
    data = [GOOD, *(row for row, _ in BAD), GOOD | {"bottle": 800}, GOOD]
    result, rows = scored(data, scale="mean", intervals=False)
    [alone] = predict(fit, table([GOOD]), PredictionOptions(scale="mean")).items
    assert rows["mean of rating"].gather([0, -1]).to_list() == approx(alone.estimate * 2)
    for error, (_, words) in zip(rows["error"][1:-2], BAD, strict=True):
        assert words in error
    assert rows["mean of rating"].is_null().equals(rows["error"].is_not_null())
    assert rows["extrapolated"].to_list() == [False, *[None] * len(BAD), True, False]
    assert "800" in rows["note"][-2]
    assert (result["scored"], result["unscored"], result["extrapolated"]) == (3, len(BAD), 1)
    assert [warning["code"] for warning in result["warnings"]] == ["unscored_rows", "extrapolation"]
    assert all(rows["error"][one["first_row_number"] - 1] == one["error"] for one in result["reasons"])


def test_csv_has_one_header_and_no_formula(scored):
    ids = ["=1+1", "@cmd", "007", None, 'a,"b"\nc', "-2"]
    _, text = scored([GOOD | {"=id": id} for id in ids], "csv", id_columns=["=id"])
    assert [row[1] for row in csv.reader(io.StringIO(text))] == [
        "'=id",
        "'=1+1",
        "'@cmd",
        "007",
        "",
        ids[4],
        "'-2",
    ]


def test_ids_keep_their_digits_and_one_type(scored):
    ids = {"big": [2**60 + 1, 1, 2, 3], "late_gap": [1, 2, 3, None], "late_fraction": [1, 2, 3, 4.5]}
    _, rows = scored({name: [value] * 4 for name, value in GOOD.items()} | ids, id_columns=list(ids))
    assert rows["big"][0] == str(2**60 + 1)
    assert rows["late_gap"].dtype == pl.Int64 and rows["late_fraction"].to_list() == ids["late_fraction"]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([{"temperature": "low"}], {}, 'no column "bottle"'),
        ([], {}, "no rows"),
        ([GOOD], {"id_columns": ["patient"]}, 'no column "patient"'),
        ([GOOD | {"note": "x"}], {"id_columns": ["note"]}, "already"),
        ([GOOD], {"probs": [0.5]}, "`probs` applies"),
    ],
)
def test_faults_of_the_whole_table_are_refused(scored, data, options, words):
    with pytest.raises(InvalidInput, match=words):
        scored(data, **options)


def test_a_deleted_fit_fails_the_job_for_good(scored):
    with pytest.raises(PermanentJobError, match="fit_deleted"):
        scored([GOOD], parts={})


@pytest.mark.parametrize(
    "ids",
    [
        ["1.10", "1.1", "1e-09", "", "1.100"],
        ["1.10", "1.11", "2.00", "", "0.50"],
        ["1,10", "1,9", "3", "4", "5"],
        ["1.100000000000000000", "2.300000000000000000", "3", "4", "5"],
        ["2.5", "−1.10", "3", "4", "5"],
    ],
)
def test_a_files_ids_keep_their_last_zeros(parts, fit, tmp_path, ids):
    content = "id;temperature;bottle\n" + "".join(f"{one};low;2\n" for one in ids)
    data = Table.from_bytes(read_file(content.encode(), ReadOptions(), LIMITS).to_bytes()).take(
        [4, 3, 2, 1, 0]
    )
    options = ScoringOptions(id_columns=["id"])
    stored = ScoringInput(uuid4(), options, columns_to_score(fit, data, options, "/dataset", LIMITS))
    [(_, block)] = run_scoring(stored.to_bytes(), job_run(tmp_path, parts=parts)).parts()
    expected = [one.replace(",", ".").replace("−", "-") or None for one in reversed(ids)]
    assert pl.read_parquet(block)["id"].to_list() == expected
