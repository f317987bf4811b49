"""Waiting for what other processes do."""

import time


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only ends a hang: it is far above any honest wait."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {seconds} s"
        time.sleep(0.05)
    return value
