"""Waiting for jobs and batches. One connection listens for the whole process; a waiter holds none."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, Self, TypeAlias, TypeVar
from uuid import UUID

import psycopg
from sqlalchemy import Connection

from ordfit.store.postgres.database import SET_UP_SESSION, AsyncDatabase, Unavailable, connection_parameters
from ordfit.store.postgres.notifications import CHANNEL, ENDED, UPDATED
from ordfit.store.queue import batches, jobs
from ordfit.store.records import BatchRow, JobRow

Watched = TypeVar("Watched", JobRow, BatchRow)
Getter: TypeAlias = Callable[[Connection, str, UUID], Watched | None]

_RECONNECT_SECONDS = 0.25
_FAILOVER_CHECK_SECONDS = 5.0
_REREAD_SECONDS = 15.0  # a waiter reads its row this often even without a notification
_OUTAGE_REREAD_SECONDS = 1.0
_CONCURRENT_READS = 2  # for one owner's waiters, so that they leave connections for others
_BATCH_PAUSE_SECONDS = 0.1  # hundreds of a batch's jobs may end in a second, and each read counts them all


class Watcher:
    """Use it with `async with` for the life of the process."""

    def __init__(self, url: str, database: AsyncDatabase) -> None:
        self._parameters = connection_parameters(url, "ordfit listener")
        self._database = database
        self._subscribers: defaultdict[tuple[str, str], set[asyncio.Event]] = defaultdict(set)
        self._read_slots: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CONCURRENT_READS)
        )
        self._next_reads: dict[tuple[object, str, UUID], asyncio.Task[Any]] = {}
        self._released = False

    async def __aenter__(self) -> Self:
        self._listener = asyncio.create_task(self._listen())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.release()
        self._listener.cancel()
        with suppress(asyncio.CancelledError):
            await self._listener

    def release(self) -> None:
        """End every wait and stream, now and from now on, so that the server can stop."""
        self._released = True
        self._wake_all()

    async def wait_for_job(self, owner: str, job: UUID, seconds: float) -> JobRow | None:
        """The job once it ends, or as it is after `seconds`. None if it does not exist, or is deleted."""
        return await _last(self._follow(jobs.get, owner, job, (ENDED,), seconds))

    async def wait_for_batch(self, owner: str, batch: UUID, seconds: float) -> BatchRow | None:
        return await _last(self._follow(batches.get, owner, batch, (ENDED,), seconds))

    def follow_job(self, owner: str, job: UUID, idle: float) -> AsyncGenerator[JobRow | None]:
        """Yield the job now, at each change, and again after `idle` seconds without one.

        The last value is the finished job, or None if it does not exist. Close it with `aclosing`.
        """
        return self._follow(jobs.get, owner, job, (UPDATED, ENDED), math.inf, idle)

    def follow_batch(self, owner: str, batch: UUID, idle: float) -> AsyncGenerator[BatchRow | None]:
        return self._follow(batches.get, owner, batch, (UPDATED, ENDED), math.inf, idle)

    async def _follow(
        self,
        get: Getter[Watched],
        owner: str,
        id: UUID,
        events: tuple[str, ...],
        seconds: float,
        idle: float = _REREAD_SECONDS,
    ) -> AsyncGenerator[Watched | None]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        # Subscribing comes before reading, so that no change can fall between the two.
        with self._subscription([(event, str(id)) for event in events]) as changed:
            state = await self._read(get, owner, id)
            yield state
            interval = idle
            while state and not state.finished and not self._released and clock() < deadline:
                await asyncio.sleep(_BATCH_PAUSE_SECONDS if isinstance(state, BatchRow) else 0)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(deadline, clock() + interval)):
                        await changed.wait()
                changed.clear()
                try:
                    state, interval = await self._read(get, owner, id), idle
                except Unavailable:
                    interval = min(idle, _OUTAGE_REREAD_SECONDS)  # keep waiting through an outage
                yield state

    async def _read(self, get: Getter[Watched], owner: str, id: UUID) -> Watched | None:
        """Waiters share a read until it starts, so it sees every change that woke any of them."""
        key = get, owner, id

        async def read_in_slot() -> Watched | None:
            async with self._read_slots[owner]:
                del self._next_reads[key]
                return await self._database.read(get, owner, id)

        if key not in self._next_reads:
            self._next_reads[key] = read = asyncio.create_task(read_in_slot())
            # Retrieve any exception, which asyncio would log if every waiter had gone.
            read.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._next_reads[key])

    @contextmanager
    def _subscription(self, topics: list[tuple[str, str]]) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        for topic in topics:
            self._subscribers[topic].add(changed)
        try:
            yield changed
        finally:
            for topic in topics:
                self._subscribers[topic].remove(changed)
                if not self._subscribers[topic]:
                    del self._subscribers[topic]

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                connection = await psycopg.AsyncConnection.connect(autocommit=True, **self._parameters)
                async with connection:
                    await connection.execute(SET_UP_SESSION)
                    await connection.execute(f"LISTEN {CHANNEL}")
                    self._wake_all()  # notifications sent while disconnected are lost
                    await self._relay_notifications(connection)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _relay_notifications(self, connection: psycopg.AsyncConnection) -> None:
        """Until the server turns out to be read-only: the changes are then made on another, or will be."""
        while True:
            async for notice in connection.notifies(timeout=_FAILOVER_CHECK_SECONDS):
                event, *ids = notice.payload.split(" ")
                for id in ids:
                    for changed in self._subscribers.get((event, id), ()):
                        changed.set()
            if await (await connection.execute("SHOW transaction_read_only")).fetchone() == ("on",):
                return

    def _wake_all(self) -> None:
        for subscribers in self._subscribers.values():
            for changed in subscribers:
                changed.set()


async def _last(states: AsyncGenerator[Watched | None]) -> Watched | None:
    last = None
    async with aclosing(states):
        async for state in states:
            last = state
    return last
