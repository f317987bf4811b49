"""The formats in which things are saved, by the ending of a file's name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

PLOT_FORMATS = {".svg": "svg", ".png": "png", ".json": "json", ".pdf": "pdf"}
TABLE_FORMATS: dict[str, Literal["csv", "parquet"]] = {".csv": "csv", ".parquet": "parquet"}
PAPER_FORMATS = {".md": "markdown", ".tex": "latex", ".html": "html", ".csv": "csv"}
REPORT_SUFFIXES = (".html", ".htm")


def format_of(file: str | os.PathLike[str], formats: Mapping[str, str], whose: str) -> str:
    if (format := formats.get(Path(file).suffix.lower())) is None:
        raise ValueError(f"{whose} file name ends in one of {', '.join(formats)}.")
    return format
