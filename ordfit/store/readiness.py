"""Whether Postgres would take a job. A server that is read-only or full still answers every query."""

import asyncio
import math
import os
import time
from uuid import uuid4

from sqlalchemy import Connection

from ordfit.store.postgres.database import AsyncDatabase
from ordfit.store.queue import jobs
from ordfit.store.records import NewJob
from ordfit.store.tables import owners

_TRIAL_BYTES = 9_000  # more than one of Postgres's pages, so that it cannot fit in the rest of the last one
_REUSE_SECONDS = 1.0


def try_submission(connection: Connection) -> None:
    """Store a job and roll it back, so that no one ever sees it. Run it with `write`."""
    owner = uuid4().hex
    connection.execute(owners.insert().values(name=owner))
    jobs.submit(connection, owner, NewJob(os.urandom(_TRIAL_BYTES), "ml", ""), max_queued=1)
    connection.rollback()


class SubmissionTrial:
    """`try_submission` for probes. They need no key, so however many arrive, it runs once a second."""

    def __init__(self, database: AsyncDatabase) -> None:
        self._database = database
        self._trial: asyncio.Task[None] | None = None
        self._started_at = -math.inf

    async def check(self) -> None:
        """Raises Unavailable. It is safe to cancel."""
        if self._trial is None or (
            self._trial.done() and time.monotonic() - self._started_at > _REUSE_SECONDS
        ):
            self._started_at = time.monotonic()
            self._trial = asyncio.create_task(self._database.write(try_submission))
            # Retrieve any exception, which asyncio would log if every probe had gone.
            self._trial.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(self._trial)
