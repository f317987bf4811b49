"""The result of a scoring job. Its rows are stored beside it, in blocks."""

from ordfit.results.record import Record
from ordfit.results.schema import FitWarning


class UnscoredRows(Record):
    error: str
    rows: int
    first_row_number: int


class ScoringResult(Record):
    fit: str
    """The id of the job whose fit scored the rows."""
    rows: int
    scored: int
    unscored: int
    """Each has its reason in the column `error`."""
    extrapolated: int
    """The scored rows that have a value outside the range of the fitted data."""
    reasons: list[UnscoredRows]
    """The commonest errors."""
    columns: list[str]
    """Those of the table at `links.rows`."""
    blocks: int
    """In which that table is stored. Each is a row group of its Parquet file."""
    scale: str
    labels: list[str]
    """The columns that hold the estimates."""
    groups: str
    interval: float
    draws: int | None
    """The posterior draws used. Null for maximum likelihood."""
    warnings: list[FitWarning]


def block_name(block: int) -> str:
    """The part that holds this block of rows, from 0, as Parquet."""
    return f"rows/{block}"
