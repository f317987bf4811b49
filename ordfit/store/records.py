"""The values that go into the store and come out of it."""

import secrets
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, Self, TypeVar, get_args
from uuid import UUID

from ordfit.data.labels import Label

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
UNFINISHED: tuple[Status, ...] = ("queued", "running")

Kind = Literal["fit", "scoring", "power"]  # `worker.kinds` says how each is run
FIT: Kind = "fit"
SCORING: Kind = "scoring"
POWER: Kind = "power"

Duration = Literal["tiny", "short", "long"]  # as estimated. Only a long job must wait for a free core

LOCAL_OWNER = "local"  # owns whatever is submitted without a key


def new_ids(count: int) -> list[UUID]:
    """Ascending version 7 UUIDs (RFC 9562), so that an id is also the sort key and the cursor."""
    now = time.time_ns() * 4096 // 1_000_000  # milliseconds, with 12 bits of fraction
    return [
        UUID(int=(tick >> 12) << 80 | 7 << 76 | (tick & 0xFFF) << 64 | 2 << 62 | secrets.randbits(62))
        for tick in range(now, now + count)
    ]


def earliest_id(moment: datetime) -> UUID:
    """The ids made before this moment are smaller."""
    return UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)


@dataclass(frozen=True)
class Failure:
    """Why a job failed, in the caller's terms."""

    code: str
    message: str


@dataclass(frozen=True)
class NewJob:
    input: bytes | Failure  # for a fit, its design; a job of a batch may have failed before it is queued
    method: str
    formula: str
    name: str | None = None
    tags: tuple[str, ...] = ()
    split: Label | None = None  # its value of the batch's `split_by` column
    kind: str = FIT
    notes: tuple[str, ...] = ()  # on how its data was read
    duration: Duration = "long"
    most_cores: int | None = None  # on more at once, it would pass the limit on memory


@dataclass(frozen=True)
class JobRow:
    id: UUID
    kind: str
    status: Status
    phase: str
    fraction: float
    attempt: int  # 0 until it first starts
    method: str
    formula: str
    name: str | None
    tags: tuple[str, ...]
    batch: UUID | None
    position: int | None  # in its batch, from 0
    split: Label | None
    notes: tuple[str, ...]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    error: Failure | None
    result: bytes | None  # JSON, ready to send; None in lists

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


@dataclass(frozen=True)
class BatchRow:
    id: UUID
    name: str | None
    split_by: str | None
    created_at: datetime
    finished_at: datetime | None  # when its last member ended
    counts: dict[Status, int]  # every status, zeros included
    dropped_rows: int = 0  # rows with no value in the `split_by` column

    @property
    def finished(self) -> bool:
        return not any(self.counts[status] for status in UNFINISHED)


@dataclass(frozen=True)
class DatasetRow:
    id: UUID
    name: str | None
    size: int  # bytes stored
    created_at: datetime
    description: bytes  # JSON, as it was given


Item = TypeVar("Item", JobRow, BatchRow, DatasetRow)


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: tuple[Item, ...]
    next: UUID | None  # pass it as `cursor` for the page that follows

    @classmethod
    def of(cls, items: list[Item], limit: int) -> Self:
        """From a query that asked for one row more than `limit`."""
        return cls(tuple(items[:limit]), items[limit - 1].id if len(items) > limit else None)
