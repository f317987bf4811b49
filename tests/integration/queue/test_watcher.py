"""Waiting on Postgres's notifications."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from ordfit.store.postgres.database import AsyncDatabase
from ordfit.store.queue import batches, jobs, leases
from ordfit.store.queue.watcher import Watcher
from tests.support.store import claim, drop_connections, submit, submit_batch, succeed

FOR_EVER = 1e6  # so that only a notification can wake a follower


@asynccontextmanager
async def watching(url):
    database = AsyncDatabase(url, pool_size=2)
    try:
        async with asyncio.timeout(60), Watcher(url, database) as watcher:
            yield watcher
    finally:
        await database.close()


async def until(states, wanted):
    async for state in states:
        if wanted(state):
            return state
    pytest.fail("The stream ended first.")


def test_a_follower_sees_the_start_the_progress_and_the_end(database, url):
    async def follow():
        job = submit(database)
        async with watching(url) as watcher, aclosing(watcher.follow_job("ann", job.id, FOR_EVER)) as states:
            assert await anext(states) == job
            lease = claim(database)
            await until(states, lambda job: job.status == "running")
            database.write(leases.renew, lease, 60, ("sampling", 0.25))
            await until(states, lambda job: (job.phase, job.fraction) == ("sampling", 0.25))
            succeed(database, lease, b"[1]")
            assert [job.result async for job in states][-1] == b"[1]"

    asyncio.run(follow())


def test_an_ending_while_the_listener_was_cut_off_is_not_missed(database, url):
    async def follow():
        job = submit(database)
        async with watching(url) as watcher, aclosing(watcher.follow_job("ann", job.id, FOR_EVER)) as states:
            await anext(states)
            await anext(states)  # the listener has connected
            drop_connections(database)
            database.write(jobs.cancel, "ann", job.id)
            await until(states, lambda job: job.status == "cancelled")

    asyncio.run(follow())


def test_five_hundred_waiters_share_two_connections(database, url):
    async def wait():
        batch = submit_batch(database, 250)
        members = database.read(batches.members, "ann", batch.id, limit=250).items * 2
        async with watching(url) as watcher:
            waits = [asyncio.create_task(watcher.wait_for_job("ann", job.id, FOR_EVER)) for job in members]
            whole = asyncio.create_task(watcher.wait_for_batch("ann", batch.id, FOR_EVER))
            assert (await watcher.wait_for_job("ann", members[0].id, 0.3)).status == "queued"
            assert not any(wait.done() for wait in waits)
            database.write(batches.cancel, "ann", batch.id)
            assert {job.status for job in await asyncio.gather(*waits)} == {"cancelled"}
            assert (await whole).counts["cancelled"] == 250

    asyncio.run(wait())


def test_waiters_on_one_job_share_their_reads_but_owners_do_not(database, url, monkeypatch):
    job, get, askers = submit(database), jobs.get, []
    monkeypatch.setattr(jobs, "get", lambda db, owner, id: askers.append(owner) or get(db, owner, id))

    async def wait():
        async with watching(url) as watcher:
            waits = (watcher.wait_for_job(owner, job.id, 0) for owner in ("ann", "bob") * 100)
            assert await asyncio.gather(*waits) == [job, None] * 100

    asyncio.run(wait())
    assert sorted(askers) == ["ann", "bob"]


def test_a_wait_ends_on_a_delete_and_on_release(database, url):
    async def wait():
        doomed, kept = submit(database), submit(database)
        async with watching(url) as watcher:
            assert await watcher.wait_for_job("bob", kept.id, FOR_EVER) is None
            first, second = (
                asyncio.create_task(watcher.wait_for_job("ann", j.id, FOR_EVER)) for j in (doomed, kept)
            )
            await asyncio.sleep(0.1)
            database.write(jobs.delete, "ann", doomed.id)
            assert await first is None
            watcher.release()
            assert await second == kept

    asyncio.run(wait())
