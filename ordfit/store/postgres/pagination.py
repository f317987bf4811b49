"""Keyset pagination, as the lists of jobs, batches and data sets use it."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Select, any_, asc, desc
from sqlalchemy.dialects.postgresql import array


def paged(
    query: Select[*tuple[Any, ...]],
    prefix: Mapping[ColumnElement[Any], object],
    key: ColumnElement[UUID],
    cursor: UUID | None,
    limit: int,
    newest_first: bool = True,
) -> Select[*tuple[Any, ...]]:
    """A page plus one row, read from the index on the `prefix` columns and `key`.

    With `column = value` the planner may scan the primary key instead, assuming that matches are spread
    evenly, although a batch's rows are contiguous and may lie far along it. With `= ANY` it has to sort by
    the prefix too, and only the right index gives that order.
    """
    query = query.where(*(column == any_(array([value])) for column, value in prefix.items()))
    if cursor:
        query = query.where(key < cursor if newest_first else key > cursor)
    return query.order_by(*map(desc if newest_first else asc, [*prefix, key])).limit(limit + 1)
