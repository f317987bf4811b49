"""A batch's results as one table, with a row for each job and parameter."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args, get_type_hints

import msgspec
import polars as pl

from ordfit.data.labels import Label
from ordfit.results.export.tabular import label_series
from ordfit.results.schema import Record
from ordfit.store.records import JobRow, Status


class ResultRow(Record):
    """One parameter of one job. A job without a result has one row, whose `parameter` is null."""

    job: str
    position: int
    name: str | None
    split: Label | None
    """The job's value of `split_by`."""
    status: Status
    parameter: str | None
    label: str | None
    """For a threshold, the categories on either side of it."""
    estimate: float | None
    infinite: str | None
    """`+` or `-`, where the estimate is null because it is infinite."""
    se: float | None
    lower: float | None
    upper: float | None
    median: float | None
    mcse: float | None
    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None
    p_value: float | None
    odds_ratio: float | None
    odds_ratio_lower: float | None
    odds_ratio_upper: float | None
    odds_ratio_step: float | None
    observations: int | None
    converged: bool | None
    elpd: float | None
    cv_elpd: float | None
    """Of the job's `cross_validation`."""
    log_likelihood: float | None
    aic: float | None
    warnings: str | None
    """The codes of the job's warnings, with spaces between them."""
    error_code: str | None
    error: str | None


class BatchResults(Record):
    items: list[ResultRow]


# Declared, never inferred, so that a column's type does not depend on which jobs happened to succeed.
_SCHEMA = pl.Schema(
    {
        name: next((kind for kind in get_args(hint) or [hint] if kind in (bool, int, float)), str)
        for name, hint in get_type_hints(ResultRow).items()
        if name in ResultRow.model_fields and name != "split"
    }
)


def batch_table(pages: Iterable[Sequence[JobRow]]) -> pl.DataFrame:
    """Only one page of results is held as Python values at a time."""
    frames = []
    splits: list[Label | None] = []
    job_of_row: list[int] = []
    for page in pages:
        rows: list[dict[str, Any]] = []
        for job in page:
            own = list(_rows(job))
            rows += own
            job_of_row += [len(splits)] * len(own)
            splits.append(job.split)
        frames.append(pl.from_dicts(rows, _SCHEMA))
    return (
        pl.concat(frames)
        .with_columns(split=label_series("split", splits).gather(job_of_row))
        .select(*ResultRow.model_fields)
    )


def _rows(job: JobRow) -> Iterator[dict[str, Any]]:
    shared = {"job": str(job.id), "position": job.position, "name": job.name, "status": job.status}
    if job.result is None:
        yield shared | ({"error_code": job.error.code, "error": job.error.message} if job.error else {})
        return
    result = msgspec.json.decode(job.result)
    shared |= {
        "observations": result["model"]["observations"],
        "converged": result["diagnostics"]["converged"],
        "elpd": (result["loo"] or {}).get("elpd"),
        "cv_elpd": (result.get("cv") or {}).get("elpd"),
        "log_likelihood": result["log_likelihood"],
        "aic": result["aic"],
        "warnings": " ".join(warning["code"] for warning in result["warnings"]) or None,
    }
    for parameter in result["parameters"]:
        odds = parameter["odds_ratio"] or {}
        yield (parameter | shared) | {
            "parameter": parameter["name"],
            "odds_ratio": odds.get("estimate"),
            "odds_ratio_lower": odds.get("lower"),
            "odds_ratio_upper": odds.get("upper"),
            "odds_ratio_step": parameter.get("odds_ratio_step", 1.0) if odds else None,
        }
