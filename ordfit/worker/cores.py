"""Sharing a worker's cores among its jobs.

Each task process has one core of its own, which it holds while it runs jobs. While it is idle, the
others borrow that core for one item at a time, and give it up after the item if its process wants it.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar

from ordfit.sampling.run import Stopped
from ordfit.worker.home import Home, locked

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_LOOK_SECONDS = 0.01  # between looks for a core that has become free


class Cores:
    """The worker's cores, as the process that owns core number `own` sees them."""

    def __init__(self, home: Home, own: int) -> None:
        self._home = home
        self._own = own
        self.others = [(own + step) % home.cores for step in range(1, home.cores)]

    @contextmanager
    def hold(self, worth_waiting: Callable[[], bool]) -> Iterator[bool]:
        """Take the process's own core. If it is lent, wait for it only if `worth_waiting()`."""
        core = self._home.core_lock(self._own)
        with locked(self._home.turn_lock(self._own), wait=True), ExitStack() as stack:
            yield stack.enter_context(locked(core)) or (
                worth_waiting() and stack.enter_context(locked(core, wait=True))
            )

    def is_wanted(self, core: int) -> bool:
        with locked(self._home.turn_lock(core)) as free:
            return not free

    def borrow(self, core: int) -> ExitStack | None:
        """The loan of another process's core, which ends when it is closed, or None."""
        with ExitStack() as loan:
            if not self.is_wanted(core) and loan.enter_context(locked(self._home.core_lock(core))):
                return loan.pop_all()
        return None

    def map(
        self, stop: threading.Event, function: Callable[[Item], Answer], items: Sequence[Item], /
    ) -> list[Answer]:
        """With `stop` bound, this is `Run.map`. The calling thread must be on a core already."""
        return _Spread(self, stop, function, items).answers()


class _Spread(Generic[Item, Answer]):
    """One call of `map`. After an error no item starts, and the first is raised once all have ended."""

    def __init__(
        self, cores: Cores, stop: threading.Event, function: Callable[[Item], Answer], items: Sequence[Item]
    ) -> None:
        self._cores, self._stop, self._function, self._items = cores, stop, function, items
        self._pending = deque(range(len(items)))
        self._answers: dict[int, Answer] = {}
        self._errors: list[BaseException] = []
        self._all_started = threading.Event()
        self._threads: list[threading.Thread] = []

    def answers(self) -> list[Answer]:
        if len(self._items) > 1 and self._cores.others:
            self._start(self._scout)
        self._guarded(self._work, lambda: False)
        self._all_started.set()
        for thread in self._threads:  # the scout is first, so the list is whole once it has ended
            thread.join()
        if self._errors:
            raise self._errors[0]
        return [self._answers[index] for index in range(len(self._items))]

    def _scout(self) -> None:
        while self._pending:
            wanted = len(self._pending)
            for core in self._cores.others:
                if wanted and (loan := self._cores.borrow(core)):
                    wanted -= 1
                    self._start(self._work_on_loan, core, loan)
            if self._all_started.wait(_LOOK_SECONDS):
                return

    def _work_on_loan(self, core: int, loan: ExitStack) -> None:
        with loan:
            self._work(lambda: self._cores.is_wanted(core))

    def _work(self, must_leave: Callable[[], bool]) -> None:
        while not must_leave():
            try:
                index = self._pending.popleft()
            except IndexError:
                return
            if self._stop.is_set():
                raise Stopped
            self._answers[index] = self._function(self._items[index])

    def _start(self, target: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=self._guarded, args=(target, *arguments), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _guarded(self, target: Callable[..., None], *arguments: object) -> None:
        try:
            target(*arguments)
        except BaseException as error:
            self._pending.clear()
            self._errors.append(error)
