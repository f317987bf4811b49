"""Uploaded tables. A job copies what it needs into its design, so it outlives its data set."""

from uuid import UUID

from sqlalchemy import Connection, func, select

from ordfit.store.postgres import blobs
from ordfit.store.postgres.idempotency import Idempotency, insert_once
from ordfit.store.postgres.pagination import paged
from ordfit.store.records import DatasetRow, Page, new_ids
from ordfit.store.tables import dataset_blocks, datasets

_DATASETS = select(*datasets.c["id", "name", "size", "created_at", "description"])


def create(
    connection: Connection,
    owner: str,
    content: bytes,
    description: bytes,
    idempotency: Idempotency | None = None,
    *,
    name: str | None = None,
) -> DatasetRow:
    """Store a table, or return the one that this key created. Raises KeyReused."""
    [new] = new_ids(1)
    row = {"id": new, "owner": owner, "name": name, "size": len(content), "description": description}
    stored = insert_once(connection, datasets, row, idempotency)
    if stored == new:
        blobs.write(connection, dataset_blocks, [({"dataset": new}, content)])
    # The earlier data set may have just been deleted, which frees its key: then start again.
    return get(connection, owner, stored) or create(
        connection, owner, content, description, idempotency, name=name
    )


def get(connection: Connection, owner: str, dataset: UUID) -> DatasetRow | None:
    row = connection.execute(_DATASETS.where(datasets.c.id == dataset, datasets.c.owner == owner)).first()
    return DatasetRow(*row) if row else None


def content(connection: Connection, owner: str, dataset: UUID) -> bytes | None:
    key = dataset_blocks.c.dataset == dataset
    blocks = select(func.count()).where(key).correlate(None).scalar_subquery()
    first = connection.execute(
        select(dataset_blocks.c.content, blocks)
        .join(datasets)
        .where(key, dataset_blocks.c.block == 0, datasets.c.owner == owner)
    ).first()
    return blobs.read_on(connection, dataset_blocks, {"dataset": dataset}, *first) if first else None


def page(
    connection: Connection, owner: str, *, cursor: UUID | None = None, limit: int = 50
) -> Page[DatasetRow]:
    query = paged(_DATASETS, {datasets.c.owner: owner}, datasets.c.id, cursor, limit)
    return Page.of([DatasetRow(*row) for row in connection.execute(query)], limit)


def delete(connection: Connection, owner: str, dataset: UUID) -> bool:
    statement = datasets.delete().where(datasets.c.id == dataset, datasets.c.owner == owner)
    return connection.execute(statement).rowcount > 0
