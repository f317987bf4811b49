"""Why Postgres cannot serve a call, in words for callers and in detail for the operator."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import errors
from sqlalchemy import exc

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 60.0  # how often a process logs a cause that persists
_UNKNOWN_CAUSE = "Postgres is not available."
_CAUSES: dict[type[BaseException], str] = {
    errors.ReadOnlySqlTransaction: "Postgres is read-only, as it is during a failover.",
    errors.OutOfMemory: "Postgres is out of memory.",
    errors.QueryCanceled: "Postgres cancelled a statement.",
    errors.InsufficientPrivilege: "Postgres denies the service's user access to its tables.",
    errors.UndefinedTable: "The database lacks this version's tables. Run `ordfit migrate`.",
    errors.UndefinedColumn: "The database lacks this version's tables. Run `ordfit migrate`.",
    errors.ConnectionTimeout: "Postgres does not answer.",
}
# libpq gives no SQLSTATE for a failure to connect, only its own words and those of Postgres or PgBouncer.
_CONNECTION_CAUSES = {
    r"authentication failed|no password supplied": "Postgres rejected the service's user or password.",
    r"pg_hba\.conf": "Postgres's pg_hba.conf does not admit the service.",
    r"certificate|support SSL|SSL required": "The TLS connection to Postgres could not be set up.",
    r"too many (clients|connections)|connection slots|no more connections": (
        "Postgres has no connection to spare."
    ),
    r"session is read-only|hot standby mode": _CAUSES[errors.ReadOnlySqlTransaction],
    r"the database system is": "Postgres is starting, stopping or recovering.",
    r"does not exist|no such database": "Postgres does not have the service's database or user.",
}

_logged_at: dict[str, float] = {}


class Unavailable(Exception):
    """Postgres cannot serve the call at the moment. Over HTTP this is a 503, and anyone may read it."""

    @property
    def explanation(self) -> str:
        """For the operator only: it adds Postgres's own words, which may name hosts, users and files."""
        error = getattr(self.__cause__, "orig", None)
        if not isinstance(error, psycopg.Error):
            return str(self)
        if error.sqlstate:  # beyond its first line, the server's message may quote a row
            return f"{self} SQLSTATE {error.sqlstate}: {error.diag.message_primary}"
        return f"{self} {' '.join(str(error).split())}"


class DiskFull(Unavailable):
    """Postgres's disk is full. A smaller write may still succeed."""


@contextmanager
def translating_outages() -> Iterator[None]:
    """Raise Unavailable for an error that is the server's or the network's, and not the query's."""
    try:
        yield
    except exc.TimeoutError as error:
        raise Unavailable("Every connection to Postgres is busy.") from error
    except exc.DBAPIError as error:
        if isinstance(error.orig, errors.DiskFull):
            raise DiskFull("Postgres's disk is full.") from error
        if error.orig and (cause := _CAUSES.get(type(error.orig))):
            raise Unavailable(cause) from error
        if error.connection_invalidated or isinstance(error, exc.OperationalError):
            found = (
                cause for words, cause in _CONNECTION_CAUSES.items() if re.search(words, str(error.orig))
            )
            raise Unavailable(next(found, _UNKNOWN_CAUSE)) from error
        raise


def log_outage(error: Unavailable) -> None:
    """Log the cause, unless this process has just done so."""
    now = time.monotonic()
    if now - _logged_at.get(str(error), -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
        _logged_at[str(error)] = now
        log.warning("%s", error.explanation)
