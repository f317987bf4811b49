"""API keys and their owners. A key is 256 random bits, so it is safe to store under a fast hash."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from ordfit.store.postgres.idempotency import digest
from ordfit.store.tables import keys, owners

_OWNER_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_KEY = keys.c["id", "owner", "created_at", "revoked_at"]
_OWNER_OF = select(keys.c.owner).where(keys.c.digest == bindparam("digest"), keys.c.revoked_at.is_(None))


class BadOwner(ValueError):
    """Not a name that an owner can have."""


@dataclass(frozen=True)
class Key:
    id: str  # not secret; it is also written in the key, after "ordfit_"
    owner: str
    created_at: datetime
    revoked_at: datetime | None


def create(connection: Connection, owner: str) -> tuple[Key, str]:
    """A new key for a new or known owner, and its secret, which cannot be recovered later."""
    if not _OWNER_NAME.fullmatch(owner):
        raise BadOwner("An owner's name is up to 100 letters, digits and . @ + - _, with no spaces.")
    id = secrets.token_hex(6)
    secret = f"ordfit_{id}_{secrets.token_hex(32)}"
    connection.execute(insert(owners).values(name=owner).on_conflict_do_nothing())
    statement = keys.insert().values(id=id, owner=owner, digest=digest(secret)).returning(*_KEY)
    return Key(*connection.execute(statement).one()), secret


def owner_of(connection: Connection, secret: str) -> str | None:
    """Whose key this is, unless it is unknown or revoked."""
    return connection.scalar(_OWNER_OF, {"digest": digest(secret)})


def any_active(connection: Connection) -> bool:
    return connection.execute(select(exists().where(keys.c.revoked_at.is_(None)))).scalar_one()


def list_all(connection: Connection) -> list[Key]:
    return [Key(*row) for row in connection.execute(select(*_KEY).order_by(keys.c.owner, keys.c.created_at))]


def revoke(connection: Connection, id_or_secret: str) -> Key | None:
    """Idempotent. What the owner has stored stays, for their other or future keys."""
    revoked_at = func.coalesce(keys.c.revoked_at, func.now())
    statement = (
        keys.update()
        .where((keys.c.id == id_or_secret) | (keys.c.digest == digest(id_or_secret)))
        .values(revoked_at=revoked_at)
        .returning(*_KEY)
    )
    row = connection.execute(statement).first()
    return Key(*row) if row else None
