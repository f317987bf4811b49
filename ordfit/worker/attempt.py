"""One attempt at one job of any kind: running it, renewing its lease, and recording the outcome."""

import contextvars
import errno
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from sqlalchemy import Connection

from ordfit.errors import InvalidInput
from ordfit.settings import Settings
from ordfit.store.postgres.database import Database, Unavailable
from ordfit.store.postgres.outages import DiskFull
from ordfit.store.queue import leases, parts
from ordfit.store.queue.leases import Lease, LeaseLost
from ordfit.store.records import Failure
from ordfit.worker.cores import Cores, Seat
from ordfit.worker.job_kind import JobKind, JobRun, PermanentJobError
from ordfit.worker.outages import MAX_OUTAGE_SECONDS, retry_during_outage, wait_for_room
from ordfit.worker.workdir import Workdir

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.25  # also the longest that a cancellation goes unnoticed
GRACE_SECONDS = 5.0  # for a job to stop when told to, before its process exits
LANE_SECONDS = 120.0  # several times any estimate that admits a job to a lane
_DATABASE_FULL = (
    "Postgres's disk is full, so the result could not be stored. Free some space, and send the job again."
)


@dataclass(frozen=True)
class WorkerContext:
    """The resources of one task process, which all its attempts share."""

    settings: Settings
    database: Database
    workdir: Workdir
    cores: Cores
    shutting_down: Callable[[], bool]


@dataclass(frozen=True)
class AttemptOutcome:
    description: str  # completes "Job ..." in the log
    write: Callable[[Connection], None] | None  # None if this process may no longer write to the job
    code: str | None = None


_LEASE_LOST = AttemptOutcome("cancelled, deleted or taken over", None)


