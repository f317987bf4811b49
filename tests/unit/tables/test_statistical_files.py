"""SPSS, Stata and SAS files. Those in tests/data/survey were written by R's haven."""

import datetime
import signal
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from ordfit.data.readers.formats import format_of, read_file
from ordfit.data.readers.options import ReadOptions
from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from tests.support.data import TESTS, columns
from tests.support.requests import LIMITS

AGREEMENT = ("Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree")
CODED = columns("coded")


def survey(name):
    return (TESTS / "data" / "survey" / name).read_bytes()


def read(content, limits=LIMITS, **options):
    return read_file(content, ReadOptions(**options), limits)


def refusal(content, limits=LIMITS, **options):
    with pytest.raises(InvalidInput) as raised:
        read(content, limits, **options)
    return str(raised.value)


@pytest.fixture
def written(tmp_path):
    def write(writer, data, **options):
        writer(pl.DataFrame(data), tmp_path / "file", **options)
        return (tmp_path / "file").read_bytes()

    return write


@pytest.mark.parametrize(
    ("name", "scale", "note"),
    [
        ("ranges.zsav", AGREEMENT, """declares as missing 8 ("Don't know") in 9 cells"""),
        ("tagged.dta", AGREEMENT, """declares as missing .d ("Don't know") in 9 cells"""),
        ("tagged.sas7bdat", (1, 2, 3, 4, 5), "declares as missing .D in 9 cells"),
        ("tagged.xpt", (1, 2, 3, 4, 5), "Read as SAS data"),
    ],
)
def test_labels_titles_and_declared_missing_values_are_read(name, scale, note):
    table = read(survey(name))
    assert format_of(survey(name), ReadOptions()) == name.partition(".")[2]
    assert table.to_columns() == {
        "rating": [None if code == 8 else scale[int(code) - 1] for code in CODED["rating"]],
        "group": ["control" if code == 1 else "treated" for code in CODED["group"]],
        "age": [None if age == -99 else age for age in CODED["age"]],
    }
    assert table["rating"].levels() == scale
    assert table["age"].type == "number"
    assert table.titles() == {"rating": "The service met my needs", "age": "Age in years"}
    assert note in " ".join(table.all_notes())


def test_text_variables_have_labels_and_missing_values_too_and_dates_are_text(written):
    data = {"sex": ["M", "F", "X", ""], "y": ["10", "2", "9", "2"], "day": [datetime.date(2020, 1, 2)] * 4}
    labels = {"sex": {"M": "Male", "F": "Female"}, "y": {"2": "low", "10": "high", "9": "Refused"}}
    ranges = {"sex": ["X"], "y": ["9"]}
    table = read(written(pyreadstat.write_sav, data, variable_value_labels=labels, missing_ranges=ranges))
    assert table.to_columns() == {
        "sex": ["Male", "Female", None, None],
        "y": ["high", "low", None, "low"],
        "day": ["2020-01-02"] * 4,
    }
    assert (table["sex"].ordered, table["y"].ordered, table["y"].labels) == (False, True, ("low", "high"))


def test_single_precision_keeps_its_decimal_digits(tmp_path):
    pd.DataFrame({"gpa": np.float32([3.26, np.nan])}).to_stata(tmp_path / "file", write_index=False)
    assert read((tmp_path / "file").read_bytes()).to_columns() == {"gpa": [3.26, None]}


def test_a_date_out_of_range_does_not_cost_the_file(written):
    table = read(written(pyreadstat.write_sav, {"day": [1e14, 2.0]}, variable_format={"day": "DATE11"}))
    assert table.to_columns() == {"day": [10**14, 2]}
    assert "dates were left as the file's numbers" in table.notes[-1]


def test_a_sas_format_whose_labels_are_elsewhere_is_noted(written):
    data, formats = {"region": [1.0, 2.0], "pay": [1.5, 2.0]}, {"region": "REGION", "pay": "DOLLAR8.2"}
    table = read(written(pyreadstat.write_xport, data, variable_format=formats))
    assert 'the SAS format "REGION", whose labels are not in the file' in table["region"].note
    assert table["pay"].note is None


def test_text_in_an_undeclared_encoding_needs_the_option(written):
    content = written(pyreadstat.write_xport, {"x": ["caf?"]}).replace(b"caf?", "café".encode("cp1252"))
    assert "Set `encoding`" in refusal(content)
    assert read(content, encoding="windows-1252").to_columns() == {"x": ["café"]}
    assert "`sheet` does not apply" in refusal(content, sheet="1")


@pytest.mark.parametrize(
    ("name", "limit", "most"),
    [
        ("labelled.sav", "rows", 149),
        ("tagged.xpt", "rows", 149),  # which does not say how many it has
        ("tagged.dta", "table_columns", 2),
        ("tagged.sas7bdat", "table_cells", 449),
        ("ranges.zsav", "unpacked_bytes", 3599),
    ],
)
def test_the_limits_of_other_uploads_apply(name, limit, most):
    assert f"above the limit `{limit}`" in refusal(survey(name), Limits(**{limit: most}))


def test_a_header_that_claims_too_many_rows_is_refused_before_any_is_read():
    content = survey("labelled.sav").replace(struct.pack("<q", 150), struct.pack("<q", 5 * 10**6))
    assert "5,000,000 rows, above the limit `rows`" in refusal(content)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("labelled.sav", 3000),
        ("ranges.zsav", 1000),
        ("end_labels.dta", 6400),  # within the value labels
        ("tagged.dta", 4480),  # the same, in the older format
        ("tagged.sas7bdat", 12000),
        ("tagged.xpt", 3120),  # whole records, but not whole rows
    ],
)
def test_a_file_that_is_cut_short_is_refused(name, size):
    assert "cut short or damaged" in refusal(survey(name)[:size])


def test_a_transport_file_of_two_data_sets_is_not_read_as_one():
    content = survey("tagged.xpt")
    assert "holds 2 data sets" in refusal(content + content[240:])


@pytest.mark.parametrize(
    ("work", "status"), [("while True: pass", -signal.SIGXCPU), ("bytearray(2**30)", 1), ("bytearray(9)", 0)]
)
def test_a_call_that_hangs_or_allocates_without_bound_is_stopped(work, status):
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "from ordfit.data.readers.readstat_process import _at_most\n"
        f"with _at_most(0.1, 2**25):\n    {work}"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == status
