"""Jobs as workers see them. The lease id is a fencing token: a worker that has lost it can write nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from uuid import UUID, uuid4

from sqlalchemy import (
    Connection,
    Double,
    Text,
    TextClause,
    Update,
    bindparam,
    exc,
    func,
    literal_column,
    select,
    text,
)

from ordfit.store.postgres.notifications import ENDED, UPDATED, notify
from ordfit.store.queue import metrics, parts
from ordfit.store.records import Failure
from ordfit.store.tables import jobs
from ordfit.store.webhooks import endings

MAX_ATTEMPTS = 3

Lane = Literal["tiny", "short"]  # where a job of up to that duration can run while every core is taken
LANES: tuple[Lane, ...] = get_args(Lane)

Blobs = Callable[[], Iterable[tuple[str, bytes]]]  # called again if the transaction is retried


@dataclass(frozen=True)
class Lease:
    id: UUID
    job: UUID
    kind: str
    attempt: int
    method: str
    most_cores: int | None = field(default=None, compare=False)

    @property
    def is_last(self) -> bool:
        return self.attempt >= MAX_ATTEMPTS


class LeaseLost(Exception):
    """The job was cancelled, deleted or given to another worker."""


# Claims and heartbeats do not wait for the disk: if Postgres crashes and loses one, only a lease is lost.
_ASYNC_COMMIT = "set_config('synchronous_commit', 'off', true)"

# The tiny lane is kept for single jobs, so that neither a batch nor a short job delays a tiny one.
_ADMITTED: dict[Lane | None, str] = {
    None: "true",
    "short": "duration <> 'long'",
    "tiny": "duration <> 'long' AND duration = 'tiny' AND (batch IS NOT NULL) = false",
}
# A lane only keeps a batch from standing still. One that has a core needs no more.
_STANDS_STILL = """NOT EXISTS (
    SELECT FROM (SELECT batch FROM jobs WHERE status = 'running' AND duration <> 'long' OFFSET 0) started
    WHERE started.batch = head.batch
)"""
# A batch yields to other owners' single jobs for at most this long, so that they cannot starve it.
_BATCH_DELAY = "interval '30 s'"


def _next(lane: Lane | None) -> str:
    """An owner's single jobs, then batches, each oldest first: the first entry of a `jobs_waiting` index."""
    return f"""
        FROM jobs
        WHERE owner = account.name AND status = 'queued' AND attempt < :attempts AND {_ADMITTED[lane]}
        ORDER BY batch IS NOT NULL, id LIMIT 1
    """


def _waiting_owners(lane: Lane | None) -> str:
    return f"""
        FROM owners account, LATERAL (SELECT batch, created_at {_next(lane)}) head
        WHERE {_STANDS_STILL if lane == "short" else "true"}
    """


def _claim(lane: Lane | None) -> TextClause:
    """Round robin: the owner who was served longest ago goes first.

    The nested loop stops at the first row that it can lock. Starting a job of a batch sends no NOTIFY,
    because Postgres serialises the commits that do; the job's first heartbeat with progress sends it.
    """
    return text(f"""
        WITH picked AS (
            SELECT candidate.id, account.name
            FROM (
                SELECT account.name {_waiting_owners(lane)}
                ORDER BY CASE WHEN head.batch IS NULL THEN account.served_at
                              ELSE greatest(account.served_at, head.created_at) + {_BATCH_DELAY} END
            ) account, LATERAL (SELECT id {_next(lane)} FOR NO KEY UPDATE SKIP LOCKED) candidate
            LIMIT 1
        ), served AS (
            UPDATE owners SET served_at = clock_timestamp()
            WHERE name = (
                SELECT name FROM owners WHERE name = (SELECT name FROM picked) FOR NO KEY UPDATE SKIP LOCKED
            )
        )
        UPDATE jobs
        SET status = 'running', phase = 'starting', fraction = 0, attempt = attempt + 1,
            started_at = clock_timestamp(), lease = :lease, holder = :holder,
            lease_expires_at = clock_timestamp() + make_interval(secs => :seconds)
        WHERE id = (SELECT id FROM picked)
        RETURNING id, kind, attempt, method, most_cores,
                  {_ASYNC_COMMIT}, CASE WHEN batch IS NULL THEN {notify(UPDATED)} END
    """)


_CLAIM = {lane: _claim(lane) for lane in _ADMITTED}
_ANY_QUEUED = {lane: text(f"SELECT EXISTS (SELECT {_waiting_owners(lane)})") for lane in _ADMITTED}

_IS_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.lease == bindparam("held"))
_HELD = jobs.update().where(_IS_HELD)
_RENEW = _HELD.values(lease_expires_at=text("clock_timestamp() + make_interval(secs => :seconds)")).returning(
    literal_column(_ASYNC_COMMIT, Text)
)
_RENEW_AND_NOTIFY = _RENEW.returning(notify(UPDATED))

_RUN_SECONDS = literal_column("extract(epoch FROM clock_timestamp() - started_at)::float8", Double)
_END = _HELD.values(phase="done", lease=None, finished_at=func.clock_timestamp()).returning(
    _RUN_SECONDS, notify(ENDED)
)
_REQUEUE = _HELD.values(status="queued", phase="queued", fraction=0, lease=None).returning(
    _RUN_SECONDS, notify(UPDATED)
)

