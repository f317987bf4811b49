"""What a fit needs from the worker that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from ordfit.arrays import Map


class Stopped(Exception):
    """The fit was told to stop, and its chains are gone."""


@dataclass(frozen=True)
class Run:
    """One attempt at one job."""

    scratch: Path  # an empty directory of its own, which the caller removes
    cache: Path  # where the toolchain and the compiled program live
    map: Map  # runs calls in threads, on the job's own core and on any that are spare
    report: Callable[[str, float], None]  # takes the phase and the fraction of the job that is done
    stop: Event  # set on a cancel, a lost lease, a time limit or a shutdown

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped


def stopping_point(parallel_map: Map) -> Callable[[], None]:
    """`Run.check`, for code that has only the run's `map`, every call of which is a chance to stop."""

    def check() -> None:
        list(parallel_map(bool, [None]))

    return check
