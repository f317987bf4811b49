"""The database, for the commands that act on it directly and not through the API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ordfit.cli.server_commands import interactive_settings

if TYPE_CHECKING:
    from ordfit.store.postgres.database import Database


@contextmanager
def open_database(data_dir: Path | None) -> Iterator["Database"]:
    from ordfit.local.stack import local_database
    from ordfit.store.postgres.database import Database

    with local_database(interactive_settings(data_dir=data_dir)) as url, closing(Database(url)) as database:
        yield database
