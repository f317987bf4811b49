"""What waits in each owner's outbox, and what became of the messages before."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from sqlalchemy import Connection, text

# "failed" counts attempts. "expired" and "overflow" count the messages dropped for their age and number.
MessageOutcome = Literal["delivered", "failed", "expired", "overflow"]

_SHARDS = 16  # rows for each count, so that senders seldom wait for one another's row lock

_ADD_COUNT = text(f"""
    INSERT INTO outbox_tallies (owner, outcome, shard, total)
    VALUES (:owner, :outcome, mod(pg_backend_pid(), {_SHARDS}), :total)
    ON CONFLICT (owner, outcome, shard) DO UPDATE SET total = outbox_tallies.total + excluded.total
""")
_TOTALS = ", ".join(
    f"coalesce(sum(total) FILTER (WHERE outcome = '{outcome}'), 0)::bigint"
    for outcome in get_args(MessageOutcome)
)
_READ = text(f"""
    SELECT known.owner,
           EXISTS (SELECT FROM webhook_endpoints WHERE owner = known.owner AND disabled_at IS NOT NULL),
           (SELECT count(*) FROM outbox WHERE owner = known.owner),
           coalesce((
               SELECT extract(epoch FROM clock_timestamp() - created_at)::float8
               FROM outbox WHERE owner = known.owner ORDER BY id LIMIT 1
           ), 0),
           totals.*
    FROM (SELECT owner FROM webhook_endpoints UNION SELECT owner FROM outbox_tallies) known,
         LATERAL (SELECT {_TOTALS} FROM outbox_tallies WHERE owner = known.owner) totals
    ORDER BY known.owner
""")


@dataclass(frozen=True)
class OutboxMetrics:
    """The totals outlive the owner's endpoint, so that they never fall."""

    owner: str
    disabled: bool
    waiting: int
    oldest_seconds: float
    delivered: int
    failed: int
    expired: int
    overflow: int


def read(connection: Connection) -> tuple[OutboxMetrics, ...]:
    return tuple(OutboxMetrics(*row) for row in connection.execute(_READ))


def count(connection: Connection, totals: Mapping[tuple[str, MessageOutcome], int]) -> None:
    """Add to the totals, which are keyed by owner and outcome."""
    for (owner, outcome), total in sorted(totals.items()):  # a fixed order of locks avoids deadlocks
        connection.execute(_ADD_COUNT, {"owner": owner, "outcome": outcome, "total": total})
