"""Spreading work that holds the GIL over the worker's cores, with a process for each borrowed one."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from ordfit.arrays import Answer, Item, chunks
from ordfit.inference.run import Run, Stopped
from ordfit.local.helper import Helper

_BATCH_SECONDS = 0.5  # the longest that a borrowed core should keep its owner waiting
_WORTHWHILE_SECONDS = 3.0  # of work that is left: a process takes a second or two to start
_TIMED_ITEMS = 5
_TIMED_SECONDS = 1.0

_function: Callable[[Any], Any]  # set in each helper


def map_in_processes(
    prepare: Callable[[threading.Event], Callable[[Item], Answer]],
    items: Sequence[Item],
    run: Run,
    progress: Callable[[float], None],
) -> list[Answer]:
    """Each process calls `prepare` once, with the event that stops it, for the function to map.

    `prepare`, the items and the answers are pickled. The first few are timed, to size the batches.
    """
    function, done, lock = prepare(run.stop), 0, threading.Lock()

    def count(finished: int) -> None:
        nonlocal done
        with lock:
            done += finished
            progress(done / len(items))

    def here(item: Item) -> Answer:
        run.check()
        answer = function(item)
        count(1)
        return answer

    answers, started = list[Answer](), time.perf_counter()
    for item in items[:_TIMED_ITEMS]:
        answers.append(here(item))
        if time.perf_counter() - started > _TIMED_SECONDS:
            break
    seconds_each, rest = (time.perf_counter() - started) / len(answers), items[len(answers) :]
    if seconds_each * len(rest) < _WORTHWHILE_SECONDS:
        return [*answers, *map(here, rest)]

    own_thread, idle, every = threading.current_thread(), list[Helper](), list[Helper]()

    def batch(some: slice) -> list[Answer]:
        if threading.current_thread() is own_thread:
            try:
                return [*map(here, rest[some])]
            except Stopped:
                for helper in every:
                    helper.kill()
                raise
        with lock:
            spare = idle.pop() if idle else None
        if spare is None:
            every.append(spare := Helper(partial(_prepare, prepare)))
        found = spare.call(partial(_apply, rest[some]))
        idle.append(spare)
        count(len(found))
        return found

    try:
        batches = run.map(batch, list(chunks(len(rest), values=int(_BATCH_SECONDS / seconds_each))))
    finally:
        for helper in every:
            helper.close()
    return [*answers, *(answer for found in batches for answer in found)]


def _prepare(prepare: Callable[[threading.Event], Callable[[Any], Any]]) -> None:
    global _function
    _function = prepare(threading.Event())  # a helper is stopped by being killed
    threadpool_limits(1)


def _apply(items: Sequence[Any]) -> list[Any]:
    return [*map(_function, items)]
