"""What the API asks of the store."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from ordfit.local import backups
from ordfit.local.servers import ensure_programs
from ordfit.settings import BadSetting
from ordfit.store import datasets, keys, retention, schema
from ordfit.store.postgres import blobs
from ordfit.store.postgres.database import Database, Unavailable
from ordfit.store.postgres.idempotency import Idempotency, KeyReused
from ordfit.store.queue import batches, jobs, metrics, parts, workers
from ordfit.store.records import Failure
from ordfit.store.tables import metadata
from tests.support.data import TESTS
from tests.support.service import ordfit
from tests.support.store import ROOMY, claim, drop_connections, new, sql, submit, submit_batch, succeed


def at_once(call, times=8):
    with ThreadPoolExecutor(times) as pool:
        return [future.exception() or future.result() for future in [pool.submit(call) for _ in range(times)]]


def test_concurrent_migrations_give_the_schema_of_the_models(backends):
    url = backends.new_database()
    definitions = """
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'
        UNION SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'public'::regnamespace AND conrelid::regclass::text <> 'alembic_version'
        ORDER BY 1
    """
    with (
        closing(Database(url, reflects=True)) as migrated,
        closing(Database(backends.new_database())) as modelled,
    ):
        assert not migrated.read(schema.is_current)
        with pytest.raises(Unavailable, match="ordfit migrate"):
            migrated.read(jobs.page, "ann")

        assert at_once(lambda: schema.migrate(url), 3) == [None] * 3
        modelled.write(metadata.create_all)

        assert migrated.read(schema.is_current)
        options = {"compare_server_default": True}
        assert (
            migrated.read(lambda c: compare_metadata(MigrationContext.configure(c, opts=options), metadata))
            == []
        )
        assert sql(migrated, definitions) == sql(modelled, definitions)  # Alembic skips checks and predicates


def test_the_jobs_of_a_released_database_become_fits(backends, cache):
    url = backends.new_database()
    backups.restore(ensure_programs(cache), url, TESTS / "reference" / "stored" / "0.1.0.dump")
    with closing(Database(url)) as database:
        sql(
            database,
            "UPDATE jobs SET status = 'queued', result = NULL, finished_at = NULL WHERE method = 'nuts'",
        )
        schema.migrate(url)
        assert [job.kind for job in database.read(jobs.page, "local").items] == ["fit"] * 4
        lease = claim(database)
        assert lease.kind == "fit" and database.read(parts.read, lease.job, [parts.INPUT])


def test_a_job_reads_back_as_it_was_given(database):
    job = submit(database, name="wine", tags=("a", "b"))
    assert (job.status, job.attempt, job.name, job.tags, job.result) == (
        "queued",
        0,
        "wine",
        ("a", "b"),
        None,
    )
    assert job.created_at.utcoffset() == UTC.utcoffset(None)
    assert database.read(jobs.get, "ann", job.id) == job
    assert database.read(parts.read, job.id, ["design", "absent"]) == {"design": b"design"}


def test_another_owner_finds_and_changes_nothing(database):
    job, batch = submit(database, tags=("a",)), submit_batch(database, 2)
    dataset = database.write(datasets.create, "ann", b"table", b"{}")
    for id, queries in [
        (job.id, [jobs.get, jobs.cancel, jobs.delete]),
        (batch.id, [batches.get, batches.cancel, batches.delete]),
        (dataset.id, [datasets.get, datasets.content, datasets.delete]),
    ]:
        assert not any(database.write(query, "bob", id) for query in queries)
    assert not any(database.read(query, "bob").items for query in (jobs.page, batches.page, datasets.page))
    assert not database.read(jobs.page, "bob", tag="a").items
    assert not database.read(jobs.page, "bob", batch=batch.id).items
    assert not database.read(batches.members, "bob", batch.id).items
    assert len(database.read(jobs.page, "ann", status="queued").items) == 3
    assert database.read(datasets.content, "ann", dataset.id) == b"table"


@pytest.mark.parametrize(
    ("text", "stored"),
    [("a\0b", "a\ufffdb"), ("\ud800", "\ufffd"), ("", ""), ("%s :x '\"{},\\ NULL 😀",) * 2],
    ids=["nul", "surrogate", "empty", "syntax"],
)
def test_any_text_can_be_stored_and_found(database, text, stored):
    job = submit(database, name=text, tags=(text, text), split=text)
    assert (job.name, job.tags, job.split) == (stored, (stored, stored), text)
    assert database.read(jobs.page, "ann", tag=text, name=text).items == (job,)
    assert database.read(keys.owner_of, text) is None


def test_a_tag_may_be_longer_than_an_index_entry(database):
    tag = random.Random(1).randbytes(10_000).hex()
    job = submit(database, tags=(tag,))
    assert database.read(jobs.page, "ann", tag=tag).items == (job,)


def test_pages_are_newest_first_and_survive_a_deleted_cursor(database):
    ids = [submit(database, tags=("odd",) * (n % 2), name=f"n{n % 3}").id for n in range(7)]
    first = database.read(jobs.page, "ann", limit=4)
    database.write(jobs.delete, "ann", first.next)
    second = database.read(jobs.page, "ann", limit=3, cursor=first.next)
    assert [job.id for job in first.items + second.items] == ids[::-1]
    assert second.next is None

    def found(**filters):
        return [ids.index(job.id) for job in database.read(jobs.page, "ann", **filters).items]

    database.write(jobs.cancel, "ann", ids[1])
    assert found(tag="odd") == [5, 1]
    assert found(tag="odd", cursor=ids[5]) == found(status="cancelled") == found(tag="odd", name="n1") == [1]
    assert found(name="odd") == []


@pytest.mark.parametrize(
    "create",
    [
        lambda database, owner, once: database.write(jobs.submit, owner, new(), 1, once),
        lambda database, owner, once: database.write(batches.submit, owner, [new()], 1, once),
        lambda database, owner, once: database.write(datasets.create, owner, b"table", b"{}", once),
    ],
    ids=["job", "batch", "data set"],
)
def test_racing_requests_with_one_key_create_one_thing(database, create):
    once = Idempotency.of("key", b"body")
    [id] = {created.id for created in at_once(lambda: create(database, "ann", once))}
    assert create(database, "bob", once).id != id
    with pytest.raises(KeyReused):
        create(database, "ann", Idempotency.of("key", b"another body"))


def test_deleting_a_job_frees_its_key(database):
    once = Idempotency.of("key", b"body")
    job = database.write(jobs.submit, "ann", new(), ROOMY, once)
    assert database.read(jobs.replay, "ann", once) == job
    database.write(jobs.delete, "ann", job.id)
    assert database.read(jobs.replay, "ann", once) is None


def test_racing_submissions_never_pass_the_owners_limit(database):
    answers = at_once(lambda: database.write(jobs.submit, "ann", new(), 3))
    assert sum(isinstance(answer, jobs.QueueFull) for answer in answers) == 5
    with pytest.raises(jobs.QueueFull):
        database.write(batches.submit, "ann", [new(), new()], 4)
    assert sql(database, "SELECT (SELECT count(*) FROM parts), (SELECT count(*) FROM batches)") == [(3, 0)]
    assert database.write(jobs.submit, "bob", new(), 3).status == "queued"


def test_a_batch_keeps_its_members_order_splits_and_failures(database):
    thin = Failure("too_thin", "Only one category occurs.")
    given = [new(split="1"), new(thin, split=1), new(split=2.5), new(split=None), new(split=True)]
    batch = database.write(batches.submit, "ann", given, 4, split_by="country")
    assert batch.counts == {"queued": 4, "running": 0, "succeeded": 0, "failed": 1, "cancelled": 0}
    assert (batch.split_by, batch.finished_at) == ("country", None)

    succeed(database, claim(database), b'{"aic": 1}')
    claim(database)
    batch = database.write(batches.cancel, "ann", batch.id)
    assert batch.counts == {"queued": 0, "running": 0, "succeeded": 1, "failed": 1, "cancelled": 3}

    first = database.read(batches.members, "ann", batch.id, limit=2)
    members = first.items + database.read(batches.members, "ann", batch.id, cursor=first.next).items
    assert [(job.position, repr(job.split)) for job in members] == list(
        enumerate(repr(j.split) for j in given)
    )
    assert (members[0].result, members[1].error) == (b'{"aic": 1}', thin)
    assert batch.finished_at == max(job.finished_at for job in members)

    assert database.write(batches.delete, "ann", batch.id)
    assert sql(database, "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM parts)") == [(0, 0)]


@pytest.mark.parametrize("size", [0, 1000, 1001, 25_000])
def test_blobs_of_any_length_come_back_whole(database, monkeypatch, size):
    monkeypatch.setattr(blobs, "BLOCK_BYTES", 1000)
    content = random.Random(size).randbytes(size)
    dataset = database.write(datasets.create, "ann", content, b"{}")
    assert dataset.size == size
    assert database.read(datasets.content, "ann", dataset.id) == content
    assert database.read(parts.read, submit(database, design=content).id, ["design"]) == {"design": content}


def test_a_blob_that_is_deleted_while_it_is_read_is_absent_and_not_cut_short(database, monkeypatch):
    monkeypatch.setattr(blobs, "BLOCK_BYTES", 1000)
    job, read_on = submit(database, design=bytes(2500)), blobs.read_on

    def after_a_deletion(*arguments):
        assert database.write(jobs.delete, "ann", job.id)
        return read_on(*arguments)

    monkeypatch.setattr(blobs, "read_on", after_a_deletion)
    assert database.read(parts.read, job.id, ["design"]) == {}


def test_only_the_hash_of_a_key_is_stored_and_revoking_ends_it(database):
    key, secret = database.write(keys.create, "carol")
    assert database.read(keys.owner_of, secret) == "carol"
    assert database.read(keys.owner_of, secret[:-1]) is None
    assert secret[-64:] not in sql(database, "SELECT keys::text FROM keys")[0][0]
    revoked = database.write(keys.revoke, key.id)
    assert database.write(keys.revoke, secret) == revoked
    assert database.read(keys.owner_of, secret) is None
    assert not database.read(keys.any_active)


def test_the_keys_command_creates_lists_and_revokes(database, url):
    secret = ordfit("keys", "create", "carol", database_url=url).stdout.strip()
    assert database.read(keys.owner_of, secret) == "carol"
    assert ordfit("keys", "revoke", secret, database_url=url).returncode == 0
    listing = ordfit("keys", "list", database_url=url).stdout
    assert "carol" in listing and "revoked" in listing and secret not in listing


def test_figures_outlive_deleted_jobs(database):
    done, dropped, _, _ = (submit(database) for _ in range(4))
    succeed(database, claim(database))
    database.write(jobs.cancel, "ann", dropped.id)
    database.write(jobs.cancel, "ann", dropped.id)
    database.write(jobs.delete, "ann", done.id)
    claim(database)
    sql(database, "UPDATE jobs SET created_at = now() - interval '1 hour' WHERE status = 'queued'")
    database.write(workers.register, "alive", 4, 600)
    database.write(workers.register, "silent", 8, -1)

    read = database.read(metrics.read)
    assert (read.queued, read.running, read.workers, read.cores) == (1, 1, 1, 4)
    assert 3600 <= read.oldest_queued_seconds < 4000
    assert [(tally.outcome, tally.jobs) for tally in read.outcomes] == [("cancelled", 1), ("succeeded", 1)]


def test_retention_deletes_only_what_has_been_finished_long_enough(database):
    old, waiting = submit(database), submit(database, "bob")
    ended, half_done = submit_batch(database, 2), submit_batch(database, 2)
    database.write(datasets.create, "ann", b"table", b"{}")
    database.write(jobs.cancel, "ann", old.id)
    database.write(batches.cancel, "ann", ended.id)
    database.write(jobs.cancel, "ann", database.read(batches.members, "ann", half_done.id).items[0].id)

    assert database.write(retention.delete_expired, timedelta(days=1)) == 0
    assert database.write(retention.delete_expired, timedelta(seconds=-1)) == 1 + 2 + 1 + 1
    assert set(sql(database, "SELECT coalesce(batch, id), count(*) FROM jobs GROUP BY 1")) == {
        (waiting.id, 1),
        (half_done.id, 2),
    }


def test_the_first_call_after_a_restart_succeeds(database, url):
    with closing(Database(url)) as other:
        job = submit(other)
        drop_connections(database)
        assert other.read(jobs.get, "ann", job.id) == job
        drop_connections(database)
        submit(other)
    assert len(database.read(jobs.page, "ann").items) == 2


def test_an_absent_server_or_a_bad_url_shows_no_password(tmp_path):
    with pytest.raises(Unavailable) as absent:
        Database(f"postgresql://ann:hunter2@/db?host={tmp_path}").read(jobs.page, "ann")
    with pytest.raises(BadSetting) as malformed:
        Database("postgres:/ann:hunter2@db")
    assert "hunter2" not in f"{absent.value.explanation} {malformed.value}"
    assert str(tmp_path) in absent.value.explanation and str(tmp_path) not in str(absent.value)
