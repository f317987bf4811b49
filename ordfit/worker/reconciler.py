"""The worker's periodic maintenance: registering as alive, requeueing lost jobs and applying retention.

It needs no Redis, and any number of workers may run it at once. A requeued job needs no wake-up, because
idle task processes poll as often as this runs.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from ordfit.settings import Settings
from ordfit.store import retention
from ordfit.store.postgres.database import Database, Unavailable
from ordfit.store.queue import leases, workers
from ordfit.store.queue.leases import Lease, LeaseLost
from ordfit.store.records import Failure
from ordfit.worker.job_kind import JobKinds
from ordfit.worker.workdir import Workdir

log = logging.getLogger(__name__)

_LEASE_EXPIRED = Failure("worker_lost", "The worker that ran the job died or stopped answering.")

# After an outage, or a laptop's sleep, every lease looks expired until the next heartbeats get through.
_EXPIRY_GRACE_SECONDS = 1.0
_RETENTION_INTERVAL_SECONDS = 60.0
_JOIN_SECONDS = 2.0  # how long shutdown waits for a round in progress
_ROUNDS_UNTIL_DEAD = 3  # a worker that misses this many stops counting as alive


class Reconciler:
    def __init__(
        self, settings: Settings, workdir: Workdir, kinds: JobKinds, stop_worker: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._workdir = workdir
        self._kinds = kinds
        self._stop_worker = stop_worker
        self._database = Database(settings.database, pool_size=1, name=f"ordfit reconciler {workdir.worker}")
        self._dead_workers: set[str] = set()
        self._expired_since: dict[Lease, float] = {}
        self._problem: str | None = None
        self._retention_due = 0.0
        self._done = threading.Event()
        self._in_round = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        # A task process forked in the middle of a round would inherit locks that nobody is left to release.
        release = self._in_round.release
        os.register_at_fork(before=self._in_round.acquire, after_in_parent=release, after_in_child=release)
        thread = threading.Thread(target=self._loop, name="reconciler", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            thread.join(_JOIN_SECONDS)
            with suppress(Unavailable, LeaseLost):
                self._database.write(workers.deregister, self._workdir.worker)
                for job in self._database.read(leases.running):
                    if self._workdir.owns(job.holder):  # its process exited before handing it back
                        self._database.write(leases.hand_back, job.lease)
            self._database.close()

    def _loop(self) -> None:
        while not self._done.is_set():
            if not self._workdir.touch_locks():
                log.error("The worker stops, because its directory %s was removed", self._workdir.path)
                self._stop_worker()
                return
            try:
                with self._in_round:
                    self._dead_workers |= self._workdir.remove_leftovers()
                    self._register()
                    self._reclaim_jobs()
                    self._apply_retention()
            except Unavailable as error:
                self._expired_since.clear()
                self._log_status(error.explanation)
            except Exception:
                log.exception("Could not reconcile")
            self._done.wait(self._settings.reconcile_seconds)

    def _log_status(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("This worker takes no jobs for now: %s", problem)
        elif self._problem and not problem:
            log.info("This worker takes jobs again")
        self._problem = problem

    def _register(self) -> None:
        workdir, settings = self._workdir, self._settings
        if workdir.disk_full:
            self._database.write(workers.deregister, workdir.worker)
            self._log_status(f"The scratch disk at {workdir.root} is full.")
            return
        for worker in self._dead_workers:
            self._database.write(workers.deregister, worker)
        seconds = max(settings.lease_seconds, _ROUNDS_UNTIL_DEAD * settings.reconcile_seconds)
        self._database.write(workers.register, workdir.worker, workdir.cores, seconds)
        self._log_status(None)

    def _reclaim_jobs(self) -> None:
        running, now = self._database.read(leases.running), time.monotonic()
        self._expired_since = {
            job.lease: self._expired_since.get(job.lease, now) for job in running if job.expired
        }
        for job in running:
            died = self._workdir.is_dead(job.holder, self._dead_workers)
            expired = now - self._expired_since.get(job.lease, now) > _EXPIRY_GRACE_SECONDS
            cause = self._killed(job.lease) if died else _LEASE_EXPIRED
            if (died or expired) and self._database.write(leases.reclaim, job, cause):
                log.warning("Job lost its worker", extra={"job": job.lease.job, "attempt": job.lease.attempt})
        self._dead_workers.clear()

    def _killed(self, lease: Lease) -> Failure:
        message = "The process that ran the job was killed, perhaps for lack of memory."
        if kind := self._kinds.get(lease.kind):
            message += f" {kind.advice} Or give the worker more memory."
        return Failure("worker_lost", message)

    def _apply_retention(self) -> None:
        if self._settings.retention_days is None or time.monotonic() < self._retention_due:
            return
        period = timedelta(days=self._settings.retention_days)
        # For a bounded time, so that a backlog does not hold up the other maintenance.
        deadline = time.monotonic() + self._settings.reconcile_seconds
        while deleted := self._database.write(retention.delete_expired, period):
            log.info("Deleted what was past the retention period", extra={"rows": deleted})
            if time.monotonic() > deadline:
                return
        self._retention_due = time.monotonic() + min(_RETENTION_INTERVAL_SECONDS, period.total_seconds())
