"""What webhooks cost, in CPU time, beside a dead endpoint's full outbox: `python -m benchmarks.webhooks`."""

import asyncio
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil

from ordfit.local.servers import embedded_servers
from ordfit.settings import Settings
from ordfit.store import schema
from ordfit.store.postgres.database import AsyncDatabase, Database
from ordfit.store.queue import batches
from ordfit.store.webhooks import endings, outbox, outbox_metrics, webhook_endpoints
from ordfit.webhooks.attempt import Policy
from ordfit.webhooks.sender import Sender
from tests.support.store import sql, submit_batch
from tests.support.waiting import eventually
from tests.support.webhooks import receiving

POLICY = Policy()
BATCH = 10_000
SENT = 1_000
IDLE_SECONDS = 10


def milliseconds(database, call, times):
    """CPU time for one call, in this process and its one connection's backend together."""
    [(pid,)] = sql(database, "SELECT pg_backend_pid()")
    backend = psutil.Process(pid)
    start = time.process_time() + sum(backend.cpu_times()[:2])
    for _ in range(times):
        call()
    return 1000 * (time.process_time() + sum(backend.cpu_times()[:2]) - start) / times


def sender_seconds(url, until):
    """CPU time of a sender's thread, which runs until the call `until` returns."""
    stop = threading.Event()
    threading.Thread(target=lambda: (until(), stop.set())).start()
    start = time.thread_time()
    asyncio.run(Sender(AsyncDatabase(url, 1), POLICY).run(stop))
    return time.thread_time() - start


def measure_queries(database):
    def claim_and_settle():
        deliveries = database.write(outbox.claim, POLICY.slots, {}, 60)
        failed = [outbox.FailedDelivery(deliveries[0], "HTTP 500", 60)]
        database.write(outbox.settle, [delivery.message for delivery in deliveries[1:]], failed, POLICY.keep)

    def record(job):
        return lambda: database.write(endings.record_job, job)

    alone, batch = submit_batch(database, 1, "none").id, submit_batch(database, BATCH, "dead").id
    first_job = "SELECT id FROM jobs WHERE batch = :batch ORDER BY id LIMIT 1"
    [(plain,)], [(member,)] = (sql(database, first_job, batch=id) for id in (alone, batch))
    sql(
        database,
        "UPDATE jobs SET status = 'cancelled', finished_at = now() "
        "WHERE batch = :batch AND position < :ended",
        batch=batch,
        ended=BATCH - 10,
    )
    database.write(endings.record, [endings.Ending("dead", member, None, "failed")] * POLICY.capacity)
    calls = {
        "End a job, without an endpoint": (record(plain), 100),
        f"End one of the last jobs of a batch of {BATCH:,}": (record(member), 100),
        f"Claim and settle {POLICY.slots} messages": (claim_and_settle, 25),
        "Read the metrics": (lambda: database.read(outbox_metrics.read), 10),
        "Check the bound": (lambda: database.write(outbox.trim, POLICY.capacity), 10),
    }
    for statistics in ("stale", "fresh"):
        for name, (call, times) in calls.items():
            print(
                f"{milliseconds(database, call, times):7.1f} ms  {name} ({statistics} statistics)", flush=True
            )
        sql(database, "ANALYZE")


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        embedded_servers(Path(directory), Settings().cache_dir) as servers,
        closing(Database(url := servers.database_url, 1)) as database,
        receiving() as receiver,
    ):
        schema.migrate(url)
        sql(database, "INSERT INTO owners (name) VALUES ('none'), ('dead')")
        for owner in ("dead", "local"):
            database.write(webhook_endpoints.add, owner, receiver.url, b"secret")
        measure_queries(database)
        sql(database, "UPDATE webhook_endpoints SET disabled_at = now() WHERE owner = 'dead'")
        database.write(batches.cancel, "local", submit_batch(database, SENT - 1, "local").id)
        busy = sender_seconds(url, lambda: eventually(lambda: len(receiver.accepted) >= SENT))
        print(f"{1000 * busy / SENT:7.1f} ms  Send a message, in the API")
        idle = sender_seconds(url, lambda: time.sleep(IDLE_SECONDS))
        print(f"{1000 * idle / IDLE_SECONDS:7.1f} ms  Idle for a second, in the API")


if __name__ == "__main__":
    main()
