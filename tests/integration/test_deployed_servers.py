"""The store against servers as they are deployed. tests/chaos does the same to whole APIs and workers."""

import asyncio
import os
from contextlib import closing

import pytest

from ordfit.local import backups, redis
from ordfit.local.servers import ensure_programs
from ordfit.settings import Settings
from ordfit.store import keys, schema
from ordfit.store.postgres.database import AsyncDatabase, Database
from ordfit.store.postgres.outages import DiskFull, Unavailable
from ordfit.store.queue import jobs, watcher
from ordfit.store.queue.wakeups import Waker
from ordfit.store.queue.watcher import Watcher
from ordfit.store.readiness import try_submission
from tests.chaos.cluster import running_servers
from tests.support.postgres import PASSWORD, PGBOUNCER, accepts, free_port, full_disk
from tests.support.relay import Relay
from tests.support.store import claim, sql, submit, succeed
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def postgres(tmp_path_factory, cache):
    with running_servers(tmp_path_factory.mktemp("servers"), cache) as cluster:
        schema.migrate(cluster.database_url)
        with closing(Database(cluster.database_url)) as database:
            database.write(keys.create, "ann")
        yield cluster.database


@pytest.fixture
def database(postgres):
    postgres.query("TRUNCATE jobs CASCADE")
    with closing(Database(postgres.url())) as database:
        yield database


def ending_is_announced(url, job, end):
    """Whether a waiter hears that `end()` ended the job. It would not read the job again by itself."""

    async def final(states):
        return [state async for state in states][-1]

    async def wait():
        reader = AsyncDatabase(url, name="reader")
        async with Watcher(url, reader) as watching, asyncio.timeout(120):
            states = watching.follow_job("ann", job.id, idle=3600)
            assert not (await anext(states)).finished
            last, _ = await asyncio.gather(final(states), asyncio.to_thread(end))
        await reader.close()
        return last.finished

    return asyncio.run(wait())


def test_sessions_follow_a_failover_that_closes_none_of_them(postgres, database, tmp_path, monkeypatch):
    """The relay is the address that moves, as a name in DNS or a virtual IP does."""
    monkeypatch.setattr(watcher, "_FAILOVER_CHECK_SECONDS", 0.1)
    job = submit(database)

    def sessions(name):
        return set(postgres.query("SELECT pid FROM pg_stat_activity WHERE application_name = %s", name))

    with (
        postgres.standby(tmp_path) as standby,
        closing(Relay(postgres.port)) as address,
        closing(Database(postgres.url(address.port))) as moving,
    ):

        def fail_over_and_cancel():
            eventually(lambda: sessions("ordfit listener"))
            readers = sessions("reader")
            postgres.query("ALTER SYSTEM SET default_transaction_read_only = on")
            postgres.query("SELECT pg_reload_conf()")
            eventually(lambda: sql(moving, "SHOW transaction_read_only") == [("on",)])
            eventually(lambda: not readers & sessions("reader"))
            with pytest.raises(Unavailable, match="read-only"):
                submit(moving)
            assert moving.read(jobs.get, "ann", job.id).status == "queued"
            postgres.query("SELECT pg_promote()", server=standby)
            address.target = int(standby.settings["port"])
            moving.write(jobs.cancel, "ann", job.id)

        try:
            assert ending_is_announced(postgres.url(address.port), job, fail_over_and_cancel)
            both = "&host=localhost,localhost&hostaddr=127.0.0.1,127.0.0.1"
            both += f"&port={postgres.port},{address.target}"
            with closing(Database(f"{postgres.url()}{both}&target_session_attrs=read-write")) as listed:
                assert listed.read(jobs.get, "ann", job.id).status == "cancelled"
        finally:
            postgres.query("ALTER SYSTEM RESET default_transaction_read_only")
            postgres.query("SELECT pg_reload_conf()")


def test_the_trial_submission_meets_a_full_disk_and_stores_nothing(postgres, database):
    owners = postgres.query("SELECT name FROM owners")
    database.write(try_submission)
    assert postgres.query("SELECT name FROM owners") == owners and not postgres.query("SELECT FROM parts")
    with full_disk(postgres.url()), pytest.raises(DiskFull) as full:
        database.write(try_submission)
    assert "SQLSTATE 53100: could not extend file" in full.value.explanation


@pytest.mark.parametrize(
    ("change", "cause", "detail"),
    [
        ({"password": "sesame"}, "rejected the service's user or password", "authentication failed"),
        ({"host": "127.0.0.1"}, "TLS", "does not match host name"),
        ({"database": "absent"}, "does not have the service's database", '"absent" does not exist'),
    ],
)
def test_callers_learn_the_kind_of_a_refusal_and_the_operator_its_detail(postgres, change, cause, detail):
    with pytest.raises(Unavailable, match=cause) as refused:
        Database(postgres.url(**change)).read(jobs.page, "ann")
    assert detail in refused.value.explanation and "sesame" not in refused.value.explanation
    assert str(postgres.port) not in str(refused.value)


@pytest.mark.skipif(not PGBOUNCER and not os.environ.get("CI"), reason="pgbouncer is not installed.")
def test_everything_works_through_pgbouncer_in_session_mode(postgres, database, tmp_path):
    url = postgres.url(port := free_port())
    pooler = postgres.pgbouncer(port, tmp_path / "pgbouncer.log")
    try:
        eventually(lambda: accepts(url) or not pooler.alive)
        schema.migrate(url)
        with closing(Database(url)) as pooled:
            job = submit(pooled)
            assert ending_is_announced(url, job, lambda: succeed(pooled, claim(pooled), draws=b"1"))
            assert sql(pooled, "SHOW enable_seqscan") == [("off",)]
            assert sql(pooled, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(True,)]
        backups.dump(postgres.programs, url, tmp_path / "backup")
        assert (tmp_path / "backup").read_bytes().startswith(b"PGDMP")
        with pytest.raises(Unavailable, match="password"):
            Database(postgres.url(port, password="wrong")).read(jobs.page, "ann")
    finally:
        pooler.stop()


def test_space_comes_back_as_the_manual_says(postgres, database):
    def megabytes():
        return postgres.query("SELECT round(pg_total_relation_size('parts') / 2 ^ 20)")[0][0]

    def store():
        return submit(database, design=os.urandom(4 << 20))

    first, last = store(), store()
    database.write(jobs.delete, "ann", first.id)
    postgres.query("VACUUM")
    assert megabytes() == 8
    third = store()
    assert megabytes() == 8  # in the room that the first left
    database.write(jobs.delete, "ann", third.id)
    postgres.query("VACUUM FULL parts")
    assert megabytes() == 4 and database.read(jobs.get, "ann", last.id)


def test_an_encoded_redis_password_works_and_a_wrong_one_is_named(tmp_path, cache, caplog):
    port = free_port()
    settings = redis.SETTINGS | {"bind": "127.0.0.1", "port": str(port), "requirepass": PASSWORD}
    server = redis.Redis(ensure_programs(cache), tmp_path, tmp_path / "s", settings)
    child = server.start()
    try:
        eventually(server.ready)
        for password, right in (("open%2Fsesame%401", True), ("shut%2Fsesame", False)):
            with closing(Waker(Settings(redis_url=f"redis://:{password}@127.0.0.1:{port}/0").redis)) as waker:
                assert waker.reachable() == right
                waker.wake()
        eventually(lambda: "password" in caplog.text)
        assert "sesame" not in caplog.text
    finally:
        child.stop()
