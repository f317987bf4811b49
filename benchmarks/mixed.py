"""Group terms by maximum likelihood, beside `ordinal::clmm`. Both use Laplace's approximation."""

from statistics import median
from typing import Any

import polars as pl

from benchmarks.peers import insteval, run_peer
from benchmarks.session import Options, Session
from benchmarks.tables import Table, figure
from benchmarks.workloads import Workload, experiment, panel
from tests.support.data import frame

WORKLOADS = (
    Workload("soup", "sureness ~ product + (1 + product | respondent)", lambda: frame("soup"), link="probit"),
    Workload("experiment", "y ~ a * b + (1 + a | person) + (1 + a | item)", experiment),
    Workload("panel", "y ~ x + (1 | person)", panel),
    Workload("insteval", "rating ~ service + (1 | student) + (1 | lecturer)", insteval),
)


def run(session: Session, options: Options) -> Table:
    columns = ("Workload", "ordfit", "By default", "Its points", "clmm", "Ratio", "Gap")
    table, versions = Table("mixed", columns), set()
    for workload in (each for each in WORKLOADS if options.wants(each.name)):
        data, request = workload.data(), {"formula": workload.formula, "link": workload.link, "method": "ml"}
        (seconds, result), (by_default, default) = (
            _cpu_seconds(session, request | more, data, len(options.seeds))
            for more in ({"quadrature": 1}, {})
        )
        ours = workload.name, seconds, by_default, default["model"]["quadrature"]
        if options.quick:
            table.add(*ours, "", "", "")
            continue
        answer = run_peer("clmm", request, data)
        versions.add(answer["version"])
        gap = result["log_likelihood"] - answer["log_likelihood"]
        table.add(*ours, answer["seconds"], f"**{figure(answer['seconds'] / seconds)}×**", f"{gap:.3f}")
    table.note(f"Peer: {'; '.join(versions) or 'none'}.")
    return table


def _cpu_seconds(
    session: Session, request: dict[str, Any], data: pl.DataFrame, times: int
) -> tuple[float, dict[str, Any]]:
    """The median, of all the service's processes from the POST to the finished job; and the result."""
    seconds = []
    for _ in range(times):
        before, result = session.cpu_seconds(), session.fit(request, data).result
        seconds.append(session.cpu_seconds() - before)
    return median(seconds), result
