"""The claim, the fence and the taking back of jobs."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event, text

from ordfit.store import retention
from ordfit.store.postgres.database import Database
from ordfit.store.queue import batches, jobs, leases, metrics, parts
from ordfit.store.queue.leases import LeaseLost
from ordfit.store.records import Failure
from tests.support.store import claim, new, sql, submit, submit_batch, succeed

DIED = Failure("worker_lost", "The worker died.")


def claims(database, count):
    """The owner of each next job, in capitals for a member of a batch."""
    query = "SELECT CASE WHEN batch IS NULL THEN owner ELSE upper(owner) END FROM jobs WHERE id = :id"
    return " ".join(sql(database, query, id=claim(database).job)[0][0] for _ in range(count))


def test_single_jobs_go_before_batches_and_owners_take_turns(database):
    submit_batch(database, 3, "ann")
    submit_batch(database, 2, "bob")
    assert claims(database, 1) == "ANN"
    for owner in ["ann", "ann", "ann", "bob", "bob"]:
        submit(database, owner)
    assert claims(database, 9) == "bob ann bob ann ann BOB ANN BOB ANN"
    assert claim(database) is None


def test_a_flood_of_single_jobs_does_not_starve_anothers_batch(database):
    submit_batch(database, 2, "bob")
    for _ in range(4):
        submit(database, "ann")
    assert claims(database, 2) == "ann ann"
    sql(database, "UPDATE jobs SET created_at = created_at - interval '1 minute'")
    sql(database, "UPDATE owners SET served_at = served_at - interval '1 minute' WHERE name = 'bob'")
    assert claims(database, 4) == "BOB ann ann BOB"


def test_racing_workers_claim_each_job_once(database):
    submit_batch(database, 60, "ann")
    submit_batch(database, 60, "bob")
    with ThreadPoolExecutor(6) as pool:
        drained = pool.map(lambda _: [lease.job for lease in iter(lambda: claim(database), None)], range(6))
    claimed = [job for some in drained for job in some]
    assert len(claimed) == len(set(claimed)) == 120


def test_a_claim_passes_over_a_locked_job(database):
    first, second = submit(database), submit(database)

    def claim_twice(connection):
        return leases.claim(connection, "uncommitted", 60).job, claim(database).job

    assert database.write(claim_twice) == (first.id, second.id)


@pytest.mark.parametrize("loss", ["cancelled", "deleted", "queued", "running", "succeeded"])
def test_a_worker_that_lost_its_lease_changes_nothing(database, loss):
    job = submit(database)
    stale = claim(database, seconds=-1)
    if loss in ("cancelled", "deleted"):
        database.write(jobs.cancel if loss == "cancelled" else jobs.delete, "ann", job.id)
    else:
        assert database.write(leases.reclaim, *database.read(leases.running), DIED)
        lease = claim(database) if loss != "queued" else None
        if loss == "succeeded":
            succeed(database, lease, draws=b"fresh")

    def everything():
        return [sql(database, f"SELECT * FROM {table}") for table in ("jobs", "parts", "tallies")]

    before = everything()
    for query, *arguments in [
        (leases.renew, 60, ("sampling", 0.5)),
        (leases.succeed, b"{}", {"loo": b"stale", "draws": b"stale"}.items),
        (leases.fail, DIED),
        (leases.retry, DIED),
        (leases.hand_back,),
    ]:
        with pytest.raises(LeaseLost):
            database.write(query, stale, *arguments)
    assert everything() == before


def test_a_job_fails_with_the_cause_after_three_attempts_and_a_hand_back_is_none(database):
    job = submit(database)
    for attempt in (1, 2, 3):
        database.write(leases.hand_back, claim(database))
        if attempt == 3:
            assert claim(database, last_attempts=False) is None
        lease = claim(database, last_attempts=attempt == 3)
        assert lease.attempt == attempt
        database.write(leases.retry, lease, DIED)
    job = database.read(jobs.get, "ann", job.id)
    assert job.error == Failure("worker_lost", "Gave up after 3 attempts. The worker died.")


def test_a_lease_that_is_renewed_just_in_time_is_not_taken_back(database):
    submit(database)
    lease = claim(database, seconds=-1)
    [seen] = database.read(leases.running)
    database.write(leases.renew, lease, 60)
    assert seen.expired and not database.write(leases.reclaim, seen, DIED)
    succeed(database, lease)


def test_a_worker_frozen_in_the_middle_of_its_result_holds_up_nobody(database, url):
    job = submit(database)
    stale = claim(database, seconds=-1)
    with closing(Database(url, name="test holder")) as frozen:
        connection = frozen.engine.connect()
        connection.exec_driver_sql("BEGIN")
        leases.succeed(connection, stale, b"{}", {"draws": b"stale"}.items)

        assert database.write(leases.reclaim, *database.read(leases.running), DIED)
        succeed(database, claim(database), draws=b"fresh")
        connection.invalidate()
    assert database.read(parts.read, job.id, ["draws"]) == {"draws": b"fresh"}


def test_a_batch_is_not_checked_by_plans_made_for_tiny_tables(database):
    sql(database, "TRUNCATE jobs CASCADE")
    submit(database, name="a")
    sql(database, "ANALYZE")
    for _ in range(8):  # Postgres keeps a plan from its sixth use on
        database.write(jobs.delete, "ann", submit(database, name="a").id)

    def rows_scanned(connection):
        scanned = text("SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables")
        before = connection.scalar(scanned)
        batches.delete(connection, "ann", batches.submit(connection, "ann", [new(name="a")] * 300, 1000).id)
        return connection.scalar(scanned) - before

    assert database.write(rows_scanned) < 300


@pytest.mark.parametrize("statistics", ["from before the batch", "fresh"])
def test_no_routine_query_reads_the_history_or_the_queue(database, statistics):
    """Counts the pages that each statement touches, which does not depend on the machine."""
    fill = """
        INSERT INTO jobs (id, owner, method, formula, tags, batch, status, phase, finished_at)
        SELECT overlay(lpad(to_hex(n), 32, '0') PLACING :prefix FROM 1)::uuid, 'ann', 'ml',
               repeat('x', 200), '{}', :batch, :status, '', CASE WHEN :status <> 'queued' THEN now() END
        FROM generate_series(1, 10000) n
    """
    sql(database, "TRUNCATE jobs CASCADE")
    tagged = submit(database, tags=("rare",))
    database.write(jobs.cancel, "ann", tagged.id)
    sql(database, fill, prefix="0e", batch=None, status="cancelled")
    sql(database, "ANALYZE")
    batch = submit_batch(database, 1)
    sql(database, fill, prefix="0f", batch=batch.id, status="queued")
    if statistics == "fresh":
        sql(database, "ANALYZE")
    pages = {}

    @event.listens_for(database.engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, context, many):
        if not statement.startswith("BEGIN"):
            with cursor.connection.transaction(force_rollback=True):
                plan = cursor.connection.execute(
                    f"EXPLAIN (ANALYZE, BUFFERS) {statement}", parameters
                ).fetchall()
            plan = "\n".join(line for (line,) in plan)
            touched = re.search(r"Buffers: shared (.*)", plan.partition("Planning")[0])
            pages[plan] = sum(map(int, re.findall(r"(?:hit|read)=(\d+)", touched[1]))) if touched else 0

    database.write(leases.renew, claim(database), 60)
    database.read(leases.any_queued)
    for lane in leases.LANES:
        database.read(leases.any_queued, False, lane)
        claim(database, lane=lane)
    database.read(leases.running)
    database.read(jobs.get, "ann", tagged.id)
    for filters in [{}, {"status": "failed"}, {"status": "queued"}, {"tag": "rare"}, {"batch": batch.id}]:
        database.read(jobs.page, "ann", limit=10, **filters)
    database.read(jobs.page, "bob")
    database.read(batches.members, "ann", batch.id, limit=10)
    database.write(retention.delete_expired, timedelta(days=30))
    database.write(metrics.count_outcome, "retried", "ml", "", 1.0)

    assert len(pages) > 12
    assert "\n\n".join(plan for plan, count in pages.items() if count > 100) == ""  # the table has 700
