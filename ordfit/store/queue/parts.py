"""A job's named blobs: its input, stored on submission, and its outputs (such as draws), on success."""

from collections.abc import Iterable
from uuid import UUID

from sqlalchemy import Connection, Text, any_, bindparam, func, select
from sqlalchemy.dialects.postgresql import ARRAY

from ordfit.store.postgres import blobs
from ordfit.store.tables import parts

INPUT = "design"  # the part that a worker starts from, under the name that released databases use

_SAME = parts.alias()
_BLOCKS = select(func.count()).where(_SAME.c.job == parts.c.job, _SAME.c.name == parts.c.name)
_FIRST_BLOCKS = select(parts.c.name, parts.c.content, _BLOCKS.scalar_subquery()).where(
    parts.c.job == bindparam("job"),
    parts.c.name == any_(bindparam("names", type_=ARRAY(Text))),
    parts.c.block == 0,
)


def read(connection: Connection, job: UUID, names: Iterable[str]) -> dict[str, bytes]:
    """Those of the named parts that exist. The caller has checked who owns the job."""
    found = {}
    for name, first, blocks in connection.execute(_FIRST_BLOCKS, {"job": job, "names": list(names)}):
        key = {"job": job, "name": name}
        if (content := blobs.read_on(connection, parts, key, first, blocks)) is not None:
            found[name] = content
    return found


def write(connection: Connection, contents: Iterable[tuple[UUID, str, bytes]]) -> None:
    blobs.write(connection, parts, (({"job": job, "name": name}, content) for job, name, content in contents))
