"""What the service adds to a fit, and how it bears load."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import orjson
import psutil
from celery.utils.sysinfo import cpu_budget

from benchmarks import load, workloads
from benchmarks.datasets import simulated
from benchmarks.session import Options, Session, job_body, median_seconds
from benchmarks.tables import Table, figure
from benchmarks.workloads import additive
from tests.support import data
from tests.support.jobs import WAIT, fit
from tests.support.service import client, serve
from tests.support.waiting import eventually

Rows = Iterator[tuple[str, str]]  # what was measured, and the figure

WINE = {"formula": workloads.WINE}
SMALL_ML = {"formula": additive(3), "method": "ml"}
SMALL_ROWS = 200


def run(session: Session, options: Options) -> list[Table]:
    table = Table("service", ("Measure", "Figure"))
    for name, measure in MEASURES.items():
        with table.attempt(name):
            for row in measure(session) if options.wants(name) else ():
                table.add(*row)
    return [table]


def _uploads(session: Session) -> Rows:
    """Memory is watched in an upload of its own, since watching takes much of a core."""
    for rows in (100_000, 1_000_000):
        file = simulated(rows).write_csv(float_precision=6).encode()
        upload = partial(session.post, "/v1/datasets", file, {"Content-Type": "text/csv"})
        idle = session.megabytes()
        with session.peak_memory(every=0.01) as peak:
            upload()
        cost = f"{figure(median_seconds(upload, 3, 6))} s, {figure(peak[0] - idle)} MB above idle"
        yield f"Uploading a CSV file of {rows:,} rows ({len(file) / 1e6:.0f} MB)", cost


def _reads(session: Session) -> Rows:
    rate = load.requests_a_second(_finished_job(session), seconds=4)
    yield "Reading a finished job", f"{figure(rate)} a second"


def _reads_under_load(session: Session) -> Rows:
    url = _finished_job(session)
    body = orjson.dumps(job_body({"formula": additive()}, simulated(1_000_000)))
    with _long_fits(session, cpu_budget().count), ThreadPoolExecutor(1) as thread:
        checking = thread.submit(session.post, "/v1/validations", body)
        seconds = load.latencies(url, checking.done, rate=200)
        checking.result()
    what = f"p99 of 200 reads a second, with every core sampling and {len(body) / 1e6:.0f} MB being checked"
    yield what, _ms(quantiles(seconds, n=100, method="inclusive")[-1])


def _small_jobs(session: Session) -> Rows:
    small, wine = simulated(SMALL_ROWS, 3), data.frame("wine")
    seconds = median(session.fit(SMALL_ML, small).seconds for _ in range(21))
    yield f"An ML fit of {SMALL_ROWS} rows, from POST to answer", _ms(seconds)
    seconds = median(session.fit(WINE, wine, seed).seconds for seed in range(11))
    yield "Wine by NUTS, from POST to answer", _ms(seconds)


def _batch(request: dict[str, Any], jobs: int, session: Session) -> Rows:
    body = _split(request, jobs)
    started, used = time.perf_counter(), session.cpu_seconds()
    batch = session.post("/v1/batches", body, WAIT)
    while not batch["finished"]:
        batch = session.http.get(batch["links"]["self"], headers=WAIT).json()
    seconds = time.perf_counter() - started
    busy = (session.cpu_seconds() - used) / seconds / cpu_budget().count
    assert batch["counts"]["succeeded"] == jobs, batch["counts"]
    what = f"A batch of {jobs:,} {request.get('method', 'nuts').upper()} fits of {SMALL_ROWS} rows"
    yield what, f"{figure(seconds)} s, cores {busy:.0%} busy"


def _behind_a_batch(session: Session) -> Rows:
    batch, small = session.post("/v1/batches", _split(SMALL_ML, 10_000, rows=50)), simulated(SMALL_ROWS, 3)
    waits = [_queued_seconds(session.fit(SMALL_ML, small).job) for _ in range(21)]
    counts = session.post(f"{batch['links']['self']}/cancel", b"")["counts"]
    assert counts["cancelled"], "the batch ended before the single jobs did"
    yield "A single job's wait behind a batch of 10,000 ML fits", _ms(median(waits))


def _cancel(session: Session) -> Rows:
    seconds = []
    for _ in range(5):
        with _long_fits(session, 1):
            started = time.perf_counter()
        seconds.append(time.perf_counter() - started)
    yield "From a cancel until the chains are gone, at worst", _ms(max(seconds))


def _second_start(_session: Session) -> Rows:
    body = job_body(WINE, data.frame("wine"))
    with TemporaryDirectory() as directory:
        with serve(Path(directory)):
            pass
        started = time.perf_counter()
        with serve(Path(directory)) as served, client(served.url) as http:
            answering = time.perf_counter() - started
            fit(http, body)
            fitted = time.perf_counter() - started
    yield "A second `ordfit serve`, until it answers", f"{figure(answering)} s"
    yield "The same, until it has fitted wine", f"{figure(fitted)} s"


def _finished_job(session: Session) -> httpx.URL:
    return session.http.base_url.join(session.fit(WINE, data.frame("wine")).job["links"]["self"])


def _split(request: dict[str, Any], jobs: int, rows: int = SMALL_ROWS) -> bytes:
    """A batch of one model for each part of the data."""
    job = job_body(request, simulated(jobs * rows, 3))
    job["data"]["part"] = [row // rows for row in range(jobs * rows)]
    return orjson.dumps({"job": job, "split_by": "part"})


@contextmanager
def _long_fits(session: Session, count: int) -> Iterator[None]:
    """Chains run from the start of the block, and are gone after it."""
    request = {"formula": additive(), "sampler": {"draws": 20_000}}
    body = orjson.dumps(job_body(request, simulated(20_000)))
    jobs = [session.post("/v1/jobs", body) for _ in range(count)]
    eventually(lambda: _chains(session) >= count)
    yield
    for job in jobs:
        assert session.post(f"{job['links']['self']}/cancel", b"")["status"] == "cancelled"
    eventually(lambda: not _chains(session))


def _chains(session: Session) -> int:
    count = 0
    for process in session.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            count += process.name().startswith("ordinal-")
    return count


def _queued_seconds(job: dict[str, Any]) -> float:
    created, started = (datetime.fromisoformat(job[name]) for name in ("created_at", "started_at"))
    return (started - created).total_seconds()


def _ms(seconds: float) -> str:
    return f"{figure(1000 * seconds)} ms"


# Uploads come first, while no process holds memory that an earlier request has freed.
MEASURES: dict[str, Callable[[Session], Rows]] = {
    "uploads": _uploads,
    "reads": _reads,
    "p99": _reads_under_load,
    "small jobs": _small_jobs,
    "ml batch": partial(_batch, SMALL_ML, 1000),
    "nuts batch": partial(_batch, {"formula": additive(3), "sampler": {"seed": 1}}, 100),
    "behind a batch": _behind_a_batch,
    "cancel": _cancel,
    "start": _second_start,
}
