"""The service's answers as Polars frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ordfit.client.transport import Document

if TYPE_CHECKING:
    import polars as pl

FIGURES = ("estimate", "se", "lower", "upper")


def from_columns(columns: Mapping[str, Sequence[Any]]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame({name: pl.Series(values, strict=False) for name, values in columns.items()})


def from_rows(rows: Iterable[Document]) -> "pl.DataFrame":
    rows = list(rows)
    return from_columns({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})


def by_category(
    answer: Document, keys: Sequence[Document], spread: Sequence[str], repeated: Sequence[str]
) -> "pl.DataFrame":
    """A row for each item and category, with the item's `keys` first.

    The fields in `spread` hold a value for each category, and those in `repeated` one for the item.
    """
    items = answer["items"]
    labels = answer["labels"] if answer.get("scale") in ("conditional", "latent") else answer["categories"]
    columns = {"category": labels * len(items)}
    columns |= {name: [value for item in items for value in item[name]] for name in spread}
    columns |= {name: [item[name] for item in items for _ in labels] for name in repeated}
    front: dict[str, list[Any]] = {}
    for name in keys[0] if keys else ():
        free = name
        while free in columns or free in front:  # a predictor may well be called "category"
            free = f"at_{free}"
        front[free] = [key[name] for key in keys for _ in labels]
    return from_columns(front | columns)
