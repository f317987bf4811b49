"""The faults. Each sets up its victim, strikes at a seeded moment, and leaves the cluster whole again."""

import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil
from redis import Redis

from ordfit.local.toolchain import STAN
from ordfit.store.queue.wakeups import QUEUE, Waker
from tests.chaos.callers import CHEAP, Callers, Ticket
from tests.chaos.cluster import Cluster, Role
from tests.support.jobs import FINAL
from tests.support.processes import alive, chains, family, named, signal_all, survivors
from tests.support.waiting import eventually

# Runs a command with a small disk as its temporary directory, in a mount namespace that ends with it.
SMALL_DISK = (
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount -t tmpfs -o size=16m scratch "$TMPDIR" && exec "$@"',
    "sh",
)


@dataclass(frozen=True)
class Victim:
    ticket: Ticket
    worker: Role
    task: psutil.Process
    chain: psutil.Process
    attempt: int


@dataclass(frozen=True)
class Stage:
    cluster: Cluster
    callers: Callers
    random: Random
    finish_compile: bool = False  # which takes minutes

    def pause(self, longest=0.3):
        time.sleep(self.random.uniform(0, longest))

    def sampling(self, ticket, attempt=1):
        """The job, caught with a chain running, at this attempt or a later one. None if it ends first."""

        def caught():
            job = self.callers.read(ticket)
            if job["status"] in FINAL:
                return [None]
            if job["attempt"] >= attempt and (holder := self.cluster.task_of(ticket.id)):
                return [
                    Victim(ticket, *holder, chain, job["attempt"]) for chain in chains(family(holder[1].pid))
                ]
            return None

        return eventually(caught, 900)[0]

    def victim(self, kind, on=None):
        """A new job that is sampling, on a given worker or any. Misses hold the other workers' cores."""
        misses = []
        while not (victim := self.sampling(ticket := self.callers.submit(kind))) or on not in (
            None,
            victim.worker,
        ):
            misses.append(ticket)
        for ticket in misses:
            self.callers.cancel(ticket)
        return victim

    def held_victim(self, on=None):
        """A job that would end soon, with its chain paused so that it cannot end before the fault."""
        while True:
            victim = self.victim("long", on)
            signal_all([victim.chain], signal.SIGSTOP)
            if alive(victim.chain):
                return victim

    def runs_again(self, victim, attempt):
        """See an endless job taken up again, and then end it."""
        again = self.sampling(victim.ticket, attempt)
        assert again, self.callers.read(victim.ticket)
        assert again.attempt == attempt
        self.callers.cancel(victim.ticket)
        self.cluster.orphans += survivors([again.chain])


def kill_task(stage, task):
    processes = family(task.pid)
    task.kill()
    stage.cluster.orphans += survivors(processes)


def kill_worker(stage):
    """Another worker takes over, while this one is still down."""
    victim = stage.victim("endless")
    stage.pause()
    victim.worker.end()
    stage.runs_again(victim, victim.attempt + 1)
    victim.worker.start()


def kill_task_process(stage):
    victim = stage.victim("endless")
    stage.pause()
    kill_task(stage, victim.task)
    stage.runs_again(victim, victim.attempt + 1)


def kill_power_job(stage):
    """With any helpers that it has on borrowed cores. The next attempt must give the same figures."""
    ticket = stage.callers.submit("long power")
    eventually(lambda: stage.callers.read(ticket)["progress"]["fraction"] > 0.1, 900)
    if holder := stage.cluster.task_of(ticket.id):
        kill_task(stage, holder[1])
    stage.callers.wait(ticket)


def kill_chain(stage):
    victim = stage.held_victim()
    stage.pause()
    victim.chain.kill()
    assert stage.callers.wait(victim.ticket)["attempt"] > victim.attempt


def kill_api(stage):
    """The other API serves meanwhile."""
    victim, api = stage.victim("long"), stage.random.choice(stage.cluster.apis)
    stage.pause()
    api.end()
    stage.callers.wait(stage.callers.submit("cumulative"))
    stage.callers.wait(victim.ticket)
    api.start()


def freeze_worker(stage):
    """It wakes to find its job taken over, with a chain that is about to deliver a second result."""
    victim = stage.victim("long")
    stage.pause()
    processes = victim.worker.family()
    signal_all(processes, signal.SIGSTOP)
    try:
        stage.sampling(victim.ticket, victim.attempt + 1)
        if stage.random.random() < 0.5:
            stage.callers.wait(victim.ticket)
    finally:
        signal_all(processes, signal.SIGCONT)


def terminate_worker(stage):
    victim = stage.victim("endless")
    stage.pause()
    assert victim.worker.end(signal.SIGTERM) == 0
    stage.runs_again(victim, victim.attempt)
    victim.worker.start()


def poison_job(stage):
    """A job whose process dies at every attempt, as one does that needs more memory than there is."""
    victim = stage.victim("endless")
    ticket = victim.ticket
    ticket.may_end = {"failed"}
    while victim:
        stage.pause()
        kill_task(stage, victim.task)
        victim = stage.sampling(ticket, victim.attempt + 1)
    job = stage.callers.read(ticket)
    assert (job["status"], job["attempt"], job["error"]["code"]) == ("failed", 3, "worker_lost")


