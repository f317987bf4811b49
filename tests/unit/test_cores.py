import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ordfit.inference.run import Stopped
from ordfit.worker.cores import Cores
from ordfit.worker.workdir import Workdir
from tests.support.waiting import eventually


@pytest.fixture
def workdir(tmp_path):
    workdir = Workdir.new(tmp_path, cores=3)
    workdir.create()
    return workdir


def job(workdir, function, items, stop=None, most_cores=None):
    cores = Cores(workdir)
    with cores.recalling():
        seat = eventually(cores.take)
    with seat:
        return cores.mapper(stop or threading.Event(), most_cores)(function, items)


def test_a_lone_job_uses_every_core_and_keeps_the_order(workdir):
    all_three = threading.Barrier(3, timeout=60)

    def item(n):
        all_three.wait()
        return n * n

    assert job(workdir, item, range(6)) == [0, 1, 4, 9, 16, 25]


def test_items_of_all_jobs_never_outnumber_the_cores(workdir):
    running, seen = set(), []

    def item(name):
        running.add(name)
        seen.append(len(running))
        time.sleep(0.002)
        running.remove(name)

    def jobs_of(core):
        for size in (1 + 20 * core, 2, 7, 0, 3):
            job(workdir, lambda n: job_part(core, n), range(size))

    def job_part(core, n):
        Cores(workdir).mapper(threading.Event())(item, [(core, n, 0), (core, n, 1)])  # a map within a map

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(jobs_of, range(3)))
    assert len(seen) == 2 * (63 + 3 * 12)
    assert max(seen) <= 3


def test_an_error_is_raised_only_once_the_other_items_have_ended(workdir):
    together, ended = threading.Barrier(3, timeout=60), []

    def item(n):
        together.wait()
        if n == 0:
            raise ZeroDivisionError
        time.sleep(0.05)
        ended.append(n)

    with pytest.raises(ZeroDivisionError):
        job(workdir, item, range(3))
    assert sorted(ended) == [1, 2]
    held = [Cores(workdir).take() for _ in range(3)]
    assert all(held)


def test_a_job_keeps_to_its_most_cores_even_in_a_map_within_a_map(workdir):
    cores, running, seen, pair = Cores(workdir), set(), [], threading.Barrier(2, timeout=60)
    parallel_map = cores.mapper(threading.Event(), most_cores=2)

    def inner(name):
        running.add(name)
        seen.append(len(running))
        time.sleep(0.02)
        running.remove(name)

    def outer(n):
        pair.wait()
        parallel_map(inner, [(n, m) for m in range(4)])

    with cores.take():
        parallel_map(outer, range(2))
    assert len(seen) == 8 and max(seen) <= 2


def test_a_job_in_a_lane_frees_it_when_it_moves_to_a_core(workdir):
    cores = Cores(workdir)
    taken, seat = [cores.take() for _ in range(3)], cores.take_lane("short")
    assert not cores.move_to_core(seat) and not cores.take_lane("short")
    taken[0].close()
    assert cores.move_to_core(seat) and seat.lane is None
    assert cores.take_lane("short") and not cores.take()
    seat.close()
    assert cores.take()


def test_no_item_starts_after_a_stop(workdir):
    stop, started = threading.Event(), []
    with pytest.raises(Stopped):
        job(workdir, lambda n: (stop.set(), started.append(n)), range(100), stop)
    assert len(started) <= 3


def test_only_the_directories_of_dead_workers_are_swept(workdir, tmp_path):
    dead, bystander = Workdir.new(tmp_path, 1), tmp_path / "ordfit-worker-notes"
    for path in (dead.path, bystander):
        (path / "job-1-a").mkdir(parents=True)
    with workdir.job_directory() as scratch:
        assert workdir.remove_leftovers() == {dead.worker}
        assert scratch.exists()
    assert set(tmp_path.iterdir()) == {workdir.path, bystander}
