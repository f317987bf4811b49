"""The data sets in tests/data, and the answers of other tools in tests/reference."""

import json
from pathlib import Path

import polars as pl

TESTS = Path(__file__).parent.parent


def path(name):
    """The CSV file of a data set, named as "wine" or, as the references do, "data/wine.csv"."""
    return TESTS / "data" / f"{Path(name).stem}.csv"


def frame(name):
    return pl.read_csv(path(name), infer_schema_length=None)


def rows(name):
    return frame(name).to_dicts()


def columns(name):
    return frame(name).to_dict(as_series=False)


def references(method):
    """The cases for "ml" or "nuts" by id, each with its `data`, `request`, `expected` and `source`."""
    cases = json.loads((TESTS / "reference" / f"{method}.json").read_text())
    return {case["id"]: case for case in cases}


def job_body(case):
    """A reference case as the body of a POST."""
    return {**case["request"], "data": columns(case["data"])}