_EXPIRED = jobs.c.lease_expires_at < func.now()
_RUNNING = select(*jobs.c["lease", "id", "kind", "attempt", "method", "holder"], _EXPIRED).where(
    jobs.c.status == "running"
)
# Without a timeout, Postgres returns once it has sent the signal, while the backend still holds its locks.
_TERMINATE_MILLISECONDS = 5000
_TERMINATE_TRANSACTIONS = text("""
    SELECT pg_terminate_backend(pid, :milliseconds) FROM pg_stat_activity
    WHERE application_name = :holder AND datname = current_database() AND usename = current_user
      AND xact_start IS NOT NULL
""")


def claim(
    connection: Connection, holder: str, seconds: float, last_attempts: bool = True, lane: Lane | None = None
) -> Lease | None:
    """Lease the next job for a core or the lane. Unless `last_attempts`, skip those with one attempt left."""
    lease, attempts = uuid4(), _attempts(last_attempts)
    row = connection.execute(
        _CLAIM[lane], {"lease": lease, "holder": holder, "seconds": seconds, "attempts": attempts}
    ).first()
    return Lease(lease, row.id, row.kind, row.attempt, row.method, row.most_cores) if row else None


def any_queued(connection: Connection, last_attempts: bool = True, lane: Lane | None = None) -> bool:
    """Whether `claim` would find a job."""
    return connection.execute(_ANY_QUEUED[lane], {"attempts": _attempts(last_attempts)}).scalar_one()


def _attempts(last_attempts: bool) -> int:
    return MAX_ATTEMPTS if last_attempts else MAX_ATTEMPTS - 1


def renew(
    connection: Connection, lease: Lease, seconds: float, progress: tuple[str, float] | None = None
) -> None:
    """Extend the lease, and publish the phase and fraction if they are given. Raises LeaseLost."""
    if progress:
        _update_if_held(
            connection, _RENEW_AND_NOTIFY, lease, seconds=seconds, phase=progress[0], fraction=progress[1]
        )
    else:
        _update_if_held(connection, _RENEW, lease, seconds=seconds)


def succeed(connection: Connection, lease: Lease, result: bytes, blobs: Blobs) -> None:
    """Store everything, or nothing and raise LeaseLost. The row is locked last, so heartbeats go on."""
    try:
        parts.write(connection, ((lease.job, name, blob) for name, blob in blobs()))
    except exc.IntegrityError as error:
        raise LeaseLost from error  # the job is deleted, or another attempt's parts are there
    seconds = _update_if_held(connection, _END, lease, status="succeeded", fraction=1.0, result=result)
    metrics.count_outcome(connection, "succeeded", lease.method, "", seconds)
    endings.record_job(connection, lease.job)


def fail(connection: Connection, lease: Lease, failure: Failure) -> None:
    """Fail the job, for a cause that a retry would not cure. Raises LeaseLost."""
    seconds = _update_if_held(
        connection, _END, lease, status="failed", error_code=failure.code, error_message=failure.message
    )
    metrics.count_outcome(connection, "failed", lease.method, failure.code, seconds)
    endings.record_job(connection, lease.job)


def retry(connection: Connection, lease: Lease, cause: Failure) -> None:
    """Queue the job again, or fail it if this was its last attempt. Raises LeaseLost."""
    if lease.is_last:
        fail(
            connection, lease, Failure(cause.code, f"Gave up after {lease.attempt} attempts. {cause.message}")
        )
    else:
        seconds = _update_if_held(connection, _REQUEUE, lease)
        metrics.count_outcome(connection, "retried", lease.method, cause.code, seconds)


def hand_back(connection: Connection, lease: Lease) -> None:
    """Queue the job again as if this attempt had not been made. Raises LeaseLost."""
    seconds = _update_if_held(connection, _REQUEUE, lease, attempt=lease.attempt - 1)
    metrics.count_outcome(connection, "handed_back", lease.method, "", seconds)


def hand_back_as_long(connection: Connection, lease: Lease) -> None:
    """`hand_back`, for a job that has outrun its estimate and so must wait for a core."""
    _update_if_held(connection, _HELD.returning(jobs.c.id), lease, duration="long")
    hand_back(connection, lease)


@dataclass(frozen=True)
class RunningJob:
    lease: Lease
    holder: str
    expired: bool


def running(connection: Connection) -> list[RunningJob]:
    """One for each busy task process of every worker."""
    return [
        RunningJob(Lease(*lease), holder, expired) for *lease, holder, expired in connection.execute(_RUNNING)
    ]


def reclaim(connection: Connection, job: RunningJob, cause: Failure) -> bool:
    """Retry a job whose holder is dead, or whose lease is still expired. Return whether it was retried."""
    if job.expired:
        # A process that froze in the middle of a transaction would hold its locks until it resumed.
        still = select(_EXPIRED).where(_IS_HELD)
        if not connection.scalar(still, _lease_parameters(job.lease)):
            return False
        connection.execute(
            _TERMINATE_TRANSACTIONS, {"holder": job.holder, "milliseconds": _TERMINATE_MILLISECONDS}
        )
    lock = select(jobs.c.id).where(_IS_HELD).with_for_update(key_share=True, skip_locked=True)
    if not connection.scalar(lock.where(_EXPIRED) if job.expired else lock, _lease_parameters(job.lease)):
        return False
    retry(connection, job.lease, cause)
    return True


def _lease_parameters(lease: Lease) -> dict[str, UUID]:
    return {"job": lease.job, "held": lease.id}


def _update_if_held(connection: Connection, statement: Update, lease: Lease, /, **values: object) -> Any:
    """Run an update of the leased row, and return the first column of its RETURNING clause."""
    row = connection.execute(statement, {**_lease_parameters(lease), **values}).first()
    if row is None:
        raise LeaseLost
    return row[0]
