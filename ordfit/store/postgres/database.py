"""Connections to Postgres, and the one place that commits."""

import re
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from sqlalchemy import Connection, Engine, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from ordfit.settings import BadSetting
from ordfit.store.postgres.outages import Unavailable as Unavailable
from ordfit.store.postgres.outages import translating_outages

P = ParamSpec("P")
T = TypeVar("T")
Query: TypeAlias = Callable[Concatenate[Connection, P], T]

# TCP keepalives notice a dead peer in about 20 s, where the kernel's default takes two hours.
_LIBPQ_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "client_encoding": "utf8",
}
_SESSION_SETTINGS = {
    # Postgres caches the plans that check foreign keys. A plan made while a table was small would go on
    # scanning the whole table, once for each job of a batch.
    "enable_seqscan": "off",
    "timezone": "UTC",
    "jit": "off",
    "idle_in_transaction_session_timeout": "60s",
    # The server's side of the keepalives, which frees the locks and the slot of a client that is cut off.
    "tcp_keepalives_idle": _LIBPQ_DEFAULTS["keepalives_idle"],
    "tcp_keepalives_interval": _LIBPQ_DEFAULTS["keepalives_interval"],
    "tcp_keepalives_count": _LIBPQ_DEFAULTS["keepalives_count"],
    "tcp_user_timeout": _LIBPQ_DEFAULTS["tcp_user_timeout"],
}
# A statement, since PgBouncer refuses a connection that asks for settings in libpq's `options`.
SET_UP_SESSION = "SELECT " + ", ".join(
    f"set_config('{name}', '{value}', false)" for name, value in _SESSION_SETTINGS.items()
)


def connection_parameters(url: str, name: str) -> dict[str, Any]:
    """What psycopg needs to connect. `name` shows in pg_stat_activity."""
    try:
        given = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://", 1))
    except psycopg.ProgrammingError:
        # libpq's message quotes the URL, password and all.
        raise BadSetting("ORDFIT_DATABASE_URL must look like postgresql://user:password@host/name.") from None
    if re.match(r"[\w+]+://[^?]*[@/][^?]*@", url) or re.match(r"[\w+]+://[^/@]*@[^/?]*@", url):
        # libpq would read the rest of the password as a host or database name, and quote it in errors.
        raise BadSetting("In ORDFIT_DATABASE_URL, write a password's @ as %40 and its / as %2F.")
    return {**_LIBPQ_DEFAULTS, **given, "application_name": name}


class _BinaryResults:
    """Receives blobs in binary. The default is hexadecimal text, which is twice the size."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.format = Format.BINARY


class _BinaryCursor(_BinaryResults, psycopg.Cursor[Any]): ...


class _AsyncBinaryCursor(_BinaryResults, psycopg.AsyncCursor[Any]): ...


def _engine_options(url: str, name: str, pool_size: int, cursor: type) -> dict[str, Any]:
    return {
        "url": "postgresql+psycopg://",
        # No prepared statements: their cached plans go stale when a batch makes a small table large.
        "connect_args": {
            **connection_parameters(url, name),
            "cursor_factory": cursor,
            "prepare_threshold": None,
        },
        "isolation_level": "AUTOCOMMIT",
        "pool_size": pool_size,
        "max_overflow": 0,
        "pool_timeout": 20,
        "pool_use_lifo": True,
        "hide_parameters": True,
    }


def _manage_sessions(engine: Engine) -> None:
    event.listen(engine, "connect", _set_up_session)
    event.listen(engine, "handle_error", _drop_if_read_only)
    event.listen(engine, "checkin", _expire_if_read_only)


def _set_up_session(connection: Any, _record: object) -> None:
    connection.cursor().execute(SET_UP_SESSION)


def _drop_if_read_only(context: ExceptionContext) -> None:
    """A session stays with a server that was demoted. Only new connections can reach its successor."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True  # so the whole pool is replaced


def _expire_if_read_only(_connection: object, record: ConnectionPoolEntry) -> None:
    """Or a pool that only reads would go on serving stale rows. Postgres reports both settings unasked."""
    session, settings = record.driver_connection, ("in_hot_standby", "default_transaction_read_only")
    if session and not session.closed and "on" in map(session.info.parameter_status, settings):
        record.invalidate(soft=True)


def _run(connection: Connection, query: Callable[[Connection], T], atomic: bool) -> T:
    def start() -> T:
        if atomic:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        return query(connection)

    try:
        result = start()
    except exc.DBAPIError as error:
        # A pooled connection may date from before a restart or a failover. Nothing was committed, so one
        # retry is safe, and cheaper than pinging the connection before every call.
        if not (error.connection_invalidated or isinstance(error.orig, psycopg.errors.DeadlockDetected)):
            raise
        connection.rollback()
        result = start()
    connection.commit()
    return result


class Database:
    """Runs queries from threads. It connects on first use."""

    def __init__(self, url: str, pool_size: int = 4, name: str = "ordfit", reflects: bool = False) -> None:
        cursor = psycopg.Cursor if reflects else _BinaryCursor  # SQLAlchemy's reflection needs text results
        self.engine = create_engine(**_engine_options(url, name, pool_size, cursor))
        _manage_sessions(self.engine)

    def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query that changes nothing, without the round trips of a transaction."""
        with translating_outages(), self.engine.connect() as connection:
            return _run(connection, lambda on: query(on, *args, **kwargs), atomic=False)

    def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query in one transaction."""
        with translating_outages(), self.engine.connect() as connection:
            return _run(connection, lambda on: query(on, *args, **kwargs), atomic=True)

    def close(self) -> None:
        self.engine.dispose()


class AsyncDatabase:
    """Runs queries from the event loop. Large blobs and whole batches belong in a thread, with `Database`."""

    def __init__(self, url: str, pool_size: int = 8, name: str = "ordfit") -> None:
        self.engine = create_async_engine(**_engine_options(url, name, pool_size, _AsyncBinaryCursor))
        _manage_sessions(self.engine.sync_engine)

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(lambda on: query(on, *args, **kwargs), atomic=False)

    async def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(lambda on: query(on, *args, **kwargs), atomic=True)

    async def close(self) -> None:
        await self.engine.dispose()

    async def _run(self, query: Callable[[Connection], T], atomic: bool) -> T:
        with translating_outages():
            async with self.engine.connect() as connection:
                return await connection.run_sync(_run, query, atomic)
