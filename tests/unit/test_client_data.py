"""What the client makes of a caller's frames, and how the command line reads and words things."""

import datetime
import decimal
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ordfit.cli.advice import in_cli_terms
from ordfit.cli.options import parse_levels
from ordfit.client.data_levels import data_levels
from ordfit.client.input_tables import InputTable
from ordfit.client.text_tables import TextTable, as_html, as_text, format_number


def levels(formula, data, **options):
    return data_levels(InputTable.of(data), formula, options)


def ordered(values, categories):
    return pd.Categorical(values, categories, ordered=True)


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (pd.Series([1.5, np.nan]), [1.5, None]),
        (pd.Series([1, pd.NA], dtype="Int64"), [1, None]),
        (pd.Series([True, pd.NA], dtype="boolean"), [True, None]),
        (pd.Series(["NA", None], dtype="string"), ["NA", None]),
        (pd.Series(["<NA>", np.nan, pd.NA, pd.NaT, 2], dtype=object), ["<NA>", None, None, None, 2]),
        (pd.Series([3.26], dtype="float32"), [3.26]),
        (pd.cut([1, np.nan], [0, 2]), ["(0, 2]", None]),
        (pl.Series([float("nan"), None, 1.0]), [None, None, 1.0]),
        (pl.Series([datetime.date(2020, 1, 2), None]), ["2020-01-02", None]),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        ([np.int64(2**60 + 1), np.float32(3.26), np.bool_(True)], [2**60 + 1, 3.26, True]),
        ([decimal.Decimal("1.5"), np.float64("nan")], [1.5, None]),
        (range(2), [0, 1]),
    ],
)
def test_cells_become_plain_values(values, cells):
    found = InputTable.of({"x": values}).json()["x"]
    assert [(type(cell), cell) for cell in found] == [(type(cell), cell) for cell in cells]


def test_an_infinity_is_not_taken_for_a_missing_value():
    assert InputTable.of({"x": [np.inf, 1.0]}).json() == {"x": [[], 1.0]}


def test_parquet_holds_what_json_would():
    frame = pd.DataFrame(
        {"n": [1, 2], "mixed": [1, "a"], "flag": [True, None], "c": ordered([3, None], [3, 1])}
    )
    written = pl.read_parquet(io.BytesIO(InputTable.of(frame).parquet()))
    assert written.rows() == [(1, "1", True, 3), (2, "a", None, None)]


def test_rows_one_row_and_a_named_index_are_tables_too():
    assert InputTable.of([{"a": 1}, {"b": 2}]).json() == {"a": [1, None], "b": [None, 2]}
    assert InputTable.of({"a": np.float64(1), "b": "x"}).json() == {"a": [1.0], "b": ["x"]}
    assert InputTable.of(pd.DataFrame({"g": ["a"], "n": [2]}).set_index("g")).json() == {"g": ["a"], "n": [2]}
    assert InputTable.of(pd.DataFrame({"g": ["a"], "n": [2]}).iloc[0]).json() == {"g": ["a"], "n": [2]}
    with pytest.raises(ValueError, match="Two columns are named 'a'"):
        InputTable.of(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_ordered_categories_travel_whole():
    frame = {"my y": ordered([1, 3], [3, 2, 1]), "x": ordered(["b", "a"], ["c", "b", "a"])}
    assert levels("`my y` ~ cs(x)", frame) == {"my y": [3, 2, 1], "x": ["c", "b", "a"]}


def test_an_unordered_categorical_never_orders_a_response():
    unordered = pd.Categorical(["b", "a"], ["b", "a"])
    assert levels("y ~ x", {"y": unordered, "x": unordered}) == {"x": ["b", "a"]}
    assert levels("y ~ 1", {"y": pl.Series(["b", "a"], dtype=pl.Categorical)}) == {}


def test_categories_that_are_numbers_stay_categories():
    assert levels("y ~ x", {"y": [1, 2], "x": pd.Categorical([10, 20])}) == {"x": [10, 20]}


def test_groupings_functions_and_unused_columns_get_no_levels():
    column = ordered(["b", "a"], ["b", "a"])
    frame = {"y": [1, 2], "z": [0, 1]} | dict.fromkeys(["g", "scale", "other", "x", "d"], column)
    assert levels("y ~ scale(z) + (1 | g) + x", frame, disc="d").keys() == {"x", "d"}


def test_text_stays_text():
    blocks = [TextTable(["name"], [["<b>\x1b[31m\n"]]), ["<script>\u202e"]]
    assert as_text(blocks) == "name\n<b>\\x1b[31m\\n\n\n<script>\\u202e"
    assert "<b>" not in as_html(blocks)
    assert "&lt;script&gt;" in as_html(blocks)


def test_a_small_coefficient_keeps_its_digits():
    assert [format_number(1.23456, 0.5), format_number(0.0000123, 0.000004), format_number(-0.0001)] == [
        "1.235",
        "0.0000123",
        "0.000",
    ]


def test_levels_on_the_command_line():
    texts = ["<=5,>5", 'a=x, "y, z",007,2', 'b=["1,5", true]', "c=[masked],no"]
    assert parse_levels(texts, "y") == {
        "y": ["<=5", ">5"],
        "a": ["x", "y, z", "007", 2],
        "b": ["1,5", True],
        "c": ["[masked]", "no"],
    }


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("If it is data, set first_row=3.", "If it is data, set --first-row 3."),
        ("Name one, as in sheet=Wave 2.", "Name one, as in --sheet 'Wave 2'."),
        (
            'Set "missing_values": {"my y": [8, "No reply"]} if so, or "missing_values": {"x": []} if not.',
            "Set --missing-values 'my y=8,No reply' if so, or --missing-values x= if not.",
        ),
        ('Set "missing_values": {"x": ["a, b]"]}.', """Set --missing-values 'x=["a, b]"]'."""),
        ("Upload the file with decimal=point.", "Run it with --decimal point."),
        ('Fill them in, or set "missing": "drop".', "Fill them in, or set --missing drop."),
        (
            'Raise `sampler.adapt_delta`, or use `method: "nuts"`.',
            "Raise --adapt-delta, or use --method nuts.",
        ),
        (
            '"sampler.draws" should be more. Use "method": "nuts".',
            "--draws should be more. Use --method nuts.",
        ),
        ('Fit again with "cross_validation": {}.', "Fit again with --cv."),
        ('Set "group": "my site", or leave out `group`.', "Set --group 'my site', or leave out --group."),
        (
            "It has a `survey` design. Leave `survey` out.",
            "It has a survey design. Leave the survey design out.",
        ),
        ('It has "set last_row=1".', 'It has "set last_row=1".'),
    ],
)
def test_advice_names_the_commands_own_options(message, advice):
    assert in_cli_terms(message) == advice


def test_the_client_and_the_commands_load_no_heavy_library():
    code = "import sys, ordfit.cli.output; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "httpx" in loaded.split()
    assert not {"numpy", "polars", "pandas", "fastapi", "sqlalchemy"} & set(loaded.split())
