"""The worker's periodic duties. They need no Redis, and any number of workers may do them at once.

Jobs that are queued again need no wake-up: idle task processes look for work as often as this does.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from ordfit.settings import Settings
from ordfit.store import leases, retention, workers
from ordfit.store.database import Database, Unavailable
from ordfit.store.leases import Lease, LeaseLost
from ordfit.store.records import Failure
from ordfit.worker.home import Home

log = logging.getLogger(__name__)

_DIED = Failure(
    "worker_lost",
    "The process that ran the fit was killed, perhaps for lack of memory. "
    "Ask for fewer draws or a smaller model, or give the worker more memory.",
)
_SILENT = Failure("worker_lost", "The worker that ran the fit died or stopped answering.")

# After an outage, or a laptop's sleep, every lease looks expired until the next heartbeats get through.
_SECOND_LOOK_SECONDS = 1.0
_RETENTION_EVERY_SECONDS = 60.0


class Reconciler:
    def __init__(self, settings: Settings, home: Home, give_up: Callable[[], None]) -> None:
        self._settings = settings
        self._home = home
        self._give_up = give_up
        self._database = Database(settings.database, pool_size=1, name=f"ordfit reconciler {home.worker}")
        self._dead_workers: set[str] = set()
        self._expired_since: dict[Lease, float] = {}
        self._trouble: str | None = None
        self._retention_due = 0.0
        self._done = threading.Event()
        self._working = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        # A task process forked in the middle of a round would inherit locks that nobody is left to release.
        release = self._working.release
        os.register_at_fork(before=self._working.acquire, after_in_parent=release, after_in_child=release)
        thread = threading.Thread(target=self._serve, name="reconciler", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            thread.join(2)
            with suppress(Unavailable, LeaseLost):
                self._database.write(workers.check_out, self._home.worker)
                for job in self._database.read(leases.running):
                    if self._home.is_own(job.holder):  # its process was ended before it could hand it back
                        self._database.write(leases.hand_back, job.lease)
            self._database.close()

    def _serve(self) -> None:
        while not self._done.is_set():
            if not self._home.refresh():
                log.error("the worker stops, as its directory %s was removed", self._home.path)
                self._give_up()
                return
            try:
                with self._working:
                    self._dead_workers |= self._home.sweep()
                    self._check_in()
                    self._take_back_jobs()
                    self._apply_retention()
            except Unavailable as error:
                self._expired_since.clear()
                self._note(error.explanation)
            except Exception:
                log.exception("could not reconcile")
            self._done.wait(self._settings.reconcile_seconds)

    def _note(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("this worker takes no jobs for now: %s", trouble)
        elif self._trouble and not trouble:
            log.info("this worker takes jobs again")
        self._trouble = trouble

    def _check_in(self) -> None:
        home, settings = self._home, self._settings
        if home.full:
            self._database.write(workers.check_out, home.worker)
            self._note(f"The scratch disk at {home.root} is full.")
            return
        for worker in self._dead_workers:
            self._database.write(workers.check_out, worker)
        seconds = max(settings.lease_seconds, 3 * settings.reconcile_seconds)
        self._database.write(workers.check_in, home.worker, home.cores, seconds)
        self._note(None)

    def _take_back_jobs(self) -> None:
        running, now = self._database.read(leases.running), time.monotonic()
        self._expired_since = {
            job.lease: self._expired_since.get(job.lease, now) for job in running if job.expired
        }
        for job in running:
            died = self._home.has_died(job.holder, self._dead_workers)
            silent = now - self._expired_since.get(job.lease, now) > _SECOND_LOOK_SECONDS
            if (died or silent) and self._database.write(leases.take_back, job, _DIED if died else _SILENT):
                log.warning("job lost its worker", extra={"job": job.lease.job, "attempt": job.lease.attempt})
        self._dead_workers.clear()

    def _apply_retention(self) -> None:
        if self._settings.retention_days is None or time.monotonic() < self._retention_due:
            return
        period = timedelta(days=self._settings.retention_days)
        # For a bounded time, so that a backlog does not hold up the other duties.
        deadline = time.monotonic() + self._settings.reconcile_seconds
        while deleted := self._database.write(retention.sweep, period):
            log.info("deleted what was past the retention period", extra={"rows": deleted})
            if time.monotonic() > deadline:
                return
        self._retention_due = time.monotonic() + min(_RETENTION_EVERY_SECONDS, period.total_seconds())
