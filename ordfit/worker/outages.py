"""How a task process waits for Postgres."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ordfit.store.postgres.database import Database
from ordfit.store.postgres.outages import DiskFull, Unavailable, log_outage
from ordfit.store.readiness import try_submission

log = logging.getLogger(__name__)

Value = TypeVar("Value")

MAX_OUTAGE_SECONDS = 120.0  # how long a job keeps running, or holds its result, while Postgres is down
_PAUSE_SECONDS = 0.25
# A write that fails for lack of room leaves its rows behind until a vacuum, so such tries grow rarer.
_LONGEST_FULL_DISK_PAUSE_SECONDS = 16.0


def retry_during_outage(call: Callable[[], Value], shutting_down: Callable[[], bool]) -> Value:
    """Wait out a restart or a failover of Postgres, so that finished work is not lost."""
    deadline, pause = time.monotonic() + MAX_OUTAGE_SECONDS, _PAUSE_SECONDS
    while True:
        try:
            return call()
        except Unavailable as error:
            log_outage(error)
            if time.monotonic() > deadline or shutting_down():
                raise
            full = isinstance(error, DiskFull)
            pause = min(2 * pause, _LONGEST_FULL_DISK_PAUSE_SECONDS) if full else _PAUSE_SECONDS
        next_try = min(time.monotonic() + pause, deadline)
        while time.monotonic() < next_try and not shutting_down():
            time.sleep(_PAUSE_SECONDS)


def wait_for_room(database: Database, shutting_down: Callable[[], bool]) -> None:
    """Return once Postgres would take a job, so that a full disk does not fail the whole queue in turn."""
    log.warning("This process takes no jobs until Postgres's disk has room")
    while not shutting_down():
        with suppress(Unavailable):
            return retry_during_outage(partial(database.write, try_submission), shutting_down)
    return None
