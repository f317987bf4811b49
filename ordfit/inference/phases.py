"""The phases of a fit: their timings, and the progress that they add up to."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock

from ordfit.arrays import Answer, Item
from ordfit.inference.run import Run

_HALFWAY_STEPS = 20  # of a search, after which its phase shows as half done


def one_step(steps: float) -> float:
    return steps


def ever_nearer(steps: float) -> float:
    """For work whose number of steps is not known beforehand."""
    return steps / (steps + _HALFWAY_STEPS)


class Phases:
    """Times each phase, and turns its progress into the job's, which never goes back."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._started = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._done = 0.0
        self._lock = Lock()

    @property
    def timings(self) -> dict[str, float]:
        seconds = {**self._seconds, "total": time.perf_counter() - self._started}
        return {phase: round(value, 4) for phase, value in seconds.items()}

    @contextmanager
    def phase(
        self, name: str, share: float, by_steps: Callable[[float], float] | None = None
    ) -> Iterator[Run]:
        """A `Run` whose fractions cover this share of what is left, since reruns cannot be foreseen.
        The shares are rough, and move only the progress bar.

        Each item of its `map` is a chance to stop. A phase that reports no progress itself gives `by_steps`,
        its fraction after so many steps. A step is one call of `map`, of which each item is an equal part.
        """
        start, width, steps = self._done, share * (1 - self._done), 0.0

        def report(phase: str, fraction: float) -> None:
            with self._lock:
                self._done = max(self._done, start + width * fraction)
                self._run.report(name if phase == "sampling" else phase, self._done)

        def parallel_map(function: Callable[[Item], Answer], items: Sequence[Item], /) -> Iterable[Answer]:
            def call(item: Item) -> Answer:
                nonlocal steps
                self._run.check()
                answer = function(item)
                if by_steps:
                    with self._lock:
                        steps += 1 / len(items)
                    report(name, min(by_steps(steps), 1))
                return answer

            return self._run.map(call, items)

        self._run.check()
        report(name, 0)
        began = time.perf_counter()
        try:
            yield replace(self._run, report=report, map=parallel_map)
        finally:
            self._seconds[name] += time.perf_counter() - began
        self._done = start + width
