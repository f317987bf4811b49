"""One attempt at one job: the fit, the heartbeat beside it, and the writing down of how it ended."""

import contextvars
import errno
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from ordfit.errors import FitError, InvalidInput
from ordfit.sampling.run import Run
from ordfit.settings import Settings
from ordfit.store import leases, parts
from ordfit.store.database import Database, Unavailable
from ordfit.store.leases import Blobs, Lease, LeaseLost
from ordfit.store.records import Failure
from ordfit.worker.cores import Cores
from ordfit.worker.home import Home

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Work = Callable[[bytes, Run], tuple[bytes, Blobs]]  # from a stored design to the result's JSON and the parts

BEAT_SECONDS = 0.25  # also how late a cancel is noticed
GRACE_SECONDS = 5.0  # for a fit to heed `stop`, before its process is ended
_OUTAGE_SECONDS = 120.0  # how long work is held for a Postgres that is away

_DISK_FULL = Failure(
    "scratch_full", "The worker's scratch disk filled up. Ask for fewer draws, or free space."
)
_NO_MEMORY = Failure("out_of_memory", "The worker ran out of memory. Ask for fewer draws or a smaller model.")


@dataclass(frozen=True)
class Station:
    """What a task process has at hand for every job."""

    settings: Settings
    database: Database
    home: Home
    cores: Cores
    work: Work
    closing: Callable[[], bool]


@dataclass(frozen=True)
class Ending:
    outcome: str  # for the log
    write: Callable[[Connection], None] | None  # None if the job is no longer ours to write
    code: str | None = None


_LOST = Ending("cancelled, deleted or taken over", None)


class Attempt:
    def __init__(self, station: Station, lease: Lease) -> None:
        self._station = station
        self._lease = lease
        self._started = self._renewed = time.monotonic()
        self._progress: tuple[str, float] | None = None
        self._published: tuple[str, float] | None = None
        self._stop = threading.Event()
        self._interruption: Ending | None = None
        self._grace_ends = math.inf
        self._fitted = False
        self._over = threading.Event()

    def run(self) -> None:
        threading.Thread(target=contextvars.copy_context().run, args=(self._beat,), daemon=True).start()
        try:
            ending = self._fit()
            self._fitted = True
            try:
                self._settle(ending)
            except Exception as error:  # the parts are made while they are written
                self._settle(self._ending_for(error))
        finally:
            self._over.set()

    def _fit(self) -> Ending:
        station, lease = self._station, self._lease
        try:
            with station.home.scratch() as scratch:
                spread = partial(station.cores.map, self._stop)
                run = Run(scratch, station.settings.cache_dir, spread, self._report, self._stop)
                try:
                    result, blobs = station.work(self._design(), run)
                except Exception as error:
                    return self._ending_for(error)  # while the job's files still show a full disk
        except OSError as error:
            return self._ending_for(error)
        return Ending("succeeded", partial(leases.succeed, lease=lease, result=result, blobs=blobs))

    def _design(self) -> bytes:
        read = partial(self._station.database.read, parts.read, self._lease.job, [parts.DESIGN])
        if not (found := self._patiently(read)):
            raise LeaseLost
        return found[parts.DESIGN]

    def _report(self, phase: str, fraction: float) -> None:
        self._progress = phase, round(min(1.0, max(0.0, fraction)), 3)

    def _ending_for(self, error: Exception) -> Ending:
        if self._interruption or isinstance(error, LeaseLost):
            return self._interruption or _LOST
        if self._station.home.full or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return self._retry(_DISK_FULL)
        if isinstance(error, FitError):
            return self._failure(Failure(error.code, error.message))
        if isinstance(error, InvalidInput):
            return self._failure(Failure("invalid_input", str(error)))
        # A signal to the whole process group may reach the chains before this process hears of it.
        if self._stop.wait(2 * BEAT_SECONDS) and self._interruption:
            return self._interruption
        log.error("attempt crashed", exc_info=error)
        if isinstance(error, MemoryError):
            return self._retry(_NO_MEMORY)
        # Its message may quote paths or data.
        message = (
            f"The fit broke off with {type(error).__name__}. The worker's log has more under the job's id."
        )
        return self._retry(Failure("internal_error", message))

    def _failure(self, failure: Failure) -> Ending:
        return Ending("failed", partial(leases.fail, lease=self._lease, failure=failure), failure.code)

    def _retry(self, cause: Failure) -> Ending:
        outcome = "failed" if self._lease.is_last else "to be retried"
        return Ending(outcome, partial(leases.retry, lease=self._lease, cause=cause), cause.code)

    def _settle(self, ending: Ending) -> None:
        try:
            if ending.write:
                self._patiently(partial(self._station.database.write, ending.write))
        except LeaseLost:
            ending = _LOST
        except Unavailable:
            ending = Ending("left to the reconciler, as Postgres is away", None)
        fields = {"method": self._lease.method, "seconds": round(time.monotonic() - self._started, 3)}
        log.info("job %s", ending.outcome, extra=fields | ({"code": ending.code} if ending.code else {}))

    def _patiently(self, call: Callable[[], Answer]) -> Answer:
        """Sit out a restart of Postgres, rather than lose work."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return call()
            except Unavailable:
                if time.monotonic() > deadline or self._station.closing():
                    raise
                time.sleep(BEAT_SECONDS)

    def _beat(self) -> None:
        while not self._over.wait(BEAT_SECONDS):
            ending = self._reason_to_stop()
            if ending and not self._interruption:
                self._interrupt(ending)
            if not self._renew() and not self._interruption:
                self._interrupt(_LOST)
            if self._interruption and not self._fitted and time.monotonic() > self._grace_ends:
                self._abandon(self._interruption)

    def _renew(self) -> bool:
        """Say whether the job may still be ours."""
        progress, seconds = self._progress, self._station.settings.lease_seconds
        try:
            news = progress if progress != self._published else None
            self._station.database.write(leases.renew, self._lease, seconds, news)
        except LeaseLost:
            return False
        except Unavailable:
            return time.monotonic() - self._renewed < max(_OUTAGE_SECONDS, seconds)
        except Exception:
            log.exception("the heartbeat failed")
            return False
        self._published, self._renewed = progress, time.monotonic()
        return True

    def _interrupt(self, ending: Ending) -> None:
        self._interruption, self._grace_ends = ending, time.monotonic() + GRACE_SECONDS
        self._stop.set()

    def _reason_to_stop(self) -> Ending | None:
        limit = self._station.settings.limits.run_seconds
        if self._station.closing():
            return Ending("handed back", partial(leases.hand_back, lease=self._lease))
        if time.monotonic() - self._started > limit:
            advice = "Ask for fewer draws, a simpler model or maximum likelihood."
            message = f"The fit ran longer than the limit `run_seconds` of {limit:g}. {advice}"
            return self._failure(Failure("time_limit", message))
        return None

    def _abandon(self, ending: Ending) -> None:
        """A thread cannot be interrupted, so the process ends with its children. Celery starts another."""
        log.warning("the fit did not stop when told to, so its process ends")
        with suppress(Exception):
            self._settle(ending)
        os._exit(1)
