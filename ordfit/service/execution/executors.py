"""The executors that run blocking calls, so that the event loop never does."""

import asyncio
import contextvars
import gc
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import TypeVar

from celery.utils.sysinfo import cpu_budget
from threadpoolctl import threadpool_limits

from ordfit import logs
from ordfit.arrays import Answer, Item
from ordfit.service.execution.helper_processes import HelperPool
from ordfit.service.http.quotas import OwnerQuota
from ordfit.settings import Settings

Value = TypeVar("Value")

THREADS = 4
MAX_QUEUED = 1000  # calls of one owner in one executor


class FairExecutor:
    """A thread pool to which each owner submits only `size` calls at a time, so no owner starves another."""

    def __init__(self, name: str, size: int) -> None:
        self._size = size
        self._threads = ThreadPoolExecutor(size, name)
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._queued = OwnerQuota(MAX_QUEUED, "You have {:,} requests waiting, which is the limit.")

    async def run(self, owner: str, call: Callable[[], Value]) -> Value:
        with self._queued.hold(owner):
            async with self._slots.setdefault(owner, asyncio.Semaphore(self._size)):
                context = contextvars.copy_context()
                return await asyncio.get_running_loop().run_in_executor(self._threads, context.run, call)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Executors:
    """Small submissions have their own executor, so that they never wait behind an analysis."""

    def __init__(self, settings: Settings, preload: str) -> None:
        self.submissions = FairExecutor("submission", THREADS)
        self.threads = FairExecutor("analysis", THREADS)
        self.processes = FairExecutor("helper", settings.api_helpers)
        self.helpers = HelperPool(partial(_prepare_helper, settings, preload))

    def close(self) -> None:
        for closable in (self.submissions, self.threads, self.processes, self.helpers):
            closable.close()


def parallel_map(function: Callable[[Item], Answer], items: Sequence[Item], /) -> list[Answer]:
    """A `Map` for one request's array work. An error drops the items that have not started."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(cpu_budget().count, THREADS), "map") as threads:
        return list(threads.map(function, items))


def _prepare_helper(settings: Settings, preload: str) -> None:
    logs.configure(settings)
    import_module(preload)  # so that the first call does not wait for imports
    gc.freeze()  # imported objects are never freed, so collections need not scan them
    threadpool_limits(1)  # BLAS's threads spin between small products, on cores that fits could use