class Attempt:
    def __init__(self, worker: WorkerContext, lease: Lease, kind: JobKind, seat: Seat) -> None:
        self._worker = worker
        self._lease = lease
        self._kind = kind
        self._seat = seat
        self._started_at = self._renewed_at = time.monotonic()
        self._progress: tuple[str, float] | None = None
        self._published_progress: tuple[str, float] | None = None
        self._stop = threading.Event()
        self._interruption: AttemptOutcome | None = None  # why `_stop` was set
        self._grace_deadline = math.inf
        self._computed = False
        self._computing = threading.Lock()
        self._database_full = False
        self._recorded = threading.Event()

    def run(self) -> None:
        threading.Thread(target=contextvars.copy_context().run, args=(self._heartbeat,), daemon=True).start()
        try:
            outcome = self._compute()
            with self._computing:
                self._computed = True
            try:
                self._record(outcome)
            except Exception as error:  # the output's parts are serialised as they are written
                self._record(self._outcome_of(error))
        finally:
            self._recorded.set()
        if self._database_full:
            wait_for_room(self._worker.database, self._worker.shutting_down)

    def _compute(self) -> AttemptOutcome:
        worker = self._worker
        try:
            with worker.workdir.job_directory() as scratch:
                parallel_map = worker.cores.mapper(self._stop, self._lease.most_cores)
                cache = worker.settings.cache_dir
                run = JobRun(scratch, cache, parallel_map, self._set_progress, self._stop, self._read_parts)
                try:
                    output = self._kind.run(self._read_input(), run)
                except Exception as error:
                    return self._outcome_of(error)  # before the job's files go, so a full disk still shows
        except OSError as error:
            return self._outcome_of(error)
        write = partial(leases.succeed, lease=self._lease, result=output.result, blobs=output.parts)
        return AttemptOutcome("succeeded", write)

    def _read_input(self) -> bytes:
        if not (found := self._read_parts(self._lease.job, [parts.INPUT])):
            raise LeaseLost
        return found[parts.INPUT]

    def _read_parts(self, job: UUID, names: Sequence[str]) -> dict[str, bytes]:
        read = partial(self._worker.database.read, parts.read, job, names)
        return retry_during_outage(read, self._worker.shutting_down)

    def _set_progress(self, phase: str, fraction: float) -> None:
        self._progress = phase, round(min(1.0, max(0.0, fraction)), 3)

    def _outcome_of(self, error: Exception) -> AttemptOutcome:
        if self._interruption or isinstance(error, LeaseLost):
            return self._interruption or _LEASE_LOST
        if self._worker.workdir.disk_full or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            message = "The worker's scratch disk filled up. Free some space, or make the job smaller."
            return self._retry("scratch_full", f"{message} {self._kind.advice}")
        if isinstance(error, PermanentJobError):
            return self._fail(error.code, error.message)
        if isinstance(error, InvalidInput):
            return self._fail("invalid_input", str(error))
        # A signal to the whole process group may kill the job's children before this process handles it.
        if self._stop.wait(2 * HEARTBEAT_SECONDS) and self._interruption:
            return self._interruption
        log.error("Attempt crashed", exc_info=error)
        if isinstance(error, MemoryError):
            return self._retry("out_of_memory", f"The worker ran out of memory. {self._kind.advice}")
        name = type(error).__name__  # not its message, which may quote paths or data
        return self._retry(
            "internal_error", f"The job crashed with {name}. The worker's log has more under the job's id."
        )

    def _fail(self, code: str, message: str) -> AttemptOutcome:
        write = partial(leases.fail, lease=self._lease, failure=Failure(code, message))
        return AttemptOutcome("failed", write, code)

    def _retry(self, code: str, message: str) -> AttemptOutcome:
        write = partial(leases.retry, lease=self._lease, cause=Failure(code, message))
        return AttemptOutcome("failed" if self._lease.is_last else "to be retried", write, code)

    def _record(self, outcome: AttemptOutcome) -> None:
        try:
            outcome = self._write(outcome)
        except LeaseLost:
            outcome = _LEASE_LOST
        except Unavailable:
            outcome = AttemptOutcome("left to the reconciler, because Postgres is unavailable", None)
        seconds = round(time.monotonic() - self._started_at, 3)
        fields = {"kind": self._lease.kind, "method": self._lease.method, "seconds": seconds}
        log.info(
            "Job %s", outcome.description, extra=fields | ({"code": outcome.code} if outcome.code else {})
        )

    def _write(self, outcome: AttemptOutcome) -> AttemptOutcome:
        """Return the outcome that was written, which is a failure if Postgres has no room for a result."""
        worker = self._worker
        while outcome.write:
            try:
                retry_during_outage(partial(worker.database.write, outcome.write), worker.shutting_down)
                break
            except DiskFull:
                if worker.shutting_down():
                    raise
                # However long even this small write takes, or the job would be blamed on a lost worker.
                self._database_full = True
                outcome = outcome if outcome.code else self._fail("database_full", _DATABASE_FULL)
        return outcome

    def _heartbeat(self) -> None:
        while not self._recorded.wait(HEARTBEAT_SECONDS):
            outcome = self._reason_to_stop()
            if outcome and not self._interruption:
                self._interrupt(outcome)
            if not self._renew_lease() and not self._interruption:
                self._interrupt(_LEASE_LOST)
            if self._interruption and not self._computed and time.monotonic() > self._grace_deadline:
                self._exit_process(self._interruption)

    def _renew_lease(self) -> bool:
        """Renew the lease and publish any new progress. Return False if the lease must count as lost."""
        progress, seconds = self._progress, self._worker.settings.lease_seconds
        try:
            changed = progress if progress != self._published_progress else None
            self._worker.database.write(leases.renew, self._lease, seconds, changed)
        except LeaseLost:
            return False
        except Unavailable:
            return time.monotonic() - self._renewed_at < max(MAX_OUTAGE_SECONDS, seconds)
        except Exception:
            log.exception("The heartbeat failed")
            return False
        self._published_progress, self._renewed_at = progress, time.monotonic()
        return True

    def _interrupt(self, outcome: AttemptOutcome) -> None:
        self._interruption, self._grace_deadline = outcome, time.monotonic() + GRACE_SECONDS
        self._stop.set()

    def _reason_to_stop(self) -> AttemptOutcome | None:
        limit = self._worker.settings.limits.run_seconds
        if self._worker.shutting_down():
            return AttemptOutcome("handed back", partial(leases.hand_back, lease=self._lease))
        if time.monotonic() - self._started_at > limit:
            message = f"The job ran longer than the limit `run_seconds` of {limit:g}. {self._kind.advice}"
            return self._fail("time_limit", message)
        if self._overstays_in_lane():
            return AttemptOutcome("handed back as long", partial(leases.hand_back_as_long, lease=self._lease))
        return None

    def _overstays_in_lane(self) -> bool:
        """A job whose estimate was far too low must not hold a lane for hours. It takes a core if it can."""
        if self._seat.lane is None or time.monotonic() - self._started_at < LANE_SECONDS:
            return False
        with self._computing:  # once it has computed, its process may give up the seat at any moment
            return not self._computed and not self._worker.cores.move_to_core(self._seat)

    def _exit_process(self, outcome: AttemptOutcome) -> None:
        """A thread cannot be killed, so the process exits, and its children with it. Celery replaces it."""
        log.warning("The job did not stop when told to, so its process exits")
        with suppress(Exception):
            self._record(outcome)
        os._exit(1)
