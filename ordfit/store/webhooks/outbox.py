"""The outbox as senders see it. `endings` fills it.

Claiming a message only moves its due time ahead. So if its sender dies, it falls due again for any other.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, func, select, text, tuple_

from ordfit.store.tables import outbox, webhook_endpoints
from ordfit.store.webhooks import outbox_metrics
from ordfit.store.webhooks.outbox_metrics import MessageOutcome

_MESSAGE = outbox.c["owner", "id", "job", "batch", "status", "created_at", "due_at", "attempt", "last_error"]
_KEY = tuple_(outbox.c.owner, outbox.c.id)

# The inner limit is for the planner, which cannot know the outer one and would read the whole outbox.
_CLAIM = text(f"""
    WITH due AS MATERIALIZED (
        SELECT owner, message.id, url, secret,
               CASE WHEN old_secret_expires_at > now() THEN old_secret END AS old_secret
        FROM webhook_endpoints endpoint
        LEFT JOIN unnest(CAST(:owners AS text[]), CAST(:taken AS integer[])) AS busy (owner, taken)
            USING (owner),
        LATERAL (
            SELECT id FROM (
                SELECT id FROM outbox WHERE owner = endpoint.owner AND due_at <= now()
                ORDER BY due_at LIMIT :slots FOR UPDATE SKIP LOCKED
            ) earliest LIMIT :slots - coalesce(taken, 0)
        ) message
        WHERE disabled_at IS NULL
    )
    UPDATE outbox SET attempt = attempt + 1, due_at = clock_timestamp() + make_interval(secs => :seconds)
    FROM due WHERE outbox.owner = due.owner AND outbox.id = due.id
    RETURNING {", ".join(map(str, _MESSAGE))}, url, secret, old_secret
""")


@dataclass(frozen=True)
class Message:
    owner: str
    id: UUID
    job: UUID | None  # None if it is about a whole batch
    batch: UUID | None
    status: str
    created_at: datetime
    due_at: datetime
    attempt: int  # 0 until it is first claimed
    last_error: str | None


@dataclass(frozen=True)
class Delivery:
    """One attempt at a message."""

    message: Message
    url: str = field(repr=False)
    secrets: tuple[bytes, ...] = field(repr=False)


@dataclass(frozen=True)
class FailedDelivery:
    delivery: Delivery
    error: str
    retry_seconds: float
    gone: bool = False  # the receiver asks for no more messages


def claim(connection: Connection, slots: int, taken: Mapping[str, int], seconds: float) -> list[Delivery]:
    """Claim each owner's due messages for `seconds`: at most `slots`, less those that are `taken`."""
    values = {"slots": slots, "owners": list(taken), "taken": list(taken.values()), "seconds": seconds}
    return [
        Delivery(Message(*message), url, (secret, old_secret) if old_secret else (secret,))
        for *message, url, secret, old_secret in connection.execute(_CLAIM, values)
    ]


def settle(
    connection: Connection, delivered: Sequence[Message], failed: Sequence[FailedDelivery], keep: timedelta
) -> list[Message]:
    """Record how attempts went. A failed message that is older than `keep` is dropped, and returned."""
    counts: Counter[tuple[str, MessageOutcome]] = Counter()
    if delivered:
        removed = _delete(connection, _KEY.in_([(message.owner, message.id) for message in delivered]))
        counts.update((message.owner, "delivered") for message in removed)
    expired: list[Message] = []
    for failure in failed:
        counts[failure.delivery.message.owner, "failed"] += 1
        expired += _postpone_or_drop(connection, failure, keep)
    counts.update((message.owner, "expired") for message in expired)
    outbox_metrics.count(connection, counts)
    return expired


def trim(connection: Connection, capacity: int) -> dict[str, int]:
    """Drop the oldest messages of each owner who has more than `capacity`. Return how many, by owner."""
    newest_excess = (
        select(outbox.c.id)
        .where(outbox.c.owner == webhook_endpoints.c.owner)
        .order_by(outbox.c.id.desc())
        .offset(capacity)
        .limit(1)
    )
    dropped = {
        owner: len(_delete(connection, (outbox.c.owner == owner) & (outbox.c.id <= id)))
        for owner, id in connection.execute(
            select(webhook_endpoints.c.owner, newest_excess.scalar_subquery())
        )
        if id is not None
    }
    outbox_metrics.count(connection, {(owner, "overflow"): count for owner, count in dropped.items()})
    return dropped


def waiting(connection: Connection, owner: str, limit: int) -> list[Message]:
    """Oldest first."""
    query = select(*_MESSAGE).where(outbox.c.owner == owner).order_by(outbox.c.id).limit(limit)
    return [Message(*row) for row in connection.execute(query)]


def _postpone_or_drop(connection: Connection, failure: FailedDelivery, keep: timedelta) -> list[Message]:
    message, endpoint = failure.delivery.message, webhook_endpoints.c
    if failure.gone:
        same_endpoint = (endpoint.owner == message.owner) & (endpoint.url == failure.delivery.url)
        free = select(endpoint.owner).where(same_endpoint).with_for_update(key_share=True, skip_locked=True)
        connection.execute(
            webhook_endpoints.update().where(endpoint.owner.in_(free)).values(disabled_at=func.now())
        )
    # The attempt's number is a fencing token: once the message is claimed again, this report is ignored.
    held = (
        (outbox.c.owner == message.owner)
        & (outbox.c.id == message.id)
        & (outbox.c.attempt == message.attempt)
    )
    due_at = func.now() + timedelta(seconds=failure.retry_seconds)
    too_old = connection.scalar(
        outbox.update()
        .where(_unlocked(held))
        .values(due_at=due_at, last_error=failure.error)
        .returning(outbox.c.created_at < func.now() - keep)
    )
    return _delete(connection, held) if too_old else []


def _delete(connection: Connection, condition: ColumnElement[bool]) -> list[Message]:
    deleted = connection.execute(outbox.delete().where(_unlocked(condition)).returning(*_MESSAGE))
    return [Message(*row) for row in deleted]


def _unlocked(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """A sender serves every owner, so it waits for no row. At worst, a skipped message is sent again."""
    rows = select(outbox.c.owner, outbox.c.id).where(condition).correlate(None)
    return _KEY.in_(rows.with_for_update(skip_locked=True))
