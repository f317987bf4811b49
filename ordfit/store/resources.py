"""What jobs, batches and data sets share: an owner, creation at most once, and lists by cursor."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Select, Table, any_, asc, desc, select
from sqlalchemy.dialects.postgresql import array, insert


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


def created_before(connection: Connection, table: Table, owner: str, once: Idempotency) -> UUID | None:
    """The id of what this key created, if anything. Raises KeyReused."""
    earlier = connection.execute(
        select(table.c.id, table.c.request_digest).where(
            table.c.owner == owner, table.c.idempotency_key == once.key
        )
    ).first()
    if earlier and earlier.request_digest != once.request:
        raise KeyReused
    return earlier.id if earlier else None


def insert_once(connection: Connection, table: Table, row: dict[str, Any], once: Idempotency | None) -> UUID:
    """Insert the row and return its id, or return the id of the row that already has the key."""
    if once is None:
        connection.execute(table.insert(), row)
        return row["id"]
    # The unique index makes a racing insert wait for the first one's commit, and then do nothing.
    statement = insert(table).on_conflict_do_nothing().returning(table.c.id)
    keyed = {**row, "idempotency_key": once.key, "request_digest": once.request}
    while True:  # goes round again only if the earlier row is deleted between the two statements
        found = connection.scalar(statement, keyed) or created_before(connection, table, row["owner"], once)
        if found:
            return found


def paged(
    query: Select[*tuple[Any, ...]],
    prefix: Mapping[ColumnElement[Any], object],
    key: ColumnElement[UUID],
    cursor: UUID | None,
    limit: int,
    newest_first: bool = True,
) -> Select[*tuple[Any, ...]]:
    """A page and one row more, read from the index on the `prefix` columns and `key`.

    Given `column = value`, the planner may walk the primary key instead, sure that matches are spread
    evenly over it, when a batch or an owner is one stretch far away. With `= ANY` it must sort by the
    prefix too, and only the right index has that order.
    """
    query = query.where(*(column == any_(array([value])) for column, value in prefix.items()))
    if cursor:
        query = query.where(key < cursor if newest_first else key > cursor)
    return query.order_by(*map(desc if newest_first else asc, [*prefix, key])).limit(limit + 1)
