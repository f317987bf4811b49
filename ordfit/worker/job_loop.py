"""The loop of one task process: when woken, it claims and runs jobs until the queue is empty.

It also polls Postgres, so that jobs run while Redis is down or has lost their wake-ups. With no free
core it waits for one, and meanwhile takes short jobs into a lane.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import psutil
from billiard.pool import EX_RECYCLE

from ordfit import logs
from ordfit.local.locks import try_lock
from ordfit.settings import Settings
from ordfit.store.postgres.database import Database, Unavailable
from ordfit.store.queue import leases
from ordfit.store.queue.leases import LANES, Lease, LeaseLost
from ordfit.store.queue.wakeups import Waker
from ordfit.store.records import Failure
from ordfit.worker.attempt import GRACE_SECONDS, HEARTBEAT_SECONDS, Attempt, WorkerContext
from ordfit.worker.cores import Cores, Seat
from ordfit.worker.job_kind import JobKinds
from ordfit.worker.workdir import Workdir

log = logging.getLogger(__name__)

_CLOSE_SECONDS = GRACE_SECONDS + 2  # time for a job to stop, and then to be handed back
_WAIT_SECONDS = 0.1  # between looks for a core or a short job, while every core is taken
_MOST_KEPT_BYTES = 256 * 2**20  # beyond what the process started with


class JobLoop:
    def __init__(
        self, settings: Settings, workdir: Workdir, kinds: JobKinds, is_warming_up: Callable[[], bool]
    ) -> None:
        self._holder = workdir.lease_holder(os.getpid())
        # The second connection is for heartbeats while a large result is being written.
        database = Database(settings.database, pool_size=2, name=self._holder)
        self._worker = WorkerContext(settings, database, workdir, Cores(workdir), self._shutting_down)
        self._kinds = kinds
        self._is_warming_up = is_warming_up
        self._process = psutil.Process()
        self._first_bytes = self._process.memory_info().rss
        self._waker = Waker(settings.redis)
        self._waker.wake(len(LANES))  # in place of any that the process before this one took with it
        self._changed = threading.Condition()
        self._woken = True
        self._busy = False
        self._closed = False
        self._thread = threading.Thread(target=self._loop, name="job loop", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Block until the queue is drained, so that Celery sends later wake-ups to other processes."""
        with self._changed:
            if self._busy:  # with a job found by polling, so pass the wake-up on
                self._waker.wake()
            self._woken = True
            self._changed.notify_all()
            while (self._woken or self._busy) and not self._shutting_down():
                self._changed.wait(HEARTBEAT_SECONDS)

    def close(self) -> None:
        """Hand back the running job, if there is one."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_SECONDS)
        self._worker.database.close()

    def _shutting_down(self) -> bool:
        return self._closed or self._worker.workdir.shutdown_requested or self._orphaned()

    def _orphaned(self) -> bool:
        """Needed on macOS. On Linux, the kernel kills a task process when the main process dies."""
        return os.getppid() != self._worker.workdir.pid

    def _loop(self) -> None:
        poll_seconds = self._worker.settings.reconcile_seconds
        while not self._shutting_down() and not self._is_bloated():
            with self._changed:
                self._changed.wait_for(lambda: self._woken or self._closed, poll_seconds)
                self._woken, self._busy = False, True
            try:
                self._drain()
            except Unavailable:
                pass  # the reconciler logs it, once for the whole worker
            except Exception:
                log.exception("Could not run jobs")
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        if self._orphaned():
            os._exit(1)
        if not self._shutting_down():
            self._retire()

    def _is_bloated(self) -> bool:
        """Not while it warms up, since a compile would end with the process."""
        kept = self._process.memory_info().rss - self._first_bytes
        return kept > _MOST_KEPT_BYTES and not self._is_warming_up()

    def _retire(self) -> None:
        """Allocators keep what a large job has freed, so the process exits and Celery replaces it.

        Celery's own limit on memory would miss the jobs that are found by polling.
        """
        log.debug("A task process exits, to give its memory back")
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._worker.database.close()
        time.sleep(HEARTBEAT_SECONDS)  # for Celery to hear that the wake-up in hand has ended
        os._exit(EX_RECYCLE)

    def _may_claim(self) -> bool:
        """A job claimed while the disk is full would only use up its attempts."""
        return not (self._shutting_down() or self._worker.workdir.disk_full or self._is_bloated())

    def _drain(self) -> None:
        while self._may_claim() and (seat := self._worker.cores.take() or self._await_seat()):
            with seat:
                while self._may_claim() and self._run_next(seat):
                    pass
                if seat.lane is None:
                    return

    def _await_seat(self) -> Seat | None:
        """A core, or a lane for which a job is queued. None once no job is."""
        cores, read = self._worker.cores, self._worker.database.read
        if not read(leases.any_queued):
            return None
        self._waker.wake()  # another worker may be quicker, and another process must watch if this one leaves
        with cores.recalling():
            while self._may_claim():
                if seat := cores.take():
                    return seat
                with try_lock(self._worker.workdir.lookout_lock) as is_lookout:
                    if is_lookout and not read(leases.any_queued):
                        return None
                    if is_lookout and (seat := self._wanted_lane()):
                        return seat
                    time.sleep(_WAIT_SECONDS)
        return None

    def _wanted_lane(self) -> Seat | None:
        worker = self._worker
        wanted = (lane for lane in LANES if worker.database.read(leases.any_queued, False, lane))
        return next(filter(None, map(worker.cores.take_lane, wanted)), None)

    def _run_next(self, seat: Seat) -> bool:
        """Claim and run one job. Return False if there was none."""
        worker = self._worker
        # A worker runs only one last attempt at a time, and on a core. Otherwise a job that crashes the
        # whole worker could use up all the attempts of a harmless job that keeps running beside it.
        with ExitStack() as lock:
            last_attempts = not seat.lane and lock.enter_context(try_lock(worker.workdir.last_attempt_lock))
            lease = worker.database.write(
                leases.claim, self._holder, worker.settings.lease_seconds, last_attempts, seat.lane
            )
            if lease is None:
                return False
            if not lease.is_last:
                lock.close()
            with logs.context(job=lease.job, attempt=lease.attempt):
                self._run(lease, seat)
        return True

    def _run(self, lease: Lease, seat: Seat) -> None:
        log.debug("Job started")
        if kind := self._kinds.get(lease.kind):
            Attempt(self._worker, lease, kind, seat).run()
            return
        log.error("Job of an unknown kind", extra={"kind": lease.kind})
        message = f"The worker cannot run jobs of the kind `{lease.kind}`. Upgrade it to the API's version."
        with suppress(LeaseLost):
            self._worker.database.write(leases.fail, lease, Failure("internal_error", message))
