"""The tables. A change here needs a migration, and a test checks that the two agree."""

import json
import re
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Computed,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TypeDecorator,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from ordfit.data.labels import Label
from ordfit.store.records import FIT, STATUSES

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class CallerText(TypeDecorator[str]):
    """Text from outside. Postgres can hold neither NUL nor half a surrogate pair: they become U+FFFD."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _UNSTORABLE.sub("\ufffd", value)


class JsonLabel(TypeDecorator[Label]):
    """A cell of the caller's data, which stays a number or text. jsonb would refuse a NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Label | None, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Label | None:
        return None if value is None else json.loads(value)


metadata = MetaData()


def _timestamp(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=func.now())


def _resource(name: str, *rest: Any) -> Table:
    """A table of things that an owner creates, lists newest first, and may create idempotently."""
    return Table(
        name,
        metadata,
        Column("id", Uuid, primary_key=True),
        Column("owner", Text, ForeignKey("owners.name"), nullable=False),
        Column("name", CallerText),
        _timestamp("created_at"),
        Column("idempotency_key", LargeBinary),
        Column("request_digest", LargeBinary),
        *rest,
        Index(f"{name}_by_owner", "owner", "id"),
        Index(
            f"{name}_by_idempotency_key",
            "owner",
            "idempotency_key",
            unique=True,
            postgresql_where=text("idempotency_key IS NOT NULL"),
        ),
    )


owners = Table("owners", metadata, Column("name", Text, primary_key=True), _timestamp("served_at"))

keys = Table(
    "keys",
    metadata,
    Column("id", CallerText, primary_key=True),
    Column("owner", Text, ForeignKey("owners.name"), nullable=False),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _timestamp("created_at"),
    Column("revoked_at", DateTime(timezone=True)),
)

datasets = _resource(
    "datasets",
    Column("size", BigInteger, nullable=False),
    Column("description", LargeBinary, nullable=False),
)

dataset_blocks = Table(
    "dataset_blocks",
    metadata,
    Column("dataset", Uuid, ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("block", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

batches = _resource(
    "batches",
    Column("split_by", CallerText),
    Column("dropped_rows", Integer, nullable=False, server_default="0"),
)

jobs = _resource(
    "jobs",
    Column("kind", Text, nullable=False, server_default=FIT),
    Column("method", Text, nullable=False),
    Column("formula", CallerText, nullable=False),
    Column("tags", ARRAY(CallerText, as_tuple=True, dimensions=1), nullable=False),
    Column("batch", Uuid, ForeignKey("batches.id", ondelete="CASCADE")),
    Column("position", Integer),
    Column("split", JsonLabel),
    Column("notes", ARRAY(CallerText, as_tuple=True, dimensions=1), nullable=False, server_default="{}"),
    Column("duration", Text, nullable=False, server_default="long"),
    Column("most_cores", Integer),
    Column("status", Text, nullable=False),
    Column("phase", Text, nullable=False),
    Column("fraction", Double, nullable=False, server_default="0"),
    Column("attempt", Integer, nullable=False, server_default="0"),
    Column("lease", Uuid),
    Column("lease_expires_at", DateTime(timezone=True)),
    Column("holder", Text),  # the task process, by the application_name of its connections
    Column("started_at", DateTime(timezone=True)),
    Column("finished_at", DateTime(timezone=True)),
    Column("error_code", Text),
    Column("error_message", CallerText),
    Column("result", LargeBinary),
    # Postgres reads this from the result's JSON, so that lists count and filter without opening results.
    Column(
        "unconverged",
        Boolean,
        Computed(r"""position('"diagnostics"\:{"converged"\:false'::bytea IN result) > 0""", persisted=True),
    ),
    CheckConstraint(f"status IN {STATUSES}", name="known_status"),
    CheckConstraint("(status = 'running') = (lease IS NOT NULL)", name="leased_while_running"),
    CheckConstraint("(status = 'succeeded') = (result IS NOT NULL)", name="result_on_success"),
    CheckConstraint("(status = 'failed') = (error_code IS NOT NULL)", name="error_on_failure"),
    CheckConstraint("(status IN ('queued', 'running')) = (finished_at IS NULL)", name="finished_when_ended"),
    Index("jobs_by_status", "owner", "status", "id"),
    Index("jobs_outside_batches", "owner", "id", postgresql_where=text("batch IS NULL")),
    Index("jobs_by_batch", "batch", "id", postgresql_where=text("batch IS NOT NULL")),
    Index(
        "jobs_waiting", "owner", text("(batch IS NOT NULL)"), "id", postgresql_where=text("status = 'queued'")
    ),
    Index(
        "jobs_waiting_briefly",
        "owner",
        text("(batch IS NOT NULL)"),
        "id",
        postgresql_where=text("status = 'queued' AND duration <> 'long'"),
    ),
    # Not on the expiry: a heartbeat that changes no indexed column rewrites no index.
    Index("jobs_running", "holder", postgresql_where=text("status = 'running'")),
)

# Lists the jobs of one tag, name or kind newest first by reading only one page of rows.
job_labels = Table(
    "job_labels",
    metadata,
    Column("job", Uuid, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", LargeBinary, primary_key=True),  # of the owner, and the tag, name or kind
    Index("job_labels_by_digest", "digest", "job"),
)

parts = Table(
    "parts",
    metadata,
    Column("job", Uuid, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("block", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("cores", Integer, nullable=False),
    Column("expires_at", DateTime(timezone=True), nullable=False),
)

# RunningJob totals for the metrics: they outlive deleted jobs, and reading them scans none.
tallies = Table(
    "tallies",
    metadata,
    Column("outcome", Text),
    Column("method", Text),
    Column("code", Text),
    Column("bound", Double),  # of the duration's bucket
    Column("shard", Integer),  # see queue/metrics.py
    Column("jobs", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
    PrimaryKeyConstraint("outcome", "method", "code", "bound", "shard"),
)

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("owner", Text, ForeignKey("owners.name"), primary_key=True),
    Column("url", Text, nullable=False),
    Column("batch_jobs", Boolean, nullable=False),  # whether each job of a batch gets a message too
    Column("secret", LargeBinary, nullable=False),  # not a hash, since signing needs the secret itself
    Column("old_secret", LargeBinary),
    Column("old_secret_expires_at", DateTime(timezone=True)),
    Column("disabled_at", DateTime(timezone=True)),
)

# The webhook messages that are still to be delivered. A message outlives the job or batch that it is about.
outbox = Table(
    "outbox",
    metadata,
    Column("owner", Text, ForeignKey("webhook_endpoints.owner", ondelete="CASCADE"), primary_key=True),
    Column("id", Uuid, primary_key=True),
    Column("job", Uuid),  # null in a message about a whole batch
    Column("batch", Uuid),
    Column("status", Text, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("due_at", DateTime(timezone=True), nullable=False),
    Column("attempt", Integer, nullable=False, server_default="0"),
    Column("last_error", Text),
    Index("outbox_by_due_time", "owner", "due_at"),
)

outbox_tallies = Table(
    "outbox_tallies",
    metadata,
    Column("owner", Text, ForeignKey("owners.name"), primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("shard", Integer, primary_key=True),  # see `outbox_metrics`
    Column("total", BigInteger, nullable=False),
)
