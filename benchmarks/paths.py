"""Milliseconds for all that follows a fit: on a small one, on many rows, and on many group levels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Any

import orjson
import polars as pl

from benchmarks.datasets import simulated
from benchmarks.session import JSON, Options, Session, median_seconds
from benchmarks.tables import Table, figure
from benchmarks.workloads import additive
from ordfit.plots.kinds import KINDS
from ordfit.results.export.draws import MEDIA_TYPES
from tests.support.data import frame


@dataclass(frozen=True)
class Subject:
    name: str
    formula: str
    rival: str  # what it is compared with
    data: pl.DataFrame
    contrast: dict[str, list[Any]]
    slope: str  # a parameter's name
    group: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # further fields of its job

    def rows(self, count: int, unseen: bool = False) -> dict[str, Any]:
        """Rows to predict. Those of the fit are moved a little, so that no two are alike."""
        rows = self.data.sample(count, with_replacement=True, seed=1)
        rows = rows.with_columns(pl.col(pl.Float64) + pl.int_range(count) / 1e6)
        if unseen and self.group:
            rows = rows.with_columns(pl.col(self.group) + 1_000_000)
        return {"data": rows.to_dict(as_series=False)}


@dataclass(frozen=True)
class Request:
    """`{job}` in the path stands for the fit's own. With a body it is a POST."""

    path: str
    body: Callable[[Subject, list[str]], dict[str, Any]] | None = None  # takes the ids of fit and rival
    needs_groups: bool = False
    needs_draws: bool = False


def _predictions(count: int, unseen: bool = False) -> Request:
    return Request("{job}/predictions", lambda subject, _: subject.rows(count, unseen), needs_groups=unseen)


REQUESTS = {
    "predict 1 row": _predictions(1),
    "predict 10,000 rows": _predictions(10_000),
    "the same, of unseen groups": _predictions(10_000, unseen=True),
    "scores on 10,000 rows": Request("{job}/scores", lambda subject, _: subject.rows(10_000)),
    "effects, curves": Request(
        "{job}/effects", lambda subject, _: {"along": dict.fromkeys(subject.contrast)}
    ),
    "effects, average contrast": Request(
        "{job}/effects", lambda subject, _: {"contrast": subject.contrast, "average": True}
    ),
    "a hypothesis": Request("{job}/hypotheses", lambda subject, _: {"hypotheses": [f"{subject.slope} > 0"]}),
    "covariance": Request("{job}/covariance"),
    "check": Request("{job}/check"),
    "comparison": Request("/v1/comparisons", lambda _, jobs: {"jobs": jobs}),
    "table for a paper": Request("{job}/table"),
    "report": Request("{job}/report"),
    "groups": Request("{job}/groups", needs_groups=True),
    "loo": Request("{job}/loo", needs_draws=True),
    **{f"draws as {name}": Request(f"{{job}}/draws?format={name}", needs_draws=True) for name in MEDIA_TYPES},
    **{f"effects plot as {name}": Request(f"{{job}}/plots/effects?format={name}") for name in ("png", "pdf")},
}


def subjects() -> list[Subject]:
    wine, along_x1 = "rating ~ temperature + {}(1 | judge)", ({"x1": [0, 1]}, "b[x1]")
    temperatures = {"temperature": ["low", "high"]}, "b[temperature=low]"
    many, grouped = simulated(100_000), simulated(10_000, 2, groups=[2000])
    auto = {"sampler": {"algorithm": "auto"}}
    return [
        Subject("Wine", wine.format("contact + "), wine.format(""), frame("wine"), *temperatures, "judge"),
        Subject("100,000 rows", additive(), "y ~ 1", many, *along_x1, options=auto),
        Subject("The same by ML", additive(), "y ~ 1", many, *along_x1, options={"method": "ml"}),
        Subject("2,000 levels", "y ~ x1 + x2 + (1 | g1)", "y ~ 1", grouped, *along_x1, "g1"),
    ]


def run(session: Session, options: Options) -> list[Table]:
    """`--only` takes the names of rows ("plots" for both of theirs), of columns, or of both."""
    columns = [subject for subject in subjects() if options.wants(subject.name)] or subjects()
    rows = [name for name in (*REQUESTS, "plots") if options.wants(name)] or [*REQUESTS, "plots"]
    jobs = [
        [
            session.fit({"formula": formula} | subject.options, subject.data).job["id"]
            for formula in (subject.formula, subject.rival)
        ]
        for subject in columns
    ]
    table = Table("paths", ("Milliseconds", *(subject.name for subject in columns)))
    for name in rows:
        with table.attempt(name):
            if name in REQUESTS:
                table.add(name, *map(partial(milliseconds, session, REQUESTS[name]), columns, jobs))
                continue
            plots = list(map(partial(_plots, session), columns, jobs))
            table.add("a plot as svg, the median kind", *(median(kinds.values()) for kinds in plots))
            table.add("the slowest kind", *map(_slowest, plots))
    return [table]


def _plots(session: Session, subject: Subject, jobs: list[str]) -> dict[str, float]:
    """Milliseconds by kind, for those that have a meaning for this fit."""
    return {
        kind: milliseconds(session, Request(f"{{job}}/plots/{kind}"), subject, jobs, budget=0.1)
        for kind in KINDS
        if session.http.get(f"/v1/jobs/{jobs[0]}/plots/{kind}").status_code != 422
    }


def _slowest(plots: dict[str, float]) -> str:
    kind = max(plots, key=plots.__getitem__)
    return f"{figure(plots[kind])} (`{kind}`)"


def milliseconds(
    session: Session, request: Request, subject: Subject, jobs: list[str], budget: float = 0.5
) -> float | None:
    """The median of up to 11 calls, each to the last byte of its answer. A slow one is made once."""
    has_draws = subject.options.get("method") != "ml"
    if (request.needs_groups and not subject.group) or (request.needs_draws and not has_draws):
        return None
    path = request.path.format(job=f"/v1/jobs/{jobs[0]}")
    body = orjson.dumps(request.body(subject, jobs)) if request.body else None

    def call() -> None:
        answer = session.http.request("POST" if body else "GET", path, content=body, headers=JSON)
        assert answer.is_success, answer.text

    return 1000 * median_seconds(call, times=11, budget=budget)
