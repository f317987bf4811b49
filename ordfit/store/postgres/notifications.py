"""Postgres's NOTIFY, which tells every API process of a change to a job when it is committed."""

from typing import Any

from sqlalchemy import ColumnElement, literal_column

CHANNEL = "ordfit_jobs"
UPDATED = "updated"  # started, progressed or went back to the queue
ENDED = "ended"  # reached a final state, or was deleted


def notify(event: str) -> ColumnElement[Any]:
    """For the RETURNING clause of a statement on `jobs`. The payload is "event job [batch]"."""
    return literal_column(f"pg_notify('{CHANNEL}', concat_ws(' ', '{event}', jobs.id, jobs.batch))")
