"""The life of a job in real worker processes, with a fit that follows a script."""

import json
import signal
import sys
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
from redis import Redis

from ordfit.local.locks import try_lock
from ordfit.local.processes import Child, Command
from ordfit.settings import Settings
from ordfit.store.queue import batches, jobs, parts, workers
from ordfit.store.queue.wakeups import QUEUE, Waker
from ordfit.worker.reconciler import Reconciler
from ordfit.worker.workdir import Workdir, is_alive
from tests.support import waiting
from tests.support.service import environment
from tests.support.store import drop_connections, new, sql, submit

eventually = partial(waiting.eventually, seconds=25)
NEVER = 3600  # as `reconcile_seconds`, it leaves wake-ups as the only way for a job to start


def is_held(path):
    with try_lock(path) as free:
        return not free


class Gate:
    """A chain of the scripted fit, which runs until it is opened."""

    def __init__(self, path):
        self.path = path

    @property
    def pid(self):
        try:
            return int(Path(f"{self.path}.running").read_text() or 0)
        except FileNotFoundError:
            return None

    def running(self):
        return eventually(lambda: self.pid)

    def open(self):
        self.path.touch()


class Queue:
    def __init__(self, database, waker, directory):
        self.database, self.waker = database, waker
        self.gates = [Gate(directory / f"gate-{n}") for n in range(6)]

    def submit(self, *gates, duration="long", **script):
        design = json.dumps({"gates": [str(gate.path) for gate in gates], **script}).encode()
        job = submit(self.database, design=design, duration=duration)
        self.waker.wake()
        return job.id

    def when(self, id, wanted):
        return eventually(lambda: wanted(job := self.database.read(jobs.get, "ann", id)) and job)

    def ended(self, id):
        return self.when(id, lambda job: job.finished)


@pytest.fixture
def queue(database, backends, tmp_path):
    with closing(Waker(backends.redis_url)) as waker:
        yield Queue(database, waker, tmp_path)


@contextmanager
def worker(directory, **settings):
    settings = {"cores": 2, "scratch_dir": directory / "scratch", "reconcile_seconds": 0.1, **settings}
    arguments = [sys.executable, "-m", "tests.support.scripted_worker"]
    root = Path(__file__).parents[3]
    child = Child(Command("worker", arguments, environment(**settings), root, log=directory / "worker.log"))
    try:
        yield child
    finally:
        child.stop()
        print(child.command.log.read_text())
    assert all(map(json.loads, child.command.log.read_text().splitlines()))


