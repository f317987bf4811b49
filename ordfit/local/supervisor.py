"""Keeping a child process running for as long as a `with` block lasts."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ordfit.local.errors import StartError
from ordfit.local.processes import Child

log = logging.getLogger(__name__)

LONGEST_PAUSE = 10.0  # between the restarts of a child that keeps dying


class Supervisor:
    """Starts a child, and once `watch` is called starts it again whenever it dies."""

    def __init__(self, start: Callable[[], Child]) -> None:
        self._start = start
        self._child = start()
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._restart_until_stopped, daemon=True)

    def watch(self, ready: Callable[[], bool] = lambda: True) -> None:
        """Wait until it is ready. A death before that is an error: a restart would meet the same cause."""
        while self._child.alive:
            if ready():
                self._watcher.start()
                return
            time.sleep(0.02)
        raise StartError(self._child.obituary())

    def stop(self) -> None:
        self._stopping.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self._child.stop()

    def _restart_until_stopped(self) -> None:
        pause, started = 0.1, time.monotonic()
        while not self._stopping.wait(0.1):
            if self._child.alive:
                continue
            lasted = time.monotonic() - started
            pause = 0.1 if lasted > LONGEST_PAUSE else min(2 * pause, LONGEST_PAUSE)
            self._child.stop()
            log.warning("Restarting: %s", self._child.obituary())
            if self._stopping.wait(pause):
                return
            try:
                self._child = self._start()
            except (OSError, StartError) as error:
                log.error("Could not start %s: %s", self._child.command.name, error)
            started = time.monotonic()


@contextmanager
def supervised(start: Callable[[], Child]) -> Iterator[Supervisor]:
    supervisor = Supervisor(start)
    try:
        yield supervisor
    finally:
        supervisor.stop()
