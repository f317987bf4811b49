"""Which workers are alive and able to take jobs."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from ordfit.store.tables import workers


@dataclass(frozen=True)
class Capacity:
    workers: int  # with none, queued jobs wait
    cores: int


def capacity(connection: Connection) -> Capacity:
    totals = select(func.count(), func.coalesce(func.sum(workers.c.cores), 0))
    return Capacity(*connection.execute(totals.where(workers.c.expires_at > func.now())).one())


def register(connection: Connection, worker: str, cores: int, seconds: float) -> None:
    """Count the worker as alive for the next `seconds`."""
    values = {"cores": cores, "expires_at": func.now() + timedelta(seconds=seconds)}
    statement = insert(workers).values(id=worker, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=[workers.c.id], set_=values))


def deregister(connection: Connection, worker: str) -> None:
    """Remove this worker, and any whose registration has expired."""
    connection.execute(workers.delete().where((workers.c.id == worker) | (workers.c.expires_at < func.now())))