class TestOnWakeUpsAlone:
    @pytest.fixture(scope="class")
    @staticmethod
    def directory(url, backends, tmp_path_factory):
        directory = tmp_path_factory.mktemp("worker")
        with worker(directory, database_url=url, redis_url=backends.redis_url, reconcile_seconds=NEVER):
            yield directory

    def test_a_job_is_run_and_stored_whole(self, directory, queue):
        gate = queue.gates[0]
        id = queue.submit(gate)
        assert queue.when(id, lambda job: job.phase == "sampling").fraction == 0.5
        pid = gate.running()
        gate.open()
        job = queue.ended(id)
        assert (job.status, job.attempt, job.fraction, json.loads(job.result)) == (
            "succeeded",
            1,
            1,
            {"pid": pid},
        )
        stored = queue.database.read(parts.read, id, ["design", "draws"])
        assert stored["draws"] == stored["design"]
        assert not list(directory.rglob("draws.csv"))

    def test_a_job_is_run_by_its_kind(self, directory, queue):
        known = submit(queue.database, design=b"[1, 2, 3]", kind="sum_of_squares")
        unknown = submit(queue.database, kind="newer")
        queue.waker.wake(2)
        known, unknown = queue.ended(known.id), queue.ended(unknown.id)
        assert (known.kind, known.status, known.result) == ("sum_of_squares", "succeeded", b"14")
        assert (unknown.status, unknown.attempt) == ("failed", 1)
        assert "cannot run jobs of the kind `newer`" in unknown.error.message

    def test_spare_wake_ups_run_nothing_twice(self, directory, queue):
        ids = [queue.submit() for _ in range(10)]
        queue.waker.wake(10)
        assert [queue.ended(id).attempt for id in ids] == [1] * 10
        assert sql(queue.database, "SELECT sum(jobs) FROM tallies") == [(10,)]

    def test_wake_ups_go_on_after_redis_has_lost_everything(self, directory, queue, backends):
        with Redis(unix_socket_path=backends.redis_url.removeprefix("redis+socket://")) as redis:
            redis.flushall()
            redis.client_kill_filter(_type="normal", skipme=True)
        id = queue.submit()
        queue.when(id, lambda job: job.finished or queue.waker.wake())

    def test_an_error_of_the_model_is_not_retried(self, directory, queue):
        job = queue.ended(queue.submit(then="separation"))
        assert (job.status, job.attempt, job.error.code) == ("failed", 1, "separation")

    def test_a_full_disk_is_retried_and_then_named(self, directory, queue):
        job = queue.ended(queue.submit(then="fill the disk"))
        assert (job.attempt, job.error.code) == (3, "scratch_full")

    def test_a_crash_is_retried_and_shows_no_data(self, directory, queue):
        job = queue.ended(queue.submit(then="crash", secret="Mrs Smith"))
        assert (job.attempt, job.error.code) == (3, "internal_error")
        log = (directory / "worker.log").read_text()
        assert "Smith" not in log + job.error.message
        ours = (line for line in map(json.loads, log.splitlines()) if line["logger"].startswith("ordfit"))
        crashes = [line for line in ours if "traceback" in line]
        assert [(line["job"], line["attempt"]) for line in crashes] == [(str(job.id), n) for n in (1, 2, 3)]

    @pytest.mark.parametrize("end", [jobs.cancel, jobs.delete])
    def test_a_cancel_or_delete_stops_the_chains(self, directory, queue, end):
        gates = queue.gates[:2]
        id = queue.submit(*gates)
        [pid] = {gate.running() for gate in gates}
        queue.database.write(end, "ann", id)
        eventually(lambda: not any(gate.pid for gate in gates) and not list(directory.rglob("draws.csv")))
        assert is_alive(pid)

    def test_a_lone_fit_borrows_the_idle_core_and_gives_it_up_to_the_next_job(self, directory, queue):
        a, b, c, d, other = queue.gates[:5]
        lone = queue.submit(a, b, c, d)
        a.running(), b.running()
        second = queue.submit(other)
        eventually(lambda: all(map(is_held, directory.rglob("recall"))))  # a process waits for a core
        a.open(), b.open()
        other.running(), c.running()
        queue.when(second, lambda job: job.phase == "sampling")
        assert not d.pid  # two cores, two chains
        other.open()
        d.running()
        c.open(), d.open()
        assert queue.ended(lone).status == queue.ended(second).status == "succeeded"

    @pytest.mark.parametrize("lone", [True, False], ids=["one long job", "one on each core"])
    def test_short_jobs_pass_long_ones_which_lose_nothing(self, directory, queue, lone):
        a, b, waiting, short = queue.gates[:4]
        long = [queue.submit(a, b)] if lone else [queue.submit(a), queue.submit(b)]
        pids = a.running(), b.running()
        long.append(queue.submit(waiting))
        first = queue.submit(short, duration="short")
        short.running()
        behind = queue.submit(duration="short")
        assert queue.ended(queue.submit(duration="tiny")).status == "succeeded"  # past the short ones too
        assert queue.database.read(jobs.get, "ann", behind).status == "queued"
        short.open()
        assert queue.ended(first).status == queue.ended(behind).status == "succeeded"
        assert (a.pid, b.pid, waiting.pid) == (*pids, None)
        a.open(), b.open(), waiting.open()
        assert [(job.status, job.attempt) for job in map(queue.ended, long)] == [("succeeded", 1)] * len(long)
        assert sql(queue.database, "SELECT DISTINCT outcome FROM tallies") == [("succeeded",)]

    def test_a_short_batch_moves_beside_long_jobs_and_takes_each_core_that_frees(self, directory, queue):
        a, b, *members = queue.gates
        long = queue.submit(a), queue.submit(b)
        a.running(), b.running()
        scripts = [json.dumps({"gates": [str(gate.path)]}).encode() for gate in members]
        queue.database.write(batches.submit, "ann", [new(one, duration="tiny") for one in scripts], 10)
        queue.waker.wake(4)
        members[0].running()
        assert queue.ended(queue.submit(duration="tiny")).status == "succeeded"
        assert not members[1].pid
        a.open(), b.open()
        members[1].running(), members[2].running()
        members[0].open()
        eventually(lambda: not any(map(is_held, directory.rglob("lane-*"))))
        assert not members[3].pid  # the batch has cores now, and leaves the lane to others
        for gate in members:
            gate.open()
        assert [queue.ended(id).attempt for id in long] == [1, 1]
        eventually(lambda: sql(queue.database, "SELECT DISTINCT status FROM jobs") == [("succeeded",)])

    def test_a_process_that_keeps_much_memory_is_replaced_after_its_job(self, directory, queue):
        modest = json.loads(queue.ended(queue.submit()).result)["pid"]
        assert is_alive(modest)
        logged = len((directory / "worker.log").read_text())
        for job in [queue.ended(queue.submit(then="hoard")) for _ in range(2)]:
            assert (job.status, job.attempt) == ("succeeded", 1)
            eventually(lambda job=job: not is_alive(json.loads(job.result)["pid"]))
        assert queue.ended(queue.submit()).status == "succeeded"
        assert '"error"' not in (directory / "worker.log").read_text()[logged:]

    def test_two_last_attempts_never_share_a_worker(self, directory, queue):
        def submit_worn(connection):
            designs = [json.dumps({"gates": [str(gate.path)]}).encode() for gate in queue.gates[:2]]
            ids = [jobs.submit(connection, "ann", new(design), 2).id for design in designs]
            connection.exec_driver_sql("UPDATE jobs SET attempt = 2")
            return ids

        _, second = queue.database.write(submit_worn)
        queue.waker.wake(2)
        queue.gates[0].running()
        assert queue.ended(queue.submit()).status == "succeeded"  # on the other core, ahead of its turn
        assert queue.database.read(jobs.get, "ann", second).status == "queued"
        queue.gates[0].open(), queue.gates[1].open()
        assert queue.ended(second).attempt == 3

    def test_work_in_hand_survives_an_outage_of_postgres(self, directory, queue, backends, url):
        gate = queue.gates[0]
        id = queue.submit(gate)
        gate.running()
        [(name,)] = sql(queue.database, "SELECT current_database()::text")
        with closing(type(queue.database)(backends.database_url)) as server:
            sql(server, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            drop_connections(queue.database)
            gate.open()
            eventually(lambda: not list(directory.rglob("draws.csv")))
            sql(server, "SELECT pg_sleep(0.3)::text")
            sql(server, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        job = queue.ended(id)
        assert (job.status, job.attempt) == ("succeeded", 1)


def test_a_job_that_far_outruns_its_estimate_leaves_the_lane(queue, url, backends, tmp_path):
    long, misjudged = queue.gates[:2]
    with worker(tmp_path, database_url=url, redis_url=backends.redis_url, cores=1, lane_seconds=0.3):
        queue.submit(long)
        long.running()
        id = queue.submit(misjudged, duration="tiny")
        eventually(lambda: sql(queue.database, "SELECT DISTINCT duration FROM jobs") == [("long",)])
        assert queue.database.read(jobs.get, "ann", id).status == "queued"
        long.open(), misjudged.open()
        job = queue.ended(id)
    assert (job.status, job.attempt) == ("succeeded", 1)


def test_with_or_without_redis_a_job_that_kills_its_process_harms_no_other(queue, url, backends, tmp_path):
    socket = backends.redis_url.removeprefix("redis+socket://")
    link = Path(socket).with_name("link")  # Redis is there for the worker only while this link is
    link_url = f"redis+socket://{link}"
    gate = queue.gates[0]
    neighbour = queue.submit(gate)

    def deadly_job_fails_alone():
        job = queue.ended(queue.submit(then="die"))
        assert (job.attempt, job.error.code) == (3, "worker_lost")
        assert queue.ended(queue.submit()).attempt == 1

    with worker(tmp_path, database_url=url, redis_url=link_url, lease_seconds=NEVER) as child:
        gate.running()
        with Redis(unix_socket_path=socket) as redis:
            for _ in ("before Redis was ever reached", "after it was lost"):
                deadly_job_fails_alone()
                eventually(lambda: queue.waker.wake(5) or redis.llen(QUEUE) >= 5)
                link.symlink_to(socket)
                eventually(lambda: redis.llen(QUEUE) == 0)  # so the new processes take tasks
                link.unlink()
                redis.client_kill_filter(_type="normal", skipme=True)
        gate.open()
        assert queue.ended(neighbour).attempt == 1
        eventually(lambda: not list(tmp_path.rglob("draws.csv")))
    assert child.process.returncode == 0


def test_a_job_outlives_sigterm_and_kill_9_of_its_workers(queue, url, backends, tmp_path):
    settings = {"database_url": url, "redis_url": backends.redis_url, "lease_seconds": NEVER}
    gate = queue.gates[0]
    id = queue.submit(gate)

    with worker(tmp_path, **settings) as child:
        gate.running()
        eventually(lambda: queue.database.read(workers.capacity).cores == 2)
    job = queue.database.read(jobs.get, "ann", id)
    assert (child.process.returncode, job.status, job.attempt) == (0, "queued", 0)
    assert queue.database.read(workers.capacity).workers == 0
    assert not list((tmp_path / "scratch").iterdir())

    with worker(tmp_path, **settings) as child:
        gate.running()
        family = psutil.Process(child.process.pid).children(recursive=True)
        child.process.kill()
        eventually(lambda: not any(is_alive(process.pid) for process in family))
    assert list(tmp_path.rglob("draws.csv"))

    gate.open()
    with worker(tmp_path, **settings):
        job = queue.ended(id)
    assert (job.status, job.attempt) == ("succeeded", 2)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(("days", "kept"), [(None, 2), (1e-9, 1)])
def test_the_reconciler_deletes_finished_jobs_only_if_asked_to(database, url, tmp_path, days, kept):
    database.write(jobs.cancel, "ann", submit(database).id)
    submit(database)
    workdir = Workdir.new(tmp_path, cores=1)
    workdir.create()
    with Reconciler(
        Settings(database_url=url, retention_days=days), workdir, {}, stop_worker=pytest.fail
    ).running():
        eventually(lambda: database.read(workers.capacity).workers)
    assert len(database.read(jobs.page, "ann").items) == kept


def test_a_process_frozen_past_its_lease_cannot_overwrite_the_result(queue, url, backends, tmp_path):
    gate = queue.gates[0]
    id = queue.submit(gate)
    with worker(tmp_path, database_url=url, redis_url=backends.redis_url, lease_seconds=0.5) as child:
        frozen = psutil.Process(gate.running())
        frozen.send_signal(signal.SIGSTOP)
        gate.open()
        job = queue.ended(id)
        frozen.send_signal(signal.SIGCONT)
        eventually(lambda: "taken over" in child.command.log.read_text())
    assert job.attempt == 2 and json.loads(job.result)["pid"] != frozen.pid
    assert queue.database.read(jobs.get, "ann", id) == job


def test_the_time_limit_ends_even_a_fit_that_will_not_stop(queue, url, backends, tmp_path):
    heeding, deaf = queue.submit(queue.gates[0]), queue.submit(queue.gates[1], deaf=True)
    with worker(tmp_path, database_url=url, redis_url=backends.redis_url, limits__run_seconds=0.1):
        pid = queue.gates[1].running()
        for job in map(queue.ended, (heeding, deaf)):
            assert (job.attempt, job.error.code) == (1, "time_limit")
            assert job.error.message.endswith("Write a shorter script.")
        eventually(lambda: not is_alive(pid))
        assert queue.ended(queue.submit()).status == "succeeded"
