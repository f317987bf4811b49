"""Sharing a worker's cores among its jobs.

A core is a lock file, which a task process holds while it runs jobs. A job may borrow the free ones for one
item (such as a chain) at a time, and returns them after their current items once a process waits for a core.

A lane is a lock file too, but stands for no core: its job shares the processor with those that hold them.
So a short job starts at once on a busy worker, and the long ones are only slowed while it lasts.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from ordfit.arrays import Map
from ordfit.inference.run import Stopped
from ordfit.local.locks import acquire, try_lock
from ordfit.store.queue.leases import Lane
from ordfit.worker.workdir import Workdir

Item = TypeVar("Item")
Value = TypeVar("Value")

_POLL_SECONDS = 0.01  # between checks for a core that has become free


class Seat(ExitStack):
    """A core or a lane, which is held until this is closed."""

    lane: Lane | None = None


class Cores:
    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._locks = [workdir.core_lock(core) for core in range(workdir.cores)]

    def take(self) -> Seat | None:
        """Any free core."""
        return next(filter(None, map(_seat, self._locks)), None)

    def take_lane(self, lane: Lane) -> Seat | None:
        if seat := _seat(self._workdir.lane_lock(lane)):
            seat.lane = lane
        return seat

    def move_to_core(self, seat: Seat) -> bool:
        """Exchange a lane for a core, if one is free."""
        if core := self.take():
            seat.close()
            seat.lane = None
            seat.enter_context(core)
        return core is not None

    @contextmanager
    def recalling(self) -> Iterator[None]:
        """Meanwhile borrowed cores come back, and none is lent."""
        descriptor = os.open(self._workdir.recall_lock, os.O_RDONLY)
        try:
            acquire(descriptor, math.inf, shared=True)
            yield
        finally:
            os.close(descriptor)

    @property
    def is_recalled(self) -> bool:
        with try_lock(self._workdir.recall_lock) as free:
            return not free

    def mapper(self, stop: threading.Event, most_cores: int | None = None) -> Map:
        """`Run.map` for one job, which holds a seat. Its calls, nested ones too, share `most_cores`."""
        spare = min(most_cores or len(self._locks), len(self._locks)) - 1
        loans = threading.Semaphore(spare)

        def borrow() -> Seat | None:
            if not loans.acquire(blocking=False):
                return None
            if not self.is_recalled and (loan := self.take()):
                loan.callback(loans.release)
                return loan
            loans.release()
            return None

        def parallel_map(function: Callable[[Item], Value], items: Sequence[Item], /) -> list[Value]:
            return _ParallelMap(self, stop, function, items).run(borrow if spare else None)

        return parallel_map


def _seat(lock: Path) -> Seat | None:
    with Seat() as seat:
        return seat.pop_all() if seat.enter_context(try_lock(lock)) else None


class _ParallelMap(Generic[Item, Value]):
    """One call of `map`. After an error no item starts, and it is raised once the others have ended."""

    def __init__(
        self, cores: Cores, stop: threading.Event, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> None:
        self._cores, self._stop, self._function, self._items = cores, stop, function, items
        self._pending = deque(range(len(items)))
        self._results: dict[int, Value] = {}
        self._errors: list[BaseException] = []
        self._all_started = threading.Event()
        self._threads: list[threading.Thread] = []

    def run(self, borrow: Callable[[], Seat | None] | None) -> list[Value]:
        if len(self._items) > 1 and borrow:
            self._start_thread(self._borrow_idle_cores, borrow)
        self._catch_errors(self._run_items, lambda: False)
        self._all_started.set()
        for thread in self._threads:  # the first thread starts all the others, so none is missed
            thread.join()
        if self._errors:
            raise self._errors[0]
        return [self._results[index] for index in range(len(self._items))]

    def _borrow_idle_cores(self, borrow: Callable[[], Seat | None]) -> None:
        while self._pending:
            for _ in range(len(self._pending)):
                if not (loan := borrow()):
                    break
                self._start_thread(self._run_items_on_loan, loan)
            if self._all_started.wait(_POLL_SECONDS):
                return

    def _run_items_on_loan(self, loan: Seat) -> None:
        with loan:
            self._run_items(lambda: self._cores.is_recalled)

    def _run_items(self, must_return_core: Callable[[], bool]) -> None:
        while not must_return_core():
            try:
                index = self._pending.popleft()
            except IndexError:
                return
            if self._stop.is_set():
                raise Stopped
            self._results[index] = self._function(self._items[index])

    def _start_thread(self, target: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=self._catch_errors, args=(target, *arguments), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _catch_errors(self, target: Callable[..., None], *arguments: object) -> None:
        try:
            target(*arguments)
        except BaseException as error:
            self._pending.clear()
            self._errors.append(error)
