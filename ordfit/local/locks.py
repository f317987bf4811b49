"""Locks on files, which the kernel frees when their last holder dies.

These are bare descriptors, because a lock here must be able to pass to a child and stay held by it.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Locked(Exception):
    """Another process holds the lock."""


@contextmanager
def held(path: Path, patience: float = 0.0) -> Iterator[int]:
    """Lock the file and give its descriptor, or raise Locked after `patience` seconds."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + patience
        while not try_lock(descriptor, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise Locked(path)
            time.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)  # an explicit unlock would take the lock from the children too


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
