"""Every ending reaches the outbox with its transaction, and leaves it only when it should."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from ordfit.local import backups
from ordfit.local.servers import ensure_programs
from ordfit.store import schema
from ordfit.store.postgres.database import Database
from ordfit.store.queue import batches, jobs, leases
from ordfit.store.records import Failure
from ordfit.store.webhooks import outbox, outbox_metrics, webhook_endpoints
from ordfit.store.webhooks.outbox import FailedDelivery
from ordfit.webhooks.messages import event_type
from tests.support.data import TESTS
from tests.support.store import ROOMY, claim, new, sql, submit, submit_batch, succeed
from tests.support.waiting import eventually

URL = "http://127.0.0.1/never-called"  # no sender runs in this module
WEEK = timedelta(days=7)
LOST = Failure("worker_lost", "The worker was lost.")


@pytest.fixture
def store(database):
    """Ann has an endpoint, and Bob has none."""
    database.write(webhook_endpoints.add, "ann", URL, b"first")
    return database


def events(database, owner="ann"):
    return [(event_type(m), m.job or m.batch) for m in database.read(outbox.waiting, owner, ROOMY)]


def types(database):
    return [type for type, _ in events(database)]


def cancelled(database, owner="ann"):
    return database.write(jobs.cancel, owner, submit(database, owner).id).id


@contextmanager
def uncommitted(database, query, *arguments):
    """Run a query, and commit it only at the end of the block."""
    with database.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        query(connection, *arguments)
        yield
        connection.commit()


def overlap(database, first, second):
    """Start `second` while `first` is uncommitted, and commit `first` once `second` is done or waits."""
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with ThreadPoolExecutor(1) as pool:
        with uncommitted(database, *first):
            later = pool.submit(database.write, *second)
            eventually(lambda: later.done() or sql(database, waiting))
        return later.result()


@pytest.mark.parametrize("kind", ["fit", "scoring", "power"])
def test_each_way_that_a_job_ends_writes_one_message(store, kind):
    def running():
        submit(store, kind=kind)
        return claim(store)

    succeed(store, good := running())
    store.write(leases.fail, slow := running(), Failure("time_limit", "Too long."))
    store.write(jobs.cancel, "ann", (stopped := running()).job)
    store.write(jobs.cancel, "ann", unstarted := submit(store, kind=kind).id)
    store.write(jobs.delete, "ann", (removed := running()).job)
    lost = submit(store, kind=kind).id
    store.write(leases.hand_back, claim(store))
    for _ in range(leases.MAX_ATTEMPTS):
        claim(store, seconds=-1)
        assert store.write(leases.reclaim, *store.read(leases.running), LOST)

    # None of these is an ending.
    store.write(jobs.cancel, "ann", good.job)
    store.write(jobs.delete, "ann", slow.job)
    with pytest.raises(leases.LeaseLost):
        succeed(store, stopped)

    assert events(store) == [
        ("job.succeeded", good.job),
        ("job.failed", slow.job),
        ("job.cancelled", stopped.job),
        ("job.cancelled", unstarted),
        ("job.deleted", removed.job),
        ("job.failed", lost),
    ]


def test_an_ending_and_its_message_commit_together(store):
    job = submit(store)
    lease = claim(store)

    def interrupted(connection):
        leases.fail(connection, lease, LOST)
        assert len(outbox.waiting(connection, "ann", 9)) == 1 and not events(store)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        store.write(interrupted)
    assert store.read(jobs.get, "ann", job.id).status == "running" and not events(store)


def test_an_owner_without_an_endpoint_has_no_messages(store):
    cancelled(store, "bob")
    submit_batch(store, 1, "bob")
    succeed(store, claim(store))
    assert sql(store, "SELECT count(*) FROM outbox") == [(0,)]


@pytest.mark.parametrize(
    ("end", "last"),
    [
        (lambda db, batch, lease: succeed(db, lease), ["job.succeeded", "batch.finished"]),
        (
            lambda db, batch, lease: db.write(jobs.cancel, "ann", lease.job),
            ["job.cancelled", "batch.finished"],
        ),
        (lambda db, batch, lease: db.write(jobs.delete, "ann", lease.job), ["job.deleted", "batch.finished"]),
        (
            lambda db, batch, lease: db.write(batches.cancel, "ann", batch),
            ["job.cancelled", "batch.finished"],
        ),
        (lambda db, batch, lease: db.write(batches.delete, "ann", batch), ["job.deleted", "batch.deleted"]),
    ],
)
def test_a_batch_ends_once_with_its_last_job(store, end, last):
    batch = store.write(batches.submit, "ann", [new(), new(), new(LOST)], ROOMY).id
    first, second = claim(store), claim(store)
    succeed(store, second)
    end(store, batch, first)
    store.write(batches.cancel, "ann", batch)
    store.write(batches.delete, "ann", batch)
    assert types(store) == ["job.failed", "job.succeeded", *last]
    assert {message.batch for message in store.read(outbox.waiting, "ann", 9)} == {batch}


def test_a_batch_may_end_as_it_is_submitted(store):
    store.write(batches.submit, "ann", [new(LOST), new(LOST)], ROOMY)
    assert types(store) == ["job.failed", "job.failed", "batch.finished"]


def test_an_endpoint_may_skip_the_jobs_of_batches(store):
    store.write(webhook_endpoints.update, "ann", None, False)
    batch = submit_batch(store, 3).id
    succeed(store, claim(store))
    store.write(batches.cancel, "ann", batch)
    single = cancelled(store)
    assert events(store) == [("batch.finished", batch), ("job.cancelled", single)]


def test_two_last_jobs_that_end_together_end_their_batch_once(store):
    submit_batch(store, 2)
    # With two codes, the transactions share no row of the tallies, which would also make one wait.
    overlap(store, (leases.fail, claim(store), LOST), (leases.fail, claim(store), Failure("other", "")))
    assert types(store) == ["job.failed", "job.failed", "batch.finished"]


def test_adding_an_endpoint_waits_for_the_endings_that_did_not_see_it(database):
    submit_batch(database, 2)
    with ThreadPoolExecutor(1) as pool, uncommitted(database, leases.fail, claim(database), LOST):
        adding = pool.submit(database.write, webhook_endpoints.add, "ann", URL, b"first")
        eventually(lambda: adding.done() or sql(database, "SELECT FROM pg_locks WHERE NOT granted"))
        assert not adding.done()
    succeed(database, claim(database))
    assert types(database) == ["job.succeeded", "batch.finished"]


def test_removing_an_endpoint_does_not_fail_an_ending(store):
    job = submit(store)
    overlap(store, (webhook_endpoints.remove, "ann"), (leases.fail, claim(store), LOST))
    assert store.read(jobs.get, "ann", job.id).status == "failed" and not events(store)


def test_a_claim_gives_each_owner_their_own_free_slots(store):
    store.write(webhook_endpoints.add, "bob", URL, b"bob's")
    anns, bobs = [cancelled(store) for _ in range(4)], [cancelled(store, "bob") for _ in range(4)]
    claimed = store.write(outbox.claim, 3, {"ann": 2}, 60)
    assert {(d.message.job, d.secrets) for d in claimed} == {
        (anns[0], (b"first",)),
        *((job, (b"bob's",)) for job in bobs[:3]),
    }
    assert [d.message.job for d in store.write(outbox.claim, 3, {"ann": 3}, 60)] == bobs[3:]


def test_a_lapsed_claim_passes_to_another_sender_and_its_late_failure_is_ignored(store):
    cancelled(store)
    [lapsed], [current] = store.write(outbox.claim, 8, {}, -1), store.write(outbox.claim, 8, {}, 60)
    assert lapsed.message.id == current.message.id
    assert store.write(outbox.settle, [], [FailedDelivery(lapsed, "late", 0)], timedelta(0)) == []
    assert store.read(outbox.waiting, "ann", 9) == [current.message]
    assert store.write(outbox.claim, 8, {}, 60) == []


def test_a_frozen_sender_holds_up_no_other(store):
    _, second = cancelled(store), cancelled(store)
    with uncommitted(store, outbox.claim, 1, {}, 60):
        assert [d.message.job for d in store.write(outbox.claim, 8, {}, 60)] == [second]


def test_an_old_message_is_dropped_only_when_it_fails(store):
    old, young = cancelled(store), cancelled(store)
    sql(store, "UPDATE outbox SET created_at = now() - interval '8 days' WHERE job = :job", job=old)
    failures = [FailedDelivery(d, "HTTP 500", 60) for d in store.write(outbox.claim, 8, {}, 0)]
    assert [message.job for message in store.write(outbox.settle, [], failures, WEEK)] == [old]
    [left], [metrics] = store.read(outbox.waiting, "ann", 9), store.read(outbox_metrics.read)
    assert (left.job, left.last_error) == (young, "HTTP 500")
    assert (metrics.waiting, metrics.failed, metrics.expired, metrics.delivered) == (1, 2, 1, 0)

    assert store.write(outbox.claim, 8, {}, 60) == []
    store.write(webhook_endpoints.retry, "ann")
    assert len(store.write(outbox.claim, 8, {}, 60)) == 1


def test_a_full_outbox_drops_its_own_oldest_and_the_count_outlives_the_endpoint(store):
    store.write(webhook_endpoints.add, "bob", URL, b"bob's")
    bobs, anns = [cancelled(store, "bob") for _ in range(3)], [cancelled(store) for _ in range(5)]
    assert store.write(outbox.trim, 3) == {"ann": 2}
    assert [job for _, job in events(store) + events(store, "bob")] == anns[2:] + bobs
    assert store.write(webhook_endpoints.remove, "ann") == 3
    assert [(m.owner, m.waiting, m.overflow) for m in store.read(outbox_metrics.read)] == [
        ("ann", 0, 2),
        ("bob", 3, 0),
    ]


def test_the_old_secret_signs_until_the_overlap_ends(store):
    cancelled(store)
    store.write(webhook_endpoints.rotate, "ann", b"second", WEEK)
    assert store.write(outbox.claim, 8, {}, -1)[0].secrets == (b"second", b"first")
    store.write(webhook_endpoints.rotate, "ann", b"third", timedelta(0))
    assert store.write(outbox.claim, 8, {}, -1)[0].secrets == (b"third",)


def test_a_released_database_announces_the_jobs_that_it_left_unfinished(backends, cache):
    url = backends.new_database()
    backups.restore(ensure_programs(cache), url, TESTS / "reference" / "stored" / "0.1.0.dump")
    with closing(Database(url)) as database:
        [(job, batch)] = sql(
            database,
            "UPDATE jobs SET status = 'queued', result = NULL, error_code = NULL, finished_at = NULL "
            "WHERE position = 0 RETURNING id, batch",
        )
        schema.migrate(url)
        database.write(webhook_endpoints.add, "local", URL, b"first")
        succeed(database, claim(database))
        assert events(database, "local") == [("job.succeeded", job), ("batch.finished", batch)]
