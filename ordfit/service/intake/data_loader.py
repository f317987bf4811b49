"""Loads a request's data and builds its job. This blocks, so it runs in a thread or a helper process."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import msgspec

from ordfit.data.labels import Label
from ordfit.data.table import Table
from ordfit.errors import Fault
from ordfit.limits import Limits
from ordfit.model.design.build import build_design
from ordfit.model.design.design import Design
from ordfit.model.design.stacking import stack_items
from ordfit.model.request import DataRequest, JobRequest
from ordfit.results.storage.design_format import encode_design
from ordfit.service.execution.database import blocking_database
from ordfit.service.http.bodies import SMALL_BYTES, Body
from ordfit.service.http.problems import Problem
from ordfit.service.intake.costs import checked_fit_cost, scheduled
from ordfit.settings import Settings
from ordfit.store import datasets
from ordfit.store.postgres.database import Database
from ordfit.store.postgres.idempotency import Idempotency
from ordfit.store.records import DatasetRow, Failure, NewJob

MAX_NAME_LENGTH = 200  # as `Tag` allows


class NeedsHelper(Exception):
    """A small body has turned out to name a large data set."""


@dataclass(frozen=True)
class DataLoader:
    """Loads the data that a request holds or names. It can be pickled, to run in a helper process."""

    settings: Settings
    owner: str
    body: Body
    key: str | None = None  # its Idempotency-Key
    in_thread: bool = False

    @property
    def database(self) -> Database:
        return blocking_database(self.settings)

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    def idempotency(self, document: Any) -> Idempotency | None:
        """Two bodies count as the same whatever their spacing and the order of their fields."""
        if self.key is None:
            return None
        return Idempotency.of(self.key, msgspec.json.encode(document, order="sorted"))

    def design(self, request: JobRequest) -> Design:
        return build_design(*stack_items(request, self.table(request), self.limits), self.limits)

    def table(self, request: DataRequest, pointer: str = "") -> Table:
        """The data of the job at `pointer`."""
        if request.dataset is None:
            return Table.from_json(request.data, f"{pointer}/data", self.limits)
        dataset = self.dataset(request.dataset, pointer)
        if self.in_thread and dataset.size > SMALL_BYTES:
            raise NeedsHelper
        content = self.database.read(datasets.content, self.owner, dataset.id)
        if content is None:
            raise _no_dataset(pointer)
        return Table.from_bytes(content)

    def dataset(self, dataset_id: str, pointer: str) -> DatasetRow:
        with suppress(ValueError):  # a malformed id gets the same 404 as an unknown one
            if dataset := self.database.read(datasets.get, self.owner, UUID(dataset_id)):
                return dataset
        raise _no_dataset(pointer)


def new_job(
    request: JobRequest,
    design: Design | Failure,
    notes: Sequence[str],
    limits: Limits,
    split: Label | None = None,
) -> NewJob:
    """Refuses a fit that would cost too much."""

    def job(content: bytes | Failure) -> NewJob:
        tags = tuple(request.tags)
        return NewJob(content, request.method, request.formula, request.name, tags, split, notes=tuple(notes))

    if isinstance(design, Failure):
        return job(design)
    cost = checked_fit_cost(design, limits)
    return scheduled(job(encode_design(design)), cost, limits)


def _no_dataset(pointer: str) -> Problem:
    detail = "There is no data set with this id. Upload the file to /v1/datasets, and use the id it returns."
    return Problem(404, "not_found", detail, faults=[Fault(f"{pointer}/dataset", detail)])
