"""A worker's directory on the scratch disk: its lock files, and a subdirectory for each running job.

The kernel releases a lock when its process dies, however it dies. So a killed process never keeps a core,
and an unlocked directory belongs to a dead worker.
"""

import math
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from ordfit.local.locks import acquire, try_lock
from ordfit.store.queue.leases import LANES, Lane

_PREFIX = "ordfit-worker-"
_WORKER_ID_BYTES = 6
_MIN_FREE_BYTES = 4 << 20  # with less, the disk counts as full


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass(frozen=True)
class Workdir:
    root: Path
    worker: str  # the worker's id
    pid: int  # of the worker's main process
    cores: int

    @classmethod
    def new(cls, root: Path, cores: int) -> Self:
        return cls(root.absolute(), secrets.token_hex(_WORKER_ID_BYTES), os.getpid(), cores)

    @property
    def path(self) -> Path:
        return self.root / f"{_PREFIX}{self.worker}"

    @property
    def task_processes(self) -> int:
        return self.cores + len(LANES)

    def core_lock(self, core: int) -> Path:
        return self.path / f"core-{core}"

    def lane_lock(self, lane: Lane) -> Path:
        return self.path / f"lane-{lane}"

    @property
    def recall_lock(self) -> Path:
        """Shared by the processes that wait for a core."""
        return self.path / "recall"

    @property
    def lookout_lock(self) -> Path:
        """Held by the one of those processes that watches the queue."""
        return self.path / "lookout"

    @property
    def last_attempt_lock(self) -> Path:
        return self.path / "last-attempt"

    def create(self) -> None:
        """Make the directory, and lock it for the life of the process so that no other worker removes it."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700)
        acquire(os.open(self.path, os.O_RDONLY), timeout=math.inf)
        for lock in self._locks():
            lock.touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _locks(self) -> list[Path]:
        seats = [*map(self.core_lock, range(self.cores)), *map(self.lane_lock, LANES)]
        return [*seats, self.recall_lock, self.lookout_lock, self.last_attempt_lock]

    def touch_locks(self) -> bool:
        """Stop tmp cleaners from deleting the lock files as old. Return whether they still exist."""
        try:
            for lock in self._locks():
                os.utime(lock)
        except FileNotFoundError:
            return False
        return True

    def request_shutdown(self) -> None:
        """Tell the task processes to hand back their jobs and take no more."""
        with suppress(OSError):  # if this fails, they finish their jobs instead
            (self.path / "shutdown").touch()

    @property
    def shutdown_requested(self) -> bool:
        return (self.path / "shutdown").exists()

    @property
    def disk_full(self) -> bool:
        return shutil.disk_usage(self.path).free < _MIN_FREE_BYTES

    @contextmanager
    def job_directory(self) -> Iterator[Path]:
        """An empty directory for the job of the calling process."""
        path = self.path / f"job-{os.getpid()}-{secrets.token_hex(4)}"
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def remove_leftovers(self) -> set[str]:
        """Remove what killed processes left on this disk, and return the ids of the dead workers."""
        for path in self.path.glob("job-[0-9]*-*"):
            if not is_alive(int(path.name.split("-")[1])):
                shutil.rmtree(path, ignore_errors=True)
        dead = set()
        for path in self.root.glob(f"{_PREFIX}{'[0-9a-f]' * 2 * _WORKER_ID_BYTES}"):
            with suppress(OSError):  # it may be another user's, or have just been removed
                if any(path.iterdir()):  # an empty one is being created, and may not be locked yet
                    with try_lock(path) as abandoned:
                        if abandoned:
                            dead.add(path.name.removeprefix(_PREFIX))
                            shutil.rmtree(path, ignore_errors=True)
        return dead

    def lease_holder(self, pid: int) -> str:
        """The name under which a task process holds leases and connections."""
        return f"ordfit worker {self.worker}/{pid}"

    def owns(self, holder: str) -> bool:
        return holder.startswith(f"ordfit worker {self.worker}/")

    def is_dead(self, holder: str, dead_workers: set[str]) -> bool:
        """Whether this machine knows the holder to be dead, so that its lease need not expire first."""
        match = re.fullmatch(r"ordfit worker (\w+)/(\d+)", holder)
        if not match:
            return False
        return not is_alive(int(match[2])) if match[1] == self.worker else match[1] in dead_workers
