"""What one API process holds for as long as it runs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass

from ordfit.service.execution.database import blocking_database
from ordfit.service.execution.executors import Executors
from ordfit.service.execution.fit_cache import FitCache
from ordfit.service.http.authentication import Authenticator
from ordfit.service.http.bodies import BodySpool
from ordfit.service.http.guards import is_loopback
from ordfit.service.http.quotas import OwnerQuota
from ordfit.settings import Settings
from ordfit.store.postgres.database import AsyncDatabase
from ordfit.store.queue.wakeups import Waker
from ordfit.store.queue.watcher import Watcher
from ordfit.store.readiness import SubmissionTrial

_TOO_MANY_WAITERS = (
    "Your event streams and requests with `Prefer: wait` are at the limit `waiting_requests` of {:,}. "
    "Close some, or wait for a batch in place of its jobs."
)


@dataclass(frozen=True)
class ServiceState:
    settings: Settings
    database: AsyncDatabase
    submission_trial: SubmissionTrial
    watcher: Watcher
    waker: Waker
    authenticator: Authenticator
    spool: BodySpool
    executors: Executors
    fits: FitCache
    waiters: OwnerQuota


@asynccontextmanager
async def open_state(settings: Settings, preload: str, keyless: bool) -> AsyncIterator[ServiceState]:
    """Open the process's resources. `preload` names the module that helper processes import at start.

    Nothing here waits for Postgres or Redis: the API starts without them, and /readyz reports it.
    """
    async with AsyncExitStack() as stack:
        database = AsyncDatabase(settings.database, settings.pool_size, "ordfit api")
        stack.push_async_callback(database.close)
        stack.callback(blocking_database(settings).close)
        yield ServiceState(
            settings=settings,
            database=database,
            submission_trial=SubmissionTrial(database),
            watcher=await stack.enter_async_context(Watcher(settings.database, database)),
            waker=stack.enter_context(closing(Waker(settings.redis))),
            authenticator=Authenticator(database, keyless and is_loopback(settings.host)),
            spool=BodySpool(settings),
            executors=stack.enter_context(closing(Executors(settings, preload))),
            fits=FitCache(settings),
            waiters=OwnerQuota(settings.limits.waiting_requests, _TOO_MANY_WAITERS),
        )
