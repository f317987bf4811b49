"""A worker's directory under the scratch disk: its locks, and a directory for each running job.

The kernel drops a lock when its process dies, however it dies. So a core is never lost to a killed
process, and a home that nobody has locked is a leftover.
"""

import fcntl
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

_PREFIX = "ordfit-worker-"
_LEAST_FREE_BYTES = 4 << 20


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[bool]:
    """Hold the lock on a file or directory, and say whether it was to be had."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            try:
                yield True
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child between fork and exec shares the descriptor
    finally:
        os.close(descriptor)


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass(frozen=True)
class Home:
    root: Path
    worker: str  # its id
    pid: int  # of its main process
    cores: int

    @classmethod
    def new(cls, root: Path, cores: int) -> Self:
        return cls(root.absolute(), secrets.token_hex(6), os.getpid(), cores)

    @property
    def path(self) -> Path:
        return self.root / f"{_PREFIX}{self.worker}"

    def core_lock(self, core: int) -> Path:
        return self.path / f"core-{core}"

    def turn_lock(self, core: int) -> Path:
        """Held by the core's own process while it uses the core or waits for it."""
        return self.path / f"turn-{core}"

    @property
    def last_attempt_lock(self) -> Path:
        return self.path / "last-attempt"

    def occupy(self) -> None:
        """Make the directory, and lock it for the life of the process so that no worker sweeps it up."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700)
        fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_EX)
        for lock in self._locks():
            lock.touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _locks(self) -> list[Path]:
        cores = range(self.cores)
        return [*map(self.core_lock, cores), *map(self.turn_lock, cores), self.last_attempt_lock]

    def refresh(self) -> bool:
        """Keep cleaners of old temporary files away, and say whether the locks are still there."""
        try:
            for lock in self._locks():
                os.utime(lock)
        except FileNotFoundError:
            return False
        return True

    def close(self) -> None:
        """Tell the task processes to hand back their jobs and take no more."""
        with suppress(OSError):  # then they finish their jobs instead
            (self.path / "closing").touch()

    @property
    def closing(self) -> bool:
        return (self.path / "closing").exists()

    @property
    def full(self) -> bool:
        return shutil.disk_usage(self.path).free < _LEAST_FREE_BYTES

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty directory for the job of the calling process."""
        path = self.path / f"job-{os.getpid()}-{secrets.token_hex(4)}"
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def sweep(self) -> set[str]:
        """Remove what killed processes left on this disk, and return the ids of the dead workers."""
        for path in self.path.glob("job-[0-9]*-*"):
            if not is_alive(int(path.name.split("-")[1])):
                shutil.rmtree(path, ignore_errors=True)
        dead = set()
        for path in self.root.glob(f"{_PREFIX}{'[0-9a-f]' * 12}"):
            # A home gets its files once it is locked. It may also be another user's, or just removed.
            with suppress(OSError):
                if any(path.iterdir()):
                    with locked(path) as abandoned:
                        if abandoned:
                            dead.add(path.name.removeprefix(_PREFIX))
                            shutil.rmtree(path, ignore_errors=True)
        return dead

    def holder(self, pid: int) -> str:
        """The name under which a task process holds leases and connections."""
        return f"ordfit worker {self.worker}/{pid}"

    def is_own(self, holder: str) -> bool:
        return holder.startswith(f"ordfit worker {self.worker}/")

    def has_died(self, holder: str, dead_workers: set[str]) -> bool:
        """Whether this machine knows the holder to be dead, which spares waiting for its lease."""
        match = re.fullmatch(r"ordfit worker (\w+)/(\d+)", holder)
        if not match:
            return False
        return not is_alive(int(match[2])) if match[1] == self.worker else match[1] in dead_workers
