"""The client, which starts jobs, batches, comparisons, simulations and data sets."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, Unpack
from urllib.parse import quote

import msgspec

from ordfit.client.answers import Comparison, Power, Scoring, Simulation
from ordfit.client.fits import Fit
from ordfit.client.input_tables import InputTable
from ordfit.client.jobs import Batch, Job
from ordfit.client.options import BatchMember, Data, FileOptions, ModelOptions, PowerOptions, ScoringOptions
from ordfit.client.records import Dataset, Kind, Status
from ordfit.client.result_frames import from_columns
from ordfit.client.transport import Json, Transport
from ordfit.client.uploads import is_file_or_dataset, request_builder, upload

DEFAULT_URL = "http://127.0.0.1:8000"

Fitted = Fit | Job[Fit] | str
"""A fit, its job, or that job's id."""


class Client:
    """A connection to the service at `url`, else at ORDFIT_URL, else on this machine's port 8000.

    `api_key` is ORDFIT_API_KEY unless given. `patience` is how many seconds a request is retried for while
    the service is down or busy. `progress` shows or hides the bar; terminals and notebooks have it.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        patience: float = 60.0,
        progress: bool | None = None,
    ) -> None:
        url = url or os.environ.get("ORDFIT_URL") or DEFAULT_URL
        self._transport = Transport(url, api_key or os.environ.get("ORDFIT_API_KEY"), patience, progress)
        self.url = self._transport.url

    def fit(self, formula: str, data: Data, **options: Unpack[ModelOptions]) -> Fit:
        """Fit a model and wait for it. Ctrl-C cancels the job."""
        with self.submit(formula, data, **options).cancel_on_interrupt() as job:
            return job.result()

    def submit(self, formula: str, data: Data, **options: Unpack[ModelOptions]) -> Job[Fit]:
        """Queue a fit, which goes on whatever becomes of this process. `job.result()` waits for it."""
        with request_builder(self._transport) as builder:
            body = builder.job(formula, data, options)
            return Job(self._transport, builder.create(Job.collection, body))

    def validate(self, formula: str, data: Data, **options: Unpack[ModelOptions]) -> Json:
        """The categories, parameters and priors that a fit would have. Nothing is queued."""
        with request_builder(self._transport) as builder:
            return self._transport.post("/v1/validations", builder.job(formula, data, options))

    def fit_split(self, formula: str, data: Data, by: str, **options: Unpack[ModelOptions]) -> Batch:
        """Fit one model to each value of a column, and wait for all. Ctrl-C cancels those not yet done."""
        with self.submit_split(formula, data, by, **options).cancel_on_interrupt() as batch:
            return batch.wait()

    def submit_split(self, formula: str, data: Data, by: str, **options: Unpack[ModelOptions]) -> Batch:
        with request_builder(self._transport) as builder:
            job = builder.job(formula, data, options)
            body = {"job": job, "split_by": by, "name": job.pop("name", None)}
            return Batch(self._transport, builder.create(Batch.collection, body))

    def fit_batch(self, jobs: Iterable[BatchMember], name: str | None = None) -> Batch:
        """Fit many models, each a dict of `fit`'s arguments, and wait for all."""
        with self.submit_batch(jobs, name).cancel_on_interrupt() as batch:
            return batch.wait()

    def submit_batch(self, jobs: Iterable[BatchMember], name: str | None = None) -> Batch:
        members = list(jobs)
        uses = Counter(id(member["data"]) for member in members)
        with request_builder(self._transport) as builder:
            bodies = [builder.job(one["formula"], one["data"], one, uses[id(one["data"])]) for one in members]
            return Batch(self._transport, builder.create(Batch.collection, {"jobs": bodies, "name": name}))

    def compare(self, *fits: Fitted | Iterable[Fitted], criterion: str | None = None) -> Comparison:
        """Rank fits to the same observations: by cross-validation if all share their folds, or else by LOO
        or AIC. `criterion` chooses among those.
        """
        each = (one for some in fits for one in ([some] if isinstance(some, Fit | Job | str) else some))
        body = {"jobs": [*map(_id, each)]} | ({"criterion": criterion} if criterion else {})
        return Comparison(self._transport.post("/v1/comparisons", body))

    def simulate(
        self, formula: str, data: Data, parameters: Mapping[str, float], **options: Unpack[ModelOptions]
    ) -> Simulation:
        """Draw a response for each row, at these parameter values. `levels` lists its categories."""
        with request_builder(self._transport) as builder:
            body = builder.job(formula, data, options) | {"parameters": parameters}
            answer = self._transport.post("/v1/simulations", body)
        return Simulation(from_columns(answer["data"]), answer["parameters"], answer["seed"], answer["notes"])

    def score(self, fit: Fitted, data: Data, **options: Unpack[ScoringOptions]) -> Scoring:
        """Predict every row of a table of any length, as a job, and wait for it. Ctrl-C cancels the job."""
        with self.submit_score(fit, data, **options).cancel_on_interrupt() as job:
            return job.result()

    def submit_score(self, fit: Fitted, data: Data, **options: Unpack[ScoringOptions]) -> Job[Scoring]:
        path = f"{Job.path_of(_id(fit))}/scorings"
        with request_builder(self._transport) as builder:
            return Job(
                self._transport, builder.create(Job.collection, {**options, **builder.data(data)}, path)
            )

    def power(
        self,
        model: Fitted,
        data: Data = None,
        parameters: Mapping[str, float] | None = None,
        **options: Unpack[PowerOptions],
    ) -> Power:
        """The power to test a `hypothesis` at several `sizes`, by simulation. Ctrl-C cancels the job.

        `model` is a fit, whose estimates `parameters` may override; or a formula, with the arguments of
        `simulate`.
        """
        with self.submit_power(model, data, parameters, **options).cancel_on_interrupt() as job:
            return job.result()

    def submit_power(
        self,
        model: Fitted,
        data: Data = None,
        parameters: Mapping[str, float] | None = None,
        **options: Unpack[PowerOptions],
    ) -> Job[Power]:
        given = {
            name: value for name, value in {**options, "parameters": parameters}.items() if value is not None
        }
        with request_builder(self._transport) as builder:
            if isinstance(model, str) and "~" in model:
                seed = {"seed": given.pop("seed")} if "seed" in given else {}
                body = builder.job(model, data, given) | seed
            elif data is None:
                body = given | {"job": _id(model)}
            else:
                raise TypeError(
                    "A fit brings its own rows. To use other `data`, give a formula in its place."
                )
            return Job(self._transport, builder.create(Job.collection, body, "/v1/power"))

    def job(self, id: str) -> Job[Any]:
        return Job.read(self._transport, id)

    def batch(self, id: str) -> Batch:
        return Batch.read(self._transport, id)

    def jobs(
        self,
        *,
        status: Status | None = None,
        tag: str | None = None,
        name: str | None = None,
        batch: str | None = None,
        kind: Kind | None = None,
    ) -> Iterator[Job[Any]]:
        """Newest first, fetched as they are needed."""
        query = {"status": status, "tag": tag, "name": name, "batch": batch, "kind": kind, "limit": 200}
        return (Job(self._transport, item) for item in self._transport.pages(Job.collection, query))

    def upload(self, data: Data, **options: Unpack[FileOptions]) -> Dataset:
        """Store a file or a frame until it is deleted. `options` settle how a file is read."""
        source = Path(data) if is_file_or_dataset(data) else InputTable.of(data).parquet(categorical=True)
        return upload(self._transport, source, options)

    @contextmanager
    def borrow(self, data: Data, **options: Unpack[FileOptions]) -> Iterator[Dataset]:
        """`upload` for the length of a `with` block."""
        dataset = self.upload(data, **options)
        try:
            yield dataset
        finally:
            self._transport.clean_up("DELETE", f"/v1/datasets/{dataset.id}")

    def datasets(self) -> Iterator[Dataset]:
        return (msgspec.convert(item, Dataset) for item in self._transport.pages("/v1/datasets", {}))

    def delete_dataset(self, dataset: Dataset | str) -> None:
        """The jobs that used it keep their results."""
        id = dataset if isinstance(dataset, str) else dataset.id
        self._transport.send("DELETE", f"/v1/datasets/{quote(id, safe='')}")

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"


def _id(fit: Fitted) -> str:
    return fit if isinstance(fit, str) else fit.id
