"""APIs and workers as on separate machines: they share only Redis, over TCP, and Postgres, over TLS."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import httpx

from ordfit.inference.nuts.program import ensure_program
from ordfit.local import redis
from ordfit.local.conda_environments import ensure_environment
from ordfit.local.processes import Child, Command
from ordfit.local.servers import ensure_programs, socket_directory
from ordfit.local.toolchain import STAN
from tests.support.postgres import NetworkedPostgres, free_port
from tests.support.processes import alive, family, signal_all, survivors
from tests.support.relay import Relay
from tests.support.service import ORDFIT, client, environment, ordfit
from tests.support.waiting import eventually

LEASE_SECONDS = 4


class Role:
    """One process of the cluster. `orphans` collects what outlives it."""

    def __init__(self, name, launch, ready, orphans):
        self.name, self._launch, self._ready, self._orphans = name, launch, ready, orphans
        self.child = None

    def start(self):
        self.child = self._launch()

        def ready():
            assert self.child.alive, self.child.exit_report()
            return self._ready()

        eventually(ready, 300)

    def family(self):
        return family(self.child.process.pid)

    def end(self, number=signal.SIGKILL):
        """Signal the one process, and give its exit status. The rest must go without help."""
        processes = self.family()
        self.child.process.send_signal(number)
        status = self.child.process.wait(120)
        self._orphans += survivors(processes)
        self.child.stop()
        return status


class Cluster:
    def __init__(self, directory, cache, sockets):
        self.directory, self.cache = directory, cache
        self.orphans, self.apis, self.workers = [], [], []
        programs, redis_port = ensure_programs(cache), free_port()
        self.database = NetworkedPostgres(programs, directory, sockets)
        self.database_url, self.query = self.database.url(), self.database.query
        self.redis_url = f"redis://127.0.0.1:{redis_port}/0"
        self.relay = Relay(self.database.port)
        self.distant_worker = None  # the one that reaches Postgres through the relay
        server = self.database.server
        self.postgres = Role("postgres", server.start, server.ready, self.orphans)
        tcp = redis.SETTINGS | {"bind": "127.0.0.1", "port": str(redis_port)}
        server = redis.Redis(programs, directory, sockets / "redis.sock", tcp)
        self.redis = Role("redis", server.start, server.ready, self.orphans)

    @property
    def roles(self):
        return [*self.workers, *self.apis, self.redis, self.postgres]

    def new_api(self, name, **settings):
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        arguments = [*ORDFIT, "api", "--keyless", "--port", str(port)]
        api = self._role(name, arguments, lambda: _answers(url), **settings)
        api.url = url
        self.apis.append(api)
        return api

    def new_worker(self, name, cores=1, installed=True, wrapper=(), **settings):
        """`wrapper` is a command that runs the worker's. Without `installed`, its cache starts empty."""

        def connected():
            names = self.query("SELECT application_name FROM pg_stat_activity")
            return {name.rpartition("/")[2] for (name,) in names} & {str(p.pid) for p in worker.family()}

        worker = self._role(name, [*wrapper, *ORDFIT, "worker"], connected, cores=cores, **settings)
        if installed:
            _furnish(worker.disk / "cache", self.cache)
        self.workers.append(worker)
        return worker

    def retire(self, worker):
        assert worker.end(signal.SIGTERM) == 0
        self.workers.remove(worker)

    def start(self, roles):
        with ThreadPoolExecutor(len(roles)) as pool:
            list(pool.map(Role.start, roles))

    def kill_everything(self):
        processes = [process for role in self.roles for process in role.family()]
        signal_all(processes, signal.SIGSTOP)  # so that none sees another die
        signal_all(processes, signal.SIGKILL)
        for role in self.roles:
            role.end()

    def task_of(self, job):
        """The worker that holds the job and its task process, if it is running."""
        for (holder,) in self.query("SELECT holder FROM jobs WHERE id = %s AND status = 'running'", job):
            for worker in self.workers:
                for process in worker.family():
                    if holder.endswith(f"/{process.pid}") and alive(process):
                        return worker, process
        return None

    def _role(self, name, arguments, ready, **settings):
        disk = self.directory / name
        (disk / "tmp").mkdir(parents=True)
        variables = environment(
            redis_url=self.redis_url,
            cache_dir=disk / "cache",
            lease_seconds=LEASE_SECONDS,
            reconcile_seconds=0.5,
            **{"database_url": self.database_url} | settings,
        )
        command = Command(name, arguments, variables | {"TMPDIR": str(disk / "tmp")}, log=disk / "log")
        role = Role(name, lambda: Child(replace(command, stop_seconds=0)), ready, self.orphans)
        role.disk = disk
        return role


@contextmanager
def running_cluster(directory, cache):
    """Two APIs, and two workers of two cores and one."""
    with running_servers(directory, cache) as cluster:
        ordfit("migrate", database_url=cluster.database_url).check_returncode()
        apis = [cluster.new_api("api-1"), cluster.new_api("api-2")]
        cluster.new_worker("worker-1", cores=2)
        distant = cluster.database.url(cluster.relay.port)
        cluster.distant_worker = cluster.new_worker("worker-2", database_url=distant)
        cluster.start([*apis, *cluster.workers])
        yield cluster


@contextmanager
def running_servers(directory, cache):
    """A cluster that has only Postgres, with no tables, and Redis."""
    with socket_directory(directory) as sockets:
        cluster = Cluster(directory, cache, sockets)
        with closing(cluster.relay):
            try:
                cluster.start([cluster.postgres, cluster.redis])
                cluster.database.set_password()
                yield cluster
            finally:
                for role in cluster.roles:
                    if role.child:
                        role.child.stop()


def _furnish(cache: Path, source: Path):
    """Spare a worker's own cache the minutes of a first start: copy the program, and borrow the toolchain."""
    program, toolchain = ensure_program(source), ensure_environment(STAN, source)
    (cache / program.parent.name).mkdir(parents=True)
    shutil.copy(program, cache / program.parent.name)
    prefix = STAN.prefix(cache)
    prefix.mkdir()
    (prefix / "bin").symlink_to(toolchain.prefix / "bin")
    (prefix / "receipt.json").write_text(
        json.dumps({"prefix": str(prefix), "activation": toolchain.activation})
    )


def _answers(url):
    try:
        with client(url) as http:
            return http.get("/healthz").is_success
    except httpx.TransportError:
        return False
