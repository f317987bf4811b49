"""Finished fits, kept in memory between requests."""

from collections import OrderedDict
from typing import Any
from uuid import UUID

from ordfit.errors import Fault, InvalidInput
from ordfit.results.fit import StoredFit
from ordfit.service.execution.database import blocking_database
from ordfit.service.http.problems import Problem
from ordfit.settings import Settings
from ordfit.store.queue import parts
from ordfit.store.records import FIT, JobRow, Kind

MAX_FITS = 256  # so that adding up their sizes stays cheap


class JobFit(StoredFit):
    """A job's fit. Passed to a helper process, it is read there from the database."""

    def __init__(self, settings: Settings, job_id: UUID) -> None:
        super().__init__(lambda names: blocking_database(settings).read(parts.read, job_id, names))
        self.job_id = job_id
        self._settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return JobFit, (self._settings, self.job_id)


class FitCache:
    """An LRU cache, keyed by a row just read for its owner, so it serves no deleted or foreign fit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._fits: OrderedDict[UUID, JobFit] = OrderedDict()  # the least recently used first

    def of(self, job: JobRow, pointer: str = "/path/job_id") -> JobFit:
        finished(job, FIT, pointer)
        if job.id not in self._fits:
            self._fits[job.id] = JobFit(self._settings, job.id)
        self._fits.move_to_end(job.id)
        return self._fits[job.id]

    def trim(self) -> None:
        """Evict down to the size limit. Call it after each use, because fits load their parts lazily."""
        free_bytes = self._settings.fit_cache_bytes
        for rank, fit in enumerate(list(reversed(self._fits.values()))):
            if rank < MAX_FITS and (size := fit.nbytes) <= free_bytes:
                free_bytes -= size
            else:
                del self._fits[fit.job_id]

    def forget(self, job_id: UUID) -> None:
        self._fits.pop(job_id, None)


def finished(job: JobRow, kind: Kind, pointer: str = "/path/job_id") -> JobRow:
    """The job, if it is of this kind and has succeeded. `pointer` is where the request names it."""
    if job.kind != kind:
        detail = f"Job {job.id} is of the kind `{job.kind}`, and this needs one of the kind `{kind}`."
        raise InvalidInput(Fault(pointer, f"{detail} The job's `links` list what it has."))
    if job.status != "succeeded":
        raise _no_results(job)
    return job


def _no_results(job: JobRow) -> Problem:
    if not job.finished:
        detail = f"Job {job.id} is still {job.status}. Wait for it: GET it with the header `Prefer: wait=60`."
        return Problem(409, "job_unfinished", detail, {"Retry-After": "1"})
    cause = f"failed: {job.error.message}" if job.error else "was cancelled."
    return Problem(409, f"job_{job.status}", f"Job {job.id} has no results, because it {cause}")
