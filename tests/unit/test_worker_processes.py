"""Work that is spread over processes."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from ordfit.worker import processes
from tests.support.runs import job_run


def prepare(stop):
    return lambda number: (12 // number, os.getpid())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Its own thread takes the last batch, and a borrowed core all the others. A batch is one item."""
    monkeypatch.setattr(processes, "_WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(processes, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(processes, "_TIMED_ITEMS", 1)

    def on_two_cores(function, items):
        with ThreadPoolExecutor(1) as borrowed:
            return [*borrowed.map(function, items[:-1]), function(items[-1])]

    return replace(job_run(tmp_path), map=on_two_cores)


def test_answers_keep_their_order_and_no_process_is_left(run):
    fractions = []
    values, pids = zip(*processes.map_in_processes(prepare, [1, 2, 3, 4], run, fractions.append), strict=True)
    assert values == (12, 6, 4, 3) and fractions == [0.25, 0.5, 0.75, 1]
    assert pids[0] == pids[3] == os.getpid() != pids[1] == pids[2]
    assert not psutil.pid_exists(pids[1])


def test_an_error_in_another_process_is_raised_as_itself(run):
    with pytest.raises(ZeroDivisionError):
        processes.map_in_processes(prepare, [1, 0, 3], run, lambda fraction: None)
