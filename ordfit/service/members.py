"""From a batch's body to its jobs, checked whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from ordfit.errors import Fault, InvalidInput
from ordfit.model.design import build_design
from ordfit.model.labels import spell
from ordfit.model.reading import split
from ordfit.model.request import JobRequest, Request, Tag
from ordfit.model.splits import SharedModel
from ordfit.model.table import Table
from ordfit.model.wording import quote
from ordfit.service.documents import MAX_FAULTS
from ordfit.service.intake import Intake, new_job
from ordfit.store.records import Failure, NewJob

_SMALLER = "Send it as several batches."


class BatchRequest(Request):
    """Either `jobs`, or `job` with `split_by`."""

    jobs: list[JobRequest] | None = Field(None, min_length=1, description="Each as for `POST /v1/jobs`.")
    job: JobRequest | None = Field(None, description="One model, to be fitted to each part of its data.")
    split_by: str | None = Field(None, description="The column whose values divide the data.")
    name: Tag | None = Field(None, description="The caller's name for the batch.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = (self.jobs is not None, self.job is not None, self.split_by is not None)
        if given not in ((True, False, False), (False, True, True)):
            raise PydanticCustomError(
                "batch", "Give either `jobs` (a list), or `job` together with `split_by`."
            )
        return self


def members(request: BatchRequest, intake: Intake) -> list[NewJob]:
    if request.job is not None and request.split_by is not None:
        made = _splits(request.job, request.split_by, intake)
    else:
        made = _listed(request.jobs or [], intake)
    jobs, size = [], 0
    for job in made:
        size += len(job.design) if isinstance(job.design, bytes) else 0
        intake.limits.check("batch_bytes", size, "", "The batch's data takes at least {} bytes", _SMALLER)
        jobs.append(job)
    return jobs


def _listed(requests: Sequence[JobRequest], intake: Intake) -> Iterator[NewJob]:
    """Each was written by the caller, so a fault in any refuses them all."""
    faults: list[Fault] = []
    for index, (request, table) in enumerate(zip(requests, _tables(requests, intake), strict=True)):
        try:
            with _within(f"/jobs/{index}"):
                yield new_job(request, build_design(request, table, intake.limits).to_bytes())
        except InvalidInput as error:
            faults += error.faults
            if len(faults) >= MAX_FAULTS:
                break
    if faults:
        raise InvalidInput(*faults)


def _tables(requests: Sequence[JobRequest], intake: Intake) -> list[Table]:
    """A short body can name large data sets many times over, so their sizes are added up first."""
    first_use: dict[str, int] = {}
    size = 0
    for index, request in enumerate(requests):
        if request.dataset is not None and first_use.setdefault(request.dataset, index) == index:
            size += intake.dataset(request.dataset, f"/jobs/{index}").size
    intake.limits.check("batch_bytes", size, "/jobs", "The batch's data sets take {} bytes", _SMALLER)
    stored = {name: intake.table(requests[index], f"/jobs/{index}") for name, index in first_use.items()}
    tables = [
        intake.table(request, f"/jobs/{index}") if request.dataset is None else stored[request.dataset]
        for index, request in enumerate(requests)
    ]
    intake.limits.check(
        "batch_rows", sum(map(len, tables)), "/jobs", "The jobs have {} rows in all", _SMALLER
    )
    return tables


def _splits(request: JobRequest, column: str, intake: Intake) -> Iterator[NewJob]:
    """What is wrong with the whole refuses the batch. What is wrong with one part fails only that job."""
    table = intake.table(request, "/job")
    if request.missing == "drop" and column in table:
        table = table.take((~table[column].missing()).nonzero()[0])
    source = "/job/data" if request.dataset is None else "/job/dataset"
    parts = split(table, column, source if column in table else "/split_by", intake.limits)
    with _within("/job"):
        shared = SharedModel(request, table, intake.limits)
    if column in (shared.model.response, *(variable.name for variable in shared.model.variables)):
        detail = (
            f"The model uses {quote(column)}, which has one value in each split. Take it out of the model."
        )
        raise InvalidInput(Fault("/split_by", detail))
    for label, rows in parts:
        design: bytes | Failure
        try:
            design = shared.design(rows).to_bytes()
        except InvalidInput as error:
            design = Failure("split_not_fitted", f"Where {quote(column)} is {quote(label)}: {error}")
        named = request.model_copy(update={"name": request.name or f"{column}={spell(label)}"[:200]})
        yield new_job(named, design, label)


@contextmanager
def _within(pointer: str) -> Iterator[None]:
    """Turn pointers into a job into pointers into the batch."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(
            *(Fault(pointer + fault.pointer, fault.detail) for fault in error.faults)
        ) from None
