"""What a fit needs from the worker that runs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Lock

from ordfit.arrays import Map

_DIGITS = 9  # of a sum of fractions, so that the pieces add up to exactly 1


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

    def pieces(self, phase: str, count: int) -> Callable[[], "Run"]:
        """Makes a `Run` for each of so many equal pieces, whose own fractions add up to this one's."""
        total, lock = 0.0, Lock()

        def piece() -> Run:
            own = 0.0

            def report(_phase: str, fraction: float) -> None:
                nonlocal total, own
                with lock:
                    total, own = total + max(fraction - own, 0), max(fraction, own)
                    self.report(phase, min(round(total / count, _DIGITS), 1))

            return replace(self, report=report)

        return piece


def stopping_point(parallel_map: Map) -> Callable[[], None]:
    """`Run.check`, for code that has only the run's `map`, every call of which is a chance to stop."""

    def check() -> None:
        list(parallel_map(bool, [None]))

    return check
