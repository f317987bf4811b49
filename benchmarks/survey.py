"""A survey of 100,000 weighted rows in 200 clusters, beside `survey::svyolr`, in CPU seconds."""

import io

import numpy as np

from benchmarks.peers import run_peer
from benchmarks.session import Options, Session
from benchmarks.tables import Table, figure
from benchmarks.workloads import additive, simulated
from tests.support.jobs import fit

ROWS, CLUSTERS, FITS = 100_000, 200, 9


def run(session: Session, options: Options) -> Table:
    table, random = (
        Table("survey", ("Tool", "CPU seconds", "Ratio", "Largest gap in an SE")),
        np.random.default_rng(1),
    )
    data = simulated(ROWS).with_columns(
        w=random.uniform(0.5, 3, ROWS), cluster=random.integers(CLUSTERS, size=ROWS)
    )
    data.write_parquet(file := io.BytesIO())
    dataset = session.post("/v1/datasets", file.getvalue(), {"Content-Type": "application/octet-stream"})
    request = {"formula": additive(), "method": "ml", "survey": {"weights": "w", "cluster": "cluster"}}
    before = session.cpu_seconds()
    jobs = [fit(session.http, request | {"dataset": dataset["id"]}) for _ in range(FITS)]
    seconds = (session.cpu_seconds() - before) / FITS
    table.add("ordfit, all its processes, from POST to answer", seconds, "", "")
    if not options.quick:
        answer = run_peer("svyolr", request, data)
        ours = [row["se"] for row in jobs[0]["result"]["parameters"] if row["name"].startswith("b[")]
        gap = np.abs(np.divide(ours, answer["errors"]) - 1).max()
        table.add(
            answer["version"], answer["seconds"], f"**{figure(answer['seconds'] / seconds)}×**", f"{gap:.4%}"
        )
    return table
