"""The loop of one task process: woken, it runs jobs until none waits.

It also looks by itself now and then, so that jobs are run while Redis is down or has lost their wake-ups.
"""

import logging
import os
import threading
from contextlib import ExitStack

from ordfit import logs
from ordfit.settings import Settings
from ordfit.store import leases
from ordfit.store.database import Database, Unavailable
from ordfit.store.wakeups import Waker
from ordfit.worker.attempt import BEAT_SECONDS, GRACE_SECONDS, Attempt, Station, Work
from ordfit.worker.cores import Cores
from ordfit.worker.home import Home, locked

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, home: Home, core: int, work: Work) -> None:
        self._holder = home.holder(os.getpid())
        # The second connection is for heartbeats while a large result is being written.
        database = Database(settings.database, pool_size=2, name=self._holder)
        self._station = Station(settings, database, home, Cores(home, core), work, self.closing)
        self._waker = Waker(settings.redis)
        self._changed = threading.Condition()
        self._woken = True
        self._busy = False
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="runner", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Return once the queue is drained: until then, Celery sends this process nothing more."""
        with self._changed:
            if self._busy:  # with a job that it found by itself
                self._waker.wake()
            self._woken = True
            self._changed.notify_all()
            while (self._woken or self._busy) and not self.closing():
                self._changed.wait(BEAT_SECONDS)

    def close(self) -> None:
        """Hand back the running job, if there is one."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(GRACE_SECONDS + 2)
        self._station.database.close()

    def closing(self) -> bool:
        return self._closed or self._station.home.closing or self._orphaned()

    def _orphaned(self) -> bool:
        """On Linux the kernel has killed an orphan before it can ask."""
        return os.getppid() != self._station.home.pid

    def _serve(self) -> None:
        while not self.closing():
            with self._changed:
                self._changed.wait_for(
                    lambda: self._woken or self._closed, self._station.settings.reconcile_seconds
                )
                self._woken, self._busy = False, True
            try:
                self._drain()
            except Unavailable:
                pass  # the reconciler says so, once for the whole worker
            except Exception:
                log.exception("could not run jobs")
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        if self._orphaned():
            os._exit(1)

    def _drain(self) -> None:
        with self._station.cores.hold(self._worth_waiting) as held:
            # With a full disk, jobs are better off waiting than losing their attempts here.
            while held and not self.closing() and not self._station.home.full and self._run_next():
                pass

    def _worth_waiting(self) -> bool:
        """This process's core is lent, so another process or machine may start the job sooner."""
        waiting = self._station.database.read(leases.any_waiting)
        if waiting:
            self._waker.wake()
        return waiting

    def _run_next(self) -> bool:
        station = self._station
        # A worker runs one last attempt at a time, so that a job that brings down the whole worker
        # cannot take all three attempts of a neighbour with it.
        with ExitStack() as slot:
            last_attempts = slot.enter_context(locked(station.home.last_attempt_lock))
            lease = station.database.write(
                leases.claim, self._holder, station.settings.lease_seconds, last_attempts
            )
            if lease is None:
                return False
            if not lease.is_last:
                slot.close()
            with logs.context(job=lease.job, attempt=lease.attempt):
                log.debug("job started")
                Attempt(station, lease).run()
        return True
