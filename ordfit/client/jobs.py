"""Jobs and batches that the service has accepted, whether or not they have ended."""

import io
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, Self, TypeVar, cast
from urllib.parse import quote

import msgspec

from ordfit.client.answers import Power, Scoring
from ordfit.client.errors import ConvergenceWarning, JobFailed, OrdfitError
from ordfit.client.fits import Fit
from ordfit.client.lazy_polars import pl
from ordfit.client.progress import ProgressBar
from ordfit.client.records import Kind, Notice, Progress, Status
from ordfit.client.text_tables import printable
from ordfit.client.transport import INTERRUPTS, Json, Resource, Transport

_LONG_POLL_SECONDS = 30
_OUTCOMES: dict[Kind, type[Fit | Scoring | Power]] = {"fit": Fit, "scoring": Scoring, "power": Power}

Outcome = TypeVar("Outcome")


class Submission(Resource):
    """Work that can be waited for and cancelled."""

    @classmethod
    def path_of(cls, id: object) -> str:
        segment = quote(str(id).strip(". "), safe="") or "-"  # an empty id, or dots, would name another path
        return f"{cls.collection}/{segment}"

    @classmethod
    def read(cls, transport: Transport, id: object) -> Self:
        return cls(transport, transport.get(cls.path_of(id)))

    @property
    def finished(self) -> bool:
        return self.document["finished_at"] is not None

    @property
    def progress(self) -> Progress:
        return msgspec.convert(self.document["progress"], Progress)

    def refresh(self) -> Self:
        self.document = self._transport.get(self._path)
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Wait until it ends. After `timeout` seconds this raises TimeoutError, and the work goes on."""
        bar, start = ProgressBar(self._transport.progress), time.monotonic()
        try:
            while not self.finished:
                left = math.inf if timeout is None else start + timeout - time.monotonic()
                # A long poll: the service answers as soon as the work ends.
                seconds = math.ceil(min(max(left, 0), 1 if bar.visible else _LONG_POLL_SECONDS))
                self.document = self._transport.get(self._path, wait=seconds)
                if not self.finished:
                    if timeout is not None and time.monotonic() - start >= timeout:
                        raise TimeoutError(f"{self!r} has not ended after {timeout:g} s.")
                    bar.show(self.progress, time.monotonic() - start, self.counts_text)
        except OrdfitError as error:
            error.add_note(f"This was while waiting for {type(self).__name__.lower()} {self.id}.")
            raise
        finally:
            bar.clear()
        return self

    @contextmanager
    def cancel_on_interrupt(self) -> Iterator[Self]:
        """Ctrl-C inside this block cancels the work."""
        try:
            yield self
        except INTERRUPTS:
            self._transport.clean_up("POST", f"{self._path}/cancel")
            raise

    def cancel(self) -> Self:
        """Stop whatever has not ended."""
        self.document = self._transport.post(f"{self._path}/cancel")
        return self

    @property
    def counts_text(self) -> str:
        """For a batch, how many of its jobs have each status."""
        return ""


class Job(Submission, Generic[Outcome]):
    """By its `kind`, its result is a `Fit`, a `Scoring` or a `Power`."""

    @property
    def kind(self) -> Kind:
        return self.document.get("kind", "fit")

    @property
    def status(self) -> Status:
        return self.document["status"]

    @property
    def error(self) -> Notice | None:
        return msgspec.convert(self.document["error"], Notice | None)

    @property
    def notes(self) -> list[str]:
        """How its data was read."""
        return self.document["notes"]

    def result(self, timeout: float | None = None, *, warn: bool = True) -> Outcome:
        """Wait for it. Raises JobFailed if there will be none, and warns if a fit has not converged."""
        self.wait(timeout)
        if self.status != "succeeded":
            error = self.error or Notice("cancelled", "The job was cancelled.")
            failure = JobFailed(error.message, error.code, self.id)
            for note in self.notes:
                failure.add_note(printable(note))
            raise failure
        if "result" not in self.document:  # lists leave it out
            self.refresh()
        found = _OUTCOMES[self.kind](self._transport, self.document)
        if warn and isinstance(found, Fit) and not found.converged:
            advice = " ".join(warning.message for warning in found.warnings)
            warnings.warn(printable(f"Job {self.id} has not converged. {advice}"), ConvergenceWarning, 2)
        return cast(Outcome, found)

    def __repr__(self) -> str:
        return f"<Job {self.id}, {self.status}: {printable(self.document['formula'])}>"


class Batch(Submission):
    collection = "/v1/batches"

    @property
    def counts(self) -> dict[Status, int]:
        return self.document["counts"]

    def table(self) -> "pl.DataFrame":
        """All results so far: a row for each job and parameter, and one row for a job that has no result."""
        content = self._transport.send("GET", f"{self._path}/results", query={"format": "parquet"})
        return pl.read_parquet(io.BytesIO(content))

    def rows(self) -> list[Json]:
        """The same table as dicts."""
        return self._transport.get(f"{self._path}/results")["items"]

    def jobs(self, status: Status | None = None) -> list[Job[Fit]]:
        """In the batch's order."""
        items = self._transport.pages(Job.collection, {"batch": self.id, "status": status, "limit": 500})
        return [Job(self._transport, item) for item in sorted(items, key=lambda item: item["position"])]

    @property
    def counts_text(self) -> str:
        return ", ".join(f"{count:,} {status}" for status, count in self.counts.items() if count)

    def __repr__(self) -> str:
        return f"<Batch {self.id}: {self.counts_text}>"
