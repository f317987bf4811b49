"""Bringing a database to the schema that this version expects."""

from contextlib import closing
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, text

from ordfit.store.postgres.database import Database


def migrate(url: str) -> None:
    """Safe to run concurrently: one caller upgrades, in one transaction, and the rest find nothing to do."""
    with closing(Database(url, pool_size=1, name="ordfit migrate", reflects=True)) as database:
        database.write(_upgrade)


def is_current(connection: Connection) -> bool:
    return MigrationContext.configure(connection).get_current_revision() == _head()


def _upgrade(connection: Connection) -> None:
    connection.execute(text("SELECT pg_advisory_xact_lock(0, hashtext('ordfit migrate'))"))
    command.upgrade(_config(connection), "head")


@cache
def _head() -> str | None:
    return ScriptDirectory.from_config(_config(None)).get_current_head()


def _config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "ordfit:migrations")
    return config
