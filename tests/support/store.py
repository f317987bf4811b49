"""Short ways to fill and look into the store."""

from sqlalchemy import text

from ordfit.store.queue import batches, jobs, leases
from ordfit.store.records import NewJob

ROOMY = 1_000_000


def new(design=b"design", **fields):
    return NewJob(design, "ml", "y ~ x", **fields)


def submit(database, owner="ann", **fields):
    return database.write(jobs.submit, owner, new(**fields), ROOMY)


def submit_batch(database, size, owner="ann"):
    return database.write(batches.submit, owner, [new()] * size, ROOMY)


def claim(database, seconds=60, **options):
    return database.write(leases.claim, "test holder", seconds, **options)


def succeed(database, lease, result=b"{}", **parts):
    database.write(leases.succeed, lease, result, parts.items)


def sql(database, statement, **values):
    def run(connection):
        answer = connection.execute(text(statement), values)
        return [tuple(row) for row in answer] if answer.returns_rows else None

    return database.read(run)


def drop_connections(database):
    """What a restart of Postgres does to its clients."""
    sql(
        database,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )
