"""The blocking connection pool, for the API's threads and its helper processes."""

from functools import cache

from ordfit.settings import Settings
from ordfit.store.postgres.database import Database


def blocking_database(settings: Settings) -> Database:
    """One pool for each process."""
    return _database(settings.database, settings.pool_size)


@cache
def _database(url: str, pool_size: int) -> Database:
    return Database(url, pool_size, "ordfit api")
