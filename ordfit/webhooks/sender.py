"""The loop that empties the outbox. Every API process runs one, and any number may share a database."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache

import httpx

from ordfit.store.postgres.database import AsyncDatabase, Unavailable
from ordfit.store.webhooks import outbox
from ordfit.store.webhooks.outbox import Delivery, FailedDelivery, Message
from ordfit.webhooks.attempt import Policy, deliver
from ordfit.webhooks.messages import webhook_id

log = logging.getLogger(__name__)

_GRACE_SECONDS = 1.0  # for the attempts in progress when the sender is stopped
_STOP_SECONDS = 3.0  # after this, the process exits without its sender, whose claims then lapse
# Looking up a host name blocks a thread. They start on demand, and must never all be held by one dead name.
_RESOLVER_THREADS = 1024


@asynccontextmanager
async def sending(database_url: str) -> AsyncIterator[None]:
    """Send meanwhile. The sender has its own thread, event loop and connection, so requests wait for none."""
    stop = threading.Event()
    sender = Sender(AsyncDatabase(database_url, 1, "ordfit webhooks"), Policy())
    thread = threading.Thread(target=lambda: asyncio.run(sender.run(stop)), name="webhooks", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await asyncio.to_thread(thread.join, _STOP_SECONDS)


class Sender:
    """Each owner has slots of their own, and no connection to Postgres is held during an attempt."""

    def __init__(self, database: AsyncDatabase, policy: Policy) -> None:
        self._database, self._policy = database, policy
        # On first use, so that a bad SSL_CERT_FILE or SSL_CERT_DIR fails attempts and not the API's start.
        self._tls = cache(httpx.create_ssl_context)
        self._attempts: dict[asyncio.Task[None], str] = {}  # those in progress, with their owners
        self._delivered: list[Message] = []  # these two are still to be recorded
        self._failed: list[FailedDelivery] = []
        self._slot_freed = asyncio.Event()
        self._next_trim = 0.0
        self._stalled = False

    async def run(self, stop: threading.Event) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_RESOLVER_THREADS))
        while not stop.is_set():
            self._slot_freed.clear()
            await self._step()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._slot_freed.wait(), self._policy.poll_seconds)
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=_GRACE_SECONDS)
        with suppress(Unavailable):
            await self._settle()
        await self._database.close()

    async def _step(self) -> None:
        try:
            await self._settle()
            await self._trim()
            await self._claim()
        except Exception as error:
            if not self._stalled:
                unexpected = not isinstance(error, Unavailable)
                cause = {} if unexpected else {"cause": str(error)}
                log.warning("Webhooks wait until the outbox can be read", extra=cause, exc_info=unexpected)
            self._stalled = True
        else:
            self._stalled = False

    async def _settle(self) -> None:
        delivered, failed = self._delivered[:], self._failed[:]
        if not (delivered or failed):
            return
        expired = await self._database.write(outbox.settle, delivered, failed, self._policy.keep)
        del self._delivered[: len(delivered)], self._failed[: len(failed)]
        for message in expired:
            log.error("Dropped a webhook that was too old to retry", extra=_log_fields(message))

    async def _trim(self) -> None:
        now = asyncio.get_running_loop().time()
        if now < self._next_trim:
            return
        self._next_trim = now + self._policy.trim_seconds
        for owner, count in (await self._database.write(outbox.trim, self._policy.capacity)).items():
            log.error("Dropped the oldest webhooks of a full outbox", extra={"owner": owner, "count": count})

    async def _claim(self) -> None:
        policy, taken = self._policy, Counter(self._attempts.values())
        for delivery in await self._database.write(outbox.claim, policy.slots, taken, policy.claim_seconds):
            task = asyncio.create_task(self._attempt(delivery))
            self._attempts[task] = delivery.message.owner
            task.add_done_callback(self._free_slot)

    async def _attempt(self, delivery: Delivery) -> None:
        fields = _log_fields(delivery.message)
        if failure := await deliver(delivery, self._policy, self._tls):
            self._failed.append(failure)
            log.warning("A webhook was not delivered", extra=fields | {"cause": failure.error})
            await asyncio.sleep(self._policy.rest_seconds)
        else:
            self._delivered.append(delivery.message)
            log.debug("Delivered a webhook", extra=fields)

    def _free_slot(self, task: asyncio.Task[None]) -> None:
        del self._attempts[task]
        self._slot_freed.set()


def _log_fields(message: Message) -> dict[str, object]:
    subject = {"job": message.job} if message.job else {"batch": message.batch}
    return {"owner": message.owner, "webhook": webhook_id(message), **subject, "attempt": message.attempt}
