from contextlib import closing

import pytest

from ordfit.store.postgres.database import Database
from ordfit.store.schema import migrate
from ordfit.store.tables import metadata


@pytest.fixture(scope="module")
def url(backends):
    url = backends.new_database()
    migrate(url)
    return url


@pytest.fixture
def database(url):
    """An empty store, with the owners ann and bob."""

    def empty(connection):
        for table in reversed(metadata.sorted_tables):
            connection.execute(table.delete())
        connection.execute(metadata.tables["owners"].insert(), [{"name": "ann"}, {"name": "bob"}])

    with closing(Database(url, pool_size=8, name="test")) as database:
        database.write(empty)
        yield database
