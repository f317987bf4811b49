"""The store's queries with ten thousand and with a million finished jobs, each behind a batch of 10,000.

python benchmarks/million_jobs.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from sqlalchemy import text

from ordfit.local.servers import embedded_servers
from ordfit.settings import Settings
from ordfit.store import keys, retention
from ordfit.store.postgres.database import Database
from ordfit.store.queue import batches, jobs, leases, metrics
from ordfit.store.records import NewJob
from ordfit.store.schema import migrate

SIZES = (10_000, 1_000_000)
JOB = NewJob(bytes(2000), "ml", "y ~ x")
NO_LIMIT = 10**9

# Ids of yesterday, ascending as real ones do. Each of ten owners has one stretch of them.
HISTORY = text("""
    INSERT INTO jobs (id, owner, method, formula, tags, status, phase, finished_at, result)
    SELECT rpad(lpad(to_hex((extract(epoch FROM now()) - 86400)::bigint * 1000 + n), 12, '0'), 32, '0')::uuid,
           'team' || n * 10 / (:last + 1), 'ml', 'y ~ x', '{}', 'succeeded', 'done', now(), '{}'
    FROM generate_series(CAST(:first AS bigint), :last) n
""")


def median_ms(call: Callable[[], object], times: int = 51) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return 1000 * statistics.median(once() for _ in range(times))


def measure(database: Database) -> dict[str, float]:
    read, write = database.read, database.write
    tagged = write(jobs.submit, "team0", NewJob(b"", "ml", "y ~ x", tags=("rare",)), NO_LIMIT)
    accept = median_ms(lambda: write(batches.submit, "team0", [JOB] * 10_000, NO_LIMIT), times=1)
    [batch] = read(batches.page, "team0", limit=1).items
    held = []
    calls: dict[str, Callable[[], object]] = {
        "submit": lambda: write(jobs.submit, "team1", JOB, NO_LIMIT),
        "claim": lambda: held.append(write(leases.claim, "benchmark", 60)),
        "reconcile": lambda: read(leases.running),
        "store a result": lambda: write(leases.succeed, held.pop(), b"{}", {"draws": bytes(2000)}.items),
        "claim from the batch": lambda: write(leases.claim, "benchmark", 60),
        "read": lambda: read(jobs.get, "team0", tagged.id),
        "list": lambda: read(jobs.page, "team2"),
        "list by status": lambda: read(jobs.page, "team0", status="succeeded"),
        "list by tag": lambda: read(jobs.page, "team0", tag="rare"),
        "list by batch": lambda: read(jobs.page, "team0", batch=batch.id),
        "count the batch": lambda: read(batches.get, "team0", batch.id),
        "metrics": lambda: read(metrics.read),
        "retention, nothing due": lambda: write(retention.delete_expired, timedelta(days=30)),
    }
    timings = {"accept the batch": accept} | {name: median_ms(call) for name, call in calls.items()}
    write(batches.delete, "team0", batch.id)
    return timings


def main() -> None:
    with tempfile.TemporaryDirectory() as data, embedded_servers(Path(data), Settings().cache_dir) as servers:
        migrate(servers.database_url)
        with closing(Database(servers.database_url)) as database:
            for team in range(10):
                database.write(keys.create, f"team{team}")
            columns = []
            for before, size in zip((0, *SIZES), SIZES, strict=False):
                with database.engine.connect() as connection:
                    connection.execute(HISTORY, {"first": before + 1, "last": size})
                    connection.execute(text("VACUUM ANALYZE"))  # so the statistics know nothing of the batch
                columns.append(measure(database))
    print(f"{'median ms':24}", *(f"{size:>10,}" for size in SIZES))
    for name in columns[0]:
        print(f"{name:24}", *(f"{column[name]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
