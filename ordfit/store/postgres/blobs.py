"""Storing a blob as rows of bounded size, so that no statement holds a second copy of the whole."""

from collections.abc import Iterable
from io import BytesIO
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select

BLOCK_BYTES = 1 << 20  # both ends reuse buffers of this size, where a larger one takes fresh pages each time


def write(connection: Connection, table: Table, blobs: Iterable[tuple[dict[str, Any], bytes]]) -> None:
    """Store each blob under its key columns. Small blobs share one INSERT."""
    rows: list[dict[str, Any]] = []
    size = 0
    for key, content in blobs:
        for block, start in enumerate(range(0, len(content) or 1, BLOCK_BYTES)):
            rows.append({**key, "block": block, "content": content[start : start + BLOCK_BYTES]})
            size += len(rows[-1]["content"])
            if size >= BLOCK_BYTES:
                connection.execute(table.insert(), rows)
                rows, size = [], 0
    if rows:
        connection.execute(table.insert(), rows)


def read_on(
    connection: Connection, table: Table, key: dict[str, Any], first: bytes, blocks: int
) -> bytes | None:
    """The blob of so many blocks that begins with `first`. None if it is deleted meanwhile."""
    if blocks == 1:
        return first
    query, whole = select(table.c.content).filter_by(**key, block=bindparam("block")), BytesIO()
    whole.write(first)
    for block in range(1, blocks):
        if (content := connection.scalar(query, {"block": block})) is None:
            return None
        whole.write(content)
    return whole.getvalue()