def restart_redis(stage):
    """Jobs also run while it is away."""
    stage.pause()
    stage.cluster.redis.end()
    stage.callers.wait(stage.callers.submit("short"))
    stage.cluster.redis.start()
    _wake_up_is_taken(stage.cluster)


def empty_redis(stage):
    with Redis.from_url(stage.cluster.redis_url) as redis:
        for kind in CHEAP:
            stage.callers.submit(kind)
            redis.flushall()
            stage.pause(0.1)
    _wake_up_is_taken(stage.cluster)


def deliver_twice(stage):
    stage.victim("long")
    for kind in CHEAP:
        stage.callers.submit(kind)
        _wake_up_is_taken(stage.cluster, copies=2)


def _wake_up_is_taken(cluster, copies=1):
    """Catch a real message in another Redis database, put it on the queue, and see the workers consume it."""
    aside = cluster.redis_url.removesuffix("/0") + "/1"
    waker = Waker(aside)
    with Redis.from_url(aside) as trap, Redis.from_url(cluster.redis_url) as redis:
        waker.wake()
        message = eventually(lambda: trap.rpop(QUEUE))
        waker.close()
        redis.lpush(QUEUE, *[message] * copies)
        eventually(lambda: message not in redis.lrange(QUEUE, 0, -1), 300)


def restart_postgres(stage, number=signal.SIGINT):
    stage.victim("long")
    stage.pause()
    stage.cluster.postgres.end(number)
    stage.pause(1.5)
    stage.cluster.postgres.start()


def kill_postgres(stage):
    restart_postgres(stage, signal.SIGKILL)


def kill_everything(stage):
    cluster = stage.cluster
    stage.victim("long")
    stage.pause()
    cluster.kill_everything()
    cluster.start([cluster.postgres, cluster.redis])
    cluster.start([*cluster.apis, *cluster.workers])


def race_with_completion(stage):
    """Cancels and deletes, spread over the time that such a job was just seen to take."""
    callers = stage.callers
    for kind, races in (("cumulative", 12), ("short", 4)):
        ticket, started = callers.submit(kind), time.monotonic()
        callers.wait(ticket)
        seconds = min(time.monotonic() - started, 1)
        for act in [callers.cancel, callers.delete] * (races // 2):
            ticket = callers.submit(kind)
            stage.pause(1.5 * seconds)
            act(ticket)


def can_mount_a_small_disk(directory):
    with suppress(FileNotFoundError):
        variables = {"TMPDIR": str(directory), "PATH": "/usr/bin:/bin"}
        return subprocess.run([*SMALL_DISK, "true"], env=variables, capture_output=True).returncode == 0
    return False


def fill_scratch_disk(stage):
    """The job goes to a worker with room, and this one takes jobs again once it has some."""
    worker = stage.cluster.new_worker(f"worker-small-{stage.random.getrandbits(24):x}", wrapper=SMALL_DISK)
    worker.start()
    disk = Path(f"/proc/{worker.child.process.pid}/root{worker.disk}/tmp")
    assert shutil.disk_usage(disk).total == 16 << 20  # and not the real disk
    victim = stage.held_victim(on=worker)
    with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 20))
    victim.chain.resume()
    assert stage.callers.wait(victim.ticket)["attempt"] > victim.attempt
    (disk / "ballast").unlink()
    stage.callers.cancel(stage.victim("endless", on=worker).ticket)
    eventually(lambda: not list(disk.glob("*/job-*")))
    stage.cluster.retire(worker)


def kill_first_start(stage):
    """Kill a new worker while it installs, and again while it compiles. Each time it must begin afresh."""
    cluster = stage.cluster
    worker = cluster.new_worker(f"worker-new-{stage.random.getrandbits(24):x}", installed=False)
    prefix = STAN.prefix(worker.disk / "cache")

    def compiling():
        return named(worker.family(), "cc1plus") and list(prefix.parent.glob("programs/*.build"))

    for moment in (prefix.with_suffix(".downloads").exists, compiling):
        worker.start()
        eventually(moment, 900)
        stage.pause(1)
        worker.end()
        # Or the newcomer might take the same job at each start, and rightly use up its attempts.
        eventually(lambda: not cluster.query("SELECT 1 FROM jobs WHERE finished_at IS NULL"), 900)
    worker.start()
    eventually(compiling, 900)
    assert not list(prefix.parent.glob("*.downloads"))
    if stage.finish_compile:
        eventually(lambda: not list(prefix.parent.glob("programs/*.build")), 1800)
        ticket = stage.victim("long", on=worker).ticket
        ticket.own_build = True
        stage.callers.wait(ticket)
    cluster.retire(worker)
    shutil.rmtree(prefix.parent)


PORTABLE = (
    kill_worker,
    kill_task_process,
    kill_power_job,
    kill_chain,
    kill_api,
    freeze_worker,
    terminate_worker,
    poison_job,
    restart_redis,
    empty_redis,
    deliver_twice,
    restart_postgres,
    kill_postgres,
    kill_everything,
    race_with_completion,
    kill_first_start,
)
ALL = (*PORTABLE, fill_scratch_disk)
