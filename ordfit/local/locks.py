"""File locks (flock), which the kernel releases when their last holder dies.

The filelock package serves where a lock only guards an install. These are for what it does not do: locks
that child processes inherit, and probing a file or directory without creating it.
"""

import fcntl
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_POLL_SECONDS = 0.02


class Locked(Exception):
    """Another process holds the lock."""


def acquire(descriptor: int, timeout: float = 0.0, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed. Return whether that succeeded within `timeout` seconds."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if timeout == math.inf else fcntl.LOCK_NB)
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, mode)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        else:
            return True


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Lock an existing file or directory for the block, and yield whether that succeeded."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        yield acquire(descriptor)
    finally:
        # Closing is not enough: a child that is between fork and exec shares the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def inheritable_lock(path: Path, timeout: float = 0.0) -> Iterator[int]:
    """Create and lock the file, or raise Locked. A child given the yielded descriptor keeps the lock."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not acquire(descriptor, timeout):
            raise Locked(path)
        yield descriptor
    finally:
        os.close(descriptor)  # an explicit unlock would release the children's lock too
