"""Idempotency keys: a repeated request creates its job, batch or data set only once."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from sqlalchemy import Connection, Table, select
from sqlalchemy.dialects.postgresql import insert


class KeyReused(Exception):
    """The idempotency key was first sent with another body. Over HTTP this is a 422."""


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


@dataclass(frozen=True)
class Idempotency:
    """A key holds for one owner and one kind of resource, for as long as what it created exists."""

    key: bytes
    request: bytes

    @classmethod
    def of(cls, key: str, body: bytes) -> Self:
        return cls(digest(key), hashlib.sha256(body).digest())


def find_by_key(connection: Connection, table: Table, owner: str, idempotency: Idempotency) -> UUID | None:
    """The id of what this key created, if anything. Raises KeyReused."""
    earlier = connection.execute(
        select(table.c.id, table.c.request_digest).where(
            table.c.owner == owner, table.c.idempotency_key == idempotency.key
        )
    ).first()
    if earlier and earlier.request_digest != idempotency.request:
        raise KeyReused
    return earlier.id if earlier else None


def insert_once(
    connection: Connection, table: Table, row: dict[str, Any], idempotency: Idempotency | None
) -> UUID:
    """Insert the row and return its id, or return the id of the row that this key created."""
    if idempotency is None:
        connection.execute(table.insert(), row)
        return row["id"]
    # The unique index makes a racing insert wait for the first one's commit, and then do nothing.
    statement = insert(table).on_conflict_do_nothing().returning(table.c.id)
    keyed = {**row, "idempotency_key": idempotency.key, "request_digest": idempotency.request}
    while True:  # repeats only if the earlier row is deleted between the two statements
        found = connection.scalar(statement, keyed) or find_by_key(
            connection, table, row["owner"], idempotency
        )
        if found:
            return found
