"""Milliseconds to upload a table, in each format of file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyreadstat

from benchmarks.datasets import flat
from benchmarks.session import BYTES, Options, Session, median_seconds
from benchmarks.tables import Table

SIZES = (1_000, 100_000)

WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "CSV": pl.DataFrame.write_csv,
    "Parquet": pl.DataFrame.write_parquet,
    "JSON": pl.DataFrame.write_json,
    "xlsx": pl.DataFrame.write_excel,
    "SPSS": pyreadstat.write_sav,
    "Stata": pyreadstat.write_dta,
    "SAS transport": pyreadstat.write_xport,
}


def run(session: Session, options: Options) -> list[Table]:
    table = Table("readers", ("Milliseconds", *(f"{rows:,} rows" for rows in SIZES)))
    for name in filter(options.wants, WRITERS):
        with table.attempt(name):
            table.add(name, *(_milliseconds(session, name, rows) for rows in SIZES))
    return [table]


def _milliseconds(session: Session, format: str, rows: int) -> float:
    with TemporaryDirectory() as directory:
        WRITERS[format](flat(rows), path := Path(directory, "table.data"))
        upload = partial(session.post, "/v1/datasets", path.read_bytes(), BYTES)
    assert upload()["rows"] == rows
    return 1000 * median_seconds(upload, times=5, budget=1)
