"""What one API process holds for as long as it runs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass

from ordfit.service.access import Access
from ordfit.service.bodies import Spool
from ordfit.service.connections import blocking_database
from ordfit.service.fits import Fits
from ordfit.service.guards import is_loopback
from ordfit.service.work import Lanes, Places
from ordfit.settings import Settings
from ordfit.store.database import AsyncDatabase
from ordfit.store.wakeups import Waker
from ordfit.store.watcher import Watcher

_TOO_MANY_WAITERS = (
    "Your event streams and requests with `Prefer: wait` are at the limit `waiting_requests` of {:,}. "
    "Close some, or wait for a batch in place of its jobs."
)


@dataclass(frozen=True)
class State:
    settings: Settings
    database: AsyncDatabase
    watcher: Watcher
    waker: Waker
    access: Access
    spool: Spool
    lanes: Lanes
    fits: Fits
    waiters: Places


@asynccontextmanager
async def open_state(settings: Settings) -> AsyncIterator[State]:
    """Nothing here waits for Postgres or Redis: the API starts without them, and says so."""
    async with AsyncExitStack() as stack:
        database = AsyncDatabase(settings.database, settings.pool_size, "ordfit api")
        stack.push_async_callback(database.close)
        stack.callback(blocking_database(settings).close)
        yield State(
            settings=settings,
            database=database,
            watcher=await stack.enter_async_context(Watcher(settings.database, database)),
            waker=stack.enter_context(closing(Waker(settings.redis))),
            access=Access(database, is_loopback(settings.host)),
            spool=Spool(settings),
            lanes=stack.enter_context(closing(Lanes(settings))),
            fits=Fits(settings),
            waiters=Places(settings.limits.waiting_requests, _TOO_MANY_WAITERS),
        )
