"""Faults of Postgres and of the way to it. /readyz and the logs must name each, and the service must heal."""

import signal
from contextlib import contextmanager

from tests.chaos.cluster import LEASE_SECONDS, Role
from tests.support.postgres import PASSWORD, accepts, free_port, full_disk
from tests.support.processes import survivors
from tests.support.service import client
from tests.support.waiting import eventually


def _readiness(api):
    with client(api.url) as http:
        return http.get("/readyz")


def _outage(stage, fault, cause, logged):
    """A job finishes while `fault` lasts, and its result is stored afterwards."""
    cluster, victim = stage.cluster, stage.held_victim()
    stage.pause()
    with fault:
        victim.chain.resume()
        for api in cluster.apis:
            eventually(
                lambda api=api: cause in (answer := _readiness(api)).text and answer.status_code == 503
            )
        for role in (*cluster.apis, victim.worker):
            eventually(lambda role=role: logged in role.child.command.log.read_text())
            assert PASSWORD not in role.child.command.log.read_text()
        stage.pause(1.5)
    for api in cluster.apis:
        eventually(lambda api=api: _readiness(api).status_code == 200)
    stage.callers.wait(victim.ticket)
    stage.callers.wait(stage.callers.submit("cumulative"))


def fail_over(stage):
    """The server comes back as a standby, to which everyone connects, and is then promoted."""
    cluster = stage.cluster

    @contextmanager
    def standby():
        cluster.postgres.end(signal.SIGINT)
        (cluster.database.server.cluster / "standby.signal").touch()
        cluster.postgres.start()
        try:
            assert stage.callers.call("GET", "/v1/jobs").is_success
            yield
        finally:
            cluster.query("SELECT pg_promote()")

    _outage(stage, standby(), "read-only", "SQLSTATE 25006")


def make_sessions_read_only(stage):
    _outage(stage, stage.cluster.database.read_only_sessions(), "read-only", "SQLSTATE 25006")


def fill_database_disk(stage):
    _outage(stage, full_disk(stage.cluster.database_url), "disk is full", "SQLSTATE 53100")


def reject_password(stage):
    _outage(stage, stage.cluster.database.another_password(), "password", "password authentication failed")


def replace_certificate(stage):
    _outage(stage, stage.cluster.database.untrusted_certificate(), "TLS", "certificate verify failed")


def slow_network(stage):
    """A round trip takes up to an eighth of the lease, and a heartbeat three of them."""
    relay, victim = stage.cluster.relay, stage.held_victim(on=stage.cluster.distant_worker)
    relay.latency = stage.random.uniform(0.5, 1) * LEASE_SECONDS / 16
    try:
        stage.pause(LEASE_SECONDS)
        victim.chain.resume()
        stage.callers.wait(victim.ticket)
    finally:
        relay.latency = 0


def partition_network(stage):
    """The worker that is cut off finishes the job too, and delivers a second result when it gets through."""
    relay, victim = stage.cluster.relay, stage.held_victim(on=stage.cluster.distant_worker)
    stage.pause()
    relay.cut()
    try:
        victim.chain.resume()
        stage.sampling(victim.ticket, victim.attempt + 1)
        if stage.random.random() < 0.5:
            stage.callers.wait(victim.ticket)
    finally:
        relay.mend(reset=stage.random.random() < 0.5)
    assert stage.callers.wait(victim.ticket)["attempt"] > victim.attempt
    stage.cluster.orphans += survivors([victim.chain])
    stage.callers.cancel(stage.victim("endless", on=victim.worker).ticket)  # so it takes jobs again


def kill_pgbouncer(stage):
    """An API and a worker reach Postgres through a PgBouncer in session mode, which is killed."""
    cluster, port, tag = stage.cluster, free_port(), f"{stage.random.getrandbits(24):x}"
    url, log = cluster.database.url(port), cluster.directory / "pgbouncer.log"
    pooler = Role(
        "pgbouncer", lambda: cluster.database.pgbouncer(port, log), lambda: accepts(url), cluster.orphans
    )
    pooler.start()
    try:
        api = cluster.new_api(f"api-pooled-{tag}", database_url=url)
        worker = cluster.new_worker(f"worker-pooled-{tag}", database_url=url)
        cluster.start([api, worker])
        victim = stage.held_victim(on=worker)
        pooler.end()
        victim.chain.resume()
        assert _readiness(api).status_code == 503
        stage.pause(1.5)
        pooler.start()
        eventually(lambda: _readiness(api).status_code == 200)
        with client(api.url) as http:
            path = f"/v1/jobs/{victim.ticket.id}"
            eventually(
                lambda: http.get(path, headers={"Prefer": "wait=30"}).json()["status"] == "succeeded", 900
            )
        cluster.retire(worker)
        api.end(signal.SIGTERM)
        cluster.apis.remove(api)
    finally:
        pooler.child.stop()


PORTABLE = (
    fail_over,
    make_sessions_read_only,
    fill_database_disk,
    reject_password,
    replace_certificate,
    slow_network,
    partition_network,
)
ALL = (*PORTABLE, kill_pgbouncer)
