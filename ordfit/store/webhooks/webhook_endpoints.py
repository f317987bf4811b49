"""Where each owner's webhooks go. Only the command line changes this: no request can."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection, case, func, select, text
from sqlalchemy.dialects.postgresql import insert

from ordfit.store.tables import outbox, owners, webhook_endpoints

_column = webhook_endpoints.c
_ROTATING_UNTIL = case((_column.old_secret_expires_at > func.now(), _column.old_secret_expires_at))


class EndpointError(Exception):
    """The change cannot be made. The message is for the operator."""


@dataclass(frozen=True)
class Endpoint:
    owner: str
    url: str = field(repr=False)  # it may hold a token
    batch_jobs: bool
    disabled_at: datetime | None  # when it answered 410 Gone
    rotating_until: datetime | None  # until then, the old secret signs too


def add(connection: Connection, owner: str, url: str, secret: bytes, batch_jobs: bool = True) -> None:
    """Every ending that commits after this does is delivered."""
    if connection.scalar(select(owners.c.name).where(owners.c.name == owner)) is None:
        raise EndpointError(
            f"There is no owner {owner!r}. `ordfit keys list` shows the owners; without keys, it is `local`."
        )
    # Wait for the endings in progress. They saw no endpoint, so they have not looked for their batch's end.
    connection.execute(text("LOCK TABLE webhook_endpoints IN EXCLUSIVE MODE"))
    new = insert(webhook_endpoints).values(owner=owner, url=url, secret=secret, batch_jobs=batch_jobs)
    if connection.scalar(new.on_conflict_do_nothing().returning(_column.owner)) is None:
        raise EndpointError(f"{owner} has an endpoint already. `ordfit webhooks update` changes it.")


def list_all(connection: Connection) -> list[Endpoint]:
    query = select(_column.owner, _column.url, _column.batch_jobs, _column.disabled_at, _ROTATING_UNTIL)
    return [Endpoint(*row) for row in connection.execute(query.order_by(_column.owner))]


def update(connection: Connection, owner: str, url: str | None, batch_jobs: bool | None) -> None:
    """Change what is given, and keep the secret. Waiting messages go to a new URL at once."""
    if batch_jobs is not None:
        _set(connection, owner, batch_jobs=batch_jobs)
    if url is not None:
        _set(connection, owner, url=url)
        retry(connection, owner)


def rotate(connection: Connection, owner: str, secret: bytes, overlap: timedelta) -> None:
    """Sign with a new secret, and with the present one too for as long as `overlap`."""
    _set(
        connection,
        owner,
        secret=secret,
        old_secret=_column.secret,
        old_secret_expires_at=func.now() + overlap,
    )


def retry(connection: Connection, owner: str) -> None:
    """Enable the endpoint, and make its waiting messages due now."""
    _set(connection, owner, disabled_at=None)
    later = (
        select(outbox.c.id)
        .where(outbox.c.owner == owner, outbox.c.due_at > func.now())
        .with_for_update(skip_locked=True)
    )
    connection.execute(
        outbox.update().where(outbox.c.owner == owner, outbox.c.id.in_(later)).values(due_at=func.now())
    )


def remove(connection: Connection, owner: str) -> int:
    """Remove the endpoint and its waiting messages, and return how many those were."""
    discarded = connection.execute(outbox.delete().where(outbox.c.owner == owner)).rowcount
    if not connection.execute(webhook_endpoints.delete().where(_column.owner == owner)).rowcount:
        raise _no_endpoint(owner)
    return discarded


def require(connection: Connection, owner: str) -> None:
    if connection.scalar(select(_column.owner).where(_column.owner == owner)) is None:
        raise _no_endpoint(owner)


def _set(connection: Connection, owner: str, **values: object) -> None:
    if not connection.execute(
        webhook_endpoints.update().where(_column.owner == owner).values(values)
    ).rowcount:
        raise _no_endpoint(owner)


def _no_endpoint(owner: str) -> EndpointError:
    return EndpointError(f"{owner!r} has no endpoint. `ordfit webhooks list` shows the owners that do.")
