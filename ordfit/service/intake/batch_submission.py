"""Builds and checks all the jobs of a batch, before any is queued."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic_core import PydanticCustomError

from ordfit.arrays import Ints
from ordfit.data.labels import Label, spell
from ordfit.data.request_table import RequestTable, split
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.build import build_design
from ordfit.model.design.design import Design
from ordfit.model.design.split_by import SharedModel, split_column
from ordfit.model.design.stacking import stack_items
from ordfit.model.parameters import parameter_names
from ordfit.model.request import JobRequest, Request, Tag
from ordfit.service.http.json_parsing import MAX_FAULTS
from ordfit.service.intake.data_loader import MAX_NAME_LENGTH, DataLoader, new_job
from ordfit.store.records import Failure, NewJob
from ordfit.wording import quote

_VALIDATION_CHUNK = 50
_ADVICE = "Send it as several batches."

_BuiltJob = tuple[NewJob, int]  # with the number of its parameters


class BatchRequest(Request):
    """Either `jobs`, or `job` with `split_by`."""

    jobs: list[JobRequest] | None = Field(None, min_length=1, description="Each as for `POST /v1/jobs`.")
    job: JobRequest | None = Field(None, description="One model, to be fitted to each part of its data.")
    split_by: str | None = Field(None, description="The column whose values divide the data.")
    name: Tag | None = Field(None, description="The caller's name for the batch.")

    @field_validator("jobs", mode="wrap")
    @classmethod
    def _only_the_first_faults(cls, jobs: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic would gather the faults of every job, at kilobytes for each."""
        for start in range(0, len(jobs) if isinstance(jobs, list) else 0, _VALIDATION_CHUNK):
            try:
                handler(jobs[start : start + _VALIDATION_CHUNK])
            except ValidationError:
                return handler(jobs[: start + _VALIDATION_CHUNK])  # again, for their places in the whole list
        return handler(jobs)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = (self.jobs is not None, self.job is not None, self.split_by is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise PydanticCustomError("batch", "Give either `jobs` (a list), or `job` with `split_by`.")
        return self


def batch_jobs(request: BatchRequest, loader: DataLoader) -> tuple[list[NewJob], int]:
    """The jobs, and how many rows were dropped for having no value to split by."""
    if request.job is None or request.split_by is None:
        return _within_limits(_listed_jobs(request.jobs or [], loader), loader.limits), 0
    job, column = request.job, request.split_by
    given = loader.table(job, "/job")
    with _pointers_under("/job"):
        job, whole = stack_items(job, given, loader.limits)
    table = whole
    if column not in whole:
        raise InvalidInput(Fault("/split_by", f"To split by it: {RequestTable(whole, '').absence(column)}"))
    pointer = "/data" if job.dataset is None else "/dataset"
    with _pointers_under("/job"):
        keys = split_column(job, whole, column, pointer)
        present = np.flatnonzero(~keys[column].missing() | (job.missing != "drop"))
        parts = split(keys.take(present), column, pointer, loader.limits)
    if job.survey is not None:  # rows that are in no split still belong to its design
        parts = [(label, present[rows]) for label, rows in parts]
    elif len(present) < len(whole):
        table = whole.take(present)
    built = _split_jobs(job, table, column, parts, loader.limits)
    return _within_limits(built, loader.limits), len(whole) - len(present)


def _within_limits(built: Iterator[_BuiltJob], limits: Limits) -> list[NewJob]:
    """Applies the limits as the jobs are built, so that no accepted batch is too large to read."""
    jobs, size, parameters = [], 0, 0
    for job, own_parameters in built:
        size += len(job.input) if isinstance(job.input, bytes) else 0
        parameters += own_parameters
        limits.check("batch_bytes", size, "", "The batch's data takes at least {} bytes", _ADVICE)
        limits.check("batch_parameters", parameters, "", "The jobs have at least {} parameters", _ADVICE)
        jobs.append(job)
    return jobs


def _listed_jobs(requests: Sequence[JobRequest], loader: DataLoader) -> Iterator[_BuiltJob]:
    """A fault in any listed job refuses the whole batch."""
    faults: list[Fault] = []
    for index, (request, table) in enumerate(zip(requests, _tables(requests, loader), strict=True)):
        try:
            with _pointers_under(f"/jobs/{index}"):
                design = build_design(*stack_items(request, table, loader.limits), loader.limits)
                built = _built(request, design, loader.limits)
            yield built
        except InvalidInput as error:
            faults += error.faults
            if len(faults) >= MAX_FAULTS:
                break
    if faults:
        raise InvalidInput(*faults)


def _tables(requests: Sequence[JobRequest], loader: DataLoader) -> list[Table]:
    """A short body can name large data sets many times over, so their sizes are added up first."""
    first_use: dict[str, int] = {}
    size = 0
    for index, request in enumerate(requests):
        if request.dataset is not None and first_use.setdefault(request.dataset, index) == index:
            size += loader.dataset(request.dataset, f"/jobs/{index}").size
    loader.limits.check("batch_bytes", size, "/jobs", "The batch's data sets take {} bytes", _ADVICE)
    stored = {name: loader.table(requests[index], f"/jobs/{index}") for name, index in first_use.items()}
    tables = [
        loader.table(request, f"/jobs/{index}") if request.dataset is None else stored[request.dataset]
        for index, request in enumerate(requests)
    ]
    copies = (len(request.stack.columns) if request.stack else 1 for request in requests)
    rows = sum(len(table) * each for table, each in zip(tables, copies, strict=True))
    loader.limits.check("batch_rows", rows, "/jobs", "The jobs have {} rows in all", _ADVICE)
    return tables


def _split_jobs(
    request: JobRequest, table: Table, column: str, parts: Sequence[tuple[Label, Ints]], limits: Limits
) -> Iterator[_BuiltJob]:
    """A fault in the whole data refuses the batch. A fault in one part fails only that job."""
    with _pointers_under("/job"):
        shared = SharedModel(request, table, limits)
    if column in (shared.model.response, *(variable.name for variable in shared.model.variables)):
        detail = f"The model uses {quote(column)}, which has one value in each split. Take it out."
        raise InvalidInput(Fault("/split_by", detail))
    for label, rows in parts:
        named = request.model_copy(
            update={"name": request.name or f"{column}={spell(label)}"[:MAX_NAME_LENGTH]}
        )
        try:
            yield _built(named, shared.design(rows), limits, label)
        except InvalidInput as error:
            failure = Failure("split_not_fitted", f"Where {quote(column)} is {quote(label)}: {error}")
            yield new_job(named, failure, shared.notes, limits, label), 0


def _built(request: JobRequest, design: Design, limits: Limits, label: Label | None = None) -> _BuiltJob:
    return new_job(request, design, design.table.all_notes(), limits, label), len(
        parameter_names(design.model)
    )


@contextmanager
def _pointers_under(pointer: str) -> Iterator[None]:
    """Turn pointers into a job into pointers into the batch."""
    try:
        yield
    except InvalidInput as error:
        faults = (Fault(pointer + fault.pointer, fault.detail) for fault in error.faults)
        raise InvalidInput(*faults) from None
