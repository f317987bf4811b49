"""A running service, and how to time a job on it."""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import httpx
import orjson
import polars as pl
import psutil

from benchmarks.peers import Rerun
from benchmarks.workloads import Workload
from ordfit.client.transport import in_chunks
from tests.support.data import frame
from tests.support.jobs import FINAL, WAIT, fit
from tests.support.service import client, serve

JSON = {"Content-Type": "application/json"}
BYTES = {"Content-Type": "application/octet-stream"}
PATIENCE = 20  # the seconds after which a fit is not run with further seeds
LONGEST = 300  # the seconds after which a job is given up


@dataclass(frozen=True)
class Options:
    seeds: list[int]
    rerun: Rerun
    only: list[str]
    write: bool

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    def among(self, workloads: Iterable[Workload]) -> list[Workload]:
        return [workload for workload in workloads if self.wants(workload.name)]


@dataclass(frozen=True)
class Timed:
    seconds: float  # on the client's clock, from the POST to the finished job
    job: dict[str, Any]

    @property
    def result(self) -> dict[str, Any]:
        return self.job["result"]

    @property
    def ess(self) -> float:
        diagnostics = self.result["diagnostics"]
        return min(diagnostics["min_ess_bulk"], diagnostics["min_ess_tail"])

    @property
    def converged(self) -> bool:
        return self.result["diagnostics"]["converged"]


@dataclass(frozen=True)
class Session:
    http: httpx.Client
    process: psutil.Process  # `ordfit serve`
    data_dir: Path

    def upload(self, data: pl.DataFrame) -> str:
        """The data set's id."""
        data.write_parquet(file := io.BytesIO())
        return self.post("/v1/datasets", file.getvalue(), BYTES)["id"]

    def fit(self, request: dict[str, Any], data: pl.DataFrame | str, seed: int = 1) -> Timed:
        """`data` is a table to send with the job, or the id of a data set."""
        if request.get("method") != "ml":
            request = request | {"sampler": request.get("sampler", {}) | {"seed": seed}}
        return self.run("/v1/jobs", job_body(request, data))

    def fits(self, request: dict[str, Any], dataset: str, seeds: Iterable[int]) -> list[Timed]:
        """One for each seed, unless the first is slow."""
        fits: list[Timed] = []
        for seed in seeds:
            fits.append(self.fit(request, dataset, seed))
            if fits[0].seconds > PATIENCE:
                break
        return fits

    def run(self, path: str, request: dict[str, Any]) -> Timed:
        """A job of any kind, which must succeed."""
        body = orjson.dumps(request)
        started = time.perf_counter()
        job = self.post(path, body, WAIT)
        while job["status"] not in FINAL:
            if time.perf_counter() - started > LONGEST:
                self.post(f"/v1/jobs/{job['id']}/cancel", b"")
                raise TimeoutError(f"over {LONGEST} s")
            job = self.http.get(f"/v1/jobs/{job['id']}", headers=WAIT).raise_for_status().json()
        assert job["status"] == "succeeded", job["error"]
        return Timed(time.perf_counter() - started, job)

    def post(self, path: str, body: bytes, headers: dict[str, str] | None = None) -> dict[str, Any]:
        """The body is JSON unless `headers` say otherwise."""
        answer = self.http.post(path, content=in_chunks(body), headers=JSON | (headers or {}))
        assert answer.is_success, answer.text
        return orjson.loads(answer.content)

    def megabytes(self) -> float:
        """What all the service's processes together hold now (PSS)."""
        held = [child.memory_full_info() for child in self.process.children(recursive=True)]
        return sum(getattr(memory, "pss", memory.uss) for memory in held) / 1e6

    def cpu_seconds(self) -> float:
        """Of all the service's processes so far, with those that have ended."""
        total = 0.0
        for process in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    @contextmanager
    def peak_memory(self, every: float = 2.0) -> Iterator[list[float]]:
        """Its list ends up holding the most MB that all the service's processes together held (PSS)."""
        peak, finished = [0.0], Event()

        def watch() -> None:
            while not finished.wait(every):
                with suppress(psutil.Error):  # a process ended meanwhile
                    peak[0] = max(peak[0], self.megabytes())

        watcher = Thread(target=watch)
        watcher.start()
        try:
            yield peak
        finally:
            finished.set()
            watcher.join()


def job_body(request: dict[str, Any], data: pl.DataFrame | str) -> dict[str, Any]:
    return request | ({"dataset": data} if isinstance(data, str) else {"data": data.to_dict(as_series=False)})


def median_seconds(call: Callable[[], object], times: int = 21, budget: float = 2.0) -> float:
    """Of `times` calls, or of as many as start within `budget` seconds."""
    seconds: list[float] = []
    while len(seconds) < times and sum(seconds) < budget:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return median(seconds)


@contextmanager
def running() -> Iterator[Session]:
    """A new `ordfit serve` that has compiled its program and fitted a model with each core."""
    with TemporaryDirectory() as directory, serve(Path(directory)) as served, client(served.url) as http:
        session = Session(http, psutil.Process(served.process.pid), served.data_dir)
        body = job_body({"formula": "rating ~ contact + (1 | judge)"}, frame("wine"))
        for _ in range(4):
            fit(http, body)  # the first may wait for the compiler
        yield session
