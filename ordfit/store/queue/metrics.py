"""The queue's metrics. Reading them scans the queued jobs, but never the finished ones."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, text

from ordfit.store.queue import workers
from ordfit.store.webhooks import outbox_metrics

# "retried" is an attempt that was lost; "handed_back" one that a stopping worker gave up.
Outcome = Literal["succeeded", "failed", "cancelled", "retried", "handed_back"]
DURATION_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3600.0, math.inf)

_SHARDS = 16  # rows for each count, so that workers seldom wait for one another's row lock

_ADD_COUNT = text(f"""
    INSERT INTO tallies (outcome, method, code, bound, shard, jobs, seconds)
    VALUES (:outcome, :method, :code, :bound, mod(pg_backend_pid(), {_SHARDS}), :jobs, :seconds)
    ON CONFLICT (outcome, method, code, bound, shard)
    DO UPDATE SET jobs = tallies.jobs + excluded.jobs, seconds = tallies.seconds + excluded.seconds
""")
_COUNTS = text("""
    SELECT outcome, method, code, bound, sum(jobs)::bigint, sum(seconds)
    FROM tallies GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
""")
_QUEUE = text("""
    SELECT count(*), (SELECT count(*) FROM jobs WHERE status = 'running'),
           coalesce(extract(epoch FROM now() - min(created_at)), 0)::float8
    FROM jobs WHERE status = 'queued'
""")


@dataclass(frozen=True)
class OutcomeCount:
    """How often an outcome has occurred since the database was made. Not cumulative over `bound`."""

    outcome: Outcome
    method: str
    code: str  # the cause of a failure or a retry, or ""
    bound: float  # the upper bound, in DURATION_BUCKETS, of the attempts' run time
    jobs: int
    seconds: float  # their total run time; 0 for cancelled jobs and for those that failed before being queued


@dataclass(frozen=True)
class QueueMetrics:
    queued: int
    running: int
    oldest_queued_seconds: float
    workers: int
    cores: int
    outcomes: tuple[OutcomeCount, ...]
    outboxes: tuple[outbox_metrics.OutboxMetrics, ...]


def read(connection: Connection) -> QueueMetrics:
    queued, running, oldest = connection.execute(_QUEUE).one()
    capacity = workers.capacity(connection)
    outcomes = tuple(OutcomeCount(*row) for row in connection.execute(_COUNTS))
    outboxes = outbox_metrics.read(connection)
    return QueueMetrics(queued, running, oldest, capacity.workers, capacity.cores, outcomes, outboxes)


def count_outcome(
    connection: Connection, outcome: Outcome, method: str, code: str, seconds: float, jobs: int = 1
) -> None:
    bound = DURATION_BUCKETS[bisect_left(DURATION_BUCKETS, seconds)]
    labels = {"outcome": outcome, "method": method, "code": code, "bound": bound}
    connection.execute(_ADD_COUNT, {**labels, "jobs": jobs, "seconds": seconds})


def count_outcomes(connection: Connection, outcome: Outcome, causes: Iterable[tuple[str, str]]) -> None:
    """Count jobs that no worker ended, given each one's method and code."""
    for (method, code), jobs in sorted(Counter(causes).items()):  # a fixed order of locks avoids deadlocks
        count_outcome(connection, outcome, method, code, 0.0, jobs)
