"""The service's responses as Polars frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ordfit.client.lazy_polars import pl
from ordfit.client.transport import Json

ESTIMATE_FIELDS = ("estimate", "se", "lower", "upper")
CONTRAST_FIELDS = (
    "p_value",
    "probability_positive",
    "number_needed_to_treat",
    "number_needed_to_treat_lower",
    "number_needed_to_treat_upper",
)


def from_columns(columns: Mapping[str, Sequence[Any]]) -> "pl.DataFrame":
    return pl.DataFrame({name: pl.Series(values, strict=False) for name, values in columns.items()})


def from_rows(rows: Iterable[Json]) -> "pl.DataFrame":
    rows = list(rows)
    return from_columns({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})


def without_empty_columns(frame: "pl.DataFrame") -> "pl.DataFrame":
    return pl.DataFrame([column for column in frame if column.dtype != pl.Null])


def effects_frame(answer: Json) -> "pl.DataFrame":
    """One pair of values needs no description, since the caller named it."""
    items = answer["items"]
    figures = [*ESTIMATE_FIELDS, *(name for name in CONTRAST_FIELDS if any(item.get(name) for item in items))]
    has_scheme = any(isinstance(one, str) for one in (answer["contrast"] or {}).values())
    described = ["description"] if has_scheme else []
    frame = by_category(answer, [item["at"] for item in items], figures, [*described, *_flags(items)])
    if not has_scheme:
        return frame
    keys = frame.columns[: frame.get_column_index("category")]
    return frame[list(dict.fromkeys([*keys, "description", *frame.columns]))]


def prediction_frame(answer: Json, first_row: int = 0) -> "pl.DataFrame":
    keys = [{"row": first_row + row} for row in range(len(answer["items"]))]
    frame = by_category(answer, keys, ESTIMATE_FIELDS, ["most_likely", *_flags(answer["items"])])
    return frame.with_columns(row_number=pl.col("row") - first_row + 1) if keys else frame


def check_frame(answer: Json) -> "pl.DataFrame":
    items = [answer["overall"]] if answer["by"] is None else answer["items"]
    shares = ["observed", *ESTIMATE_FIELDS, "p_value"]
    sizes = ["observations", "range"] if any(item["range"] for item in items) else ["observations"]
    return by_category(answer | {"items": items}, [item["at"] for item in items], shares, sizes)


def covariance_frame(answer: Json) -> "pl.DataFrame":
    columns = zip(answer["names"], answer["covariance"], strict=True)
    return pl.DataFrame(
        [pl.Series("parameter", answer["names"]), *(pl.Series(*one, pl.Float64) for one in columns)]
    )


def _flags(items: Sequence[Json]) -> list[str]:
    """Predictions that version 0.1.0 stored have only the note."""
    return ["note", "extrapolated"] if all("extrapolated" in item for item in items) else ["note"]


def by_category(
    answer: Json, keys: Sequence[Json], per_category: Sequence[str], per_item: Sequence[str]
) -> "pl.DataFrame":
    """A row for each item and category, with the item's `keys` first. The other arguments name its fields."""
    items = answer["items"]
    is_by_category = answer.get("scale", "probability") in ("probability", "cumulative")
    is_by_category &= answer.get("measure") not in ("superiority", "win_odds")
    labels = answer["categories" if is_by_category else "labels"]
    columns = {"category": labels * len(items)}
    columns |= {
        name: [value for item in items for value in item[name] or [None] * len(labels)]
        for name in per_category
    }
    columns |= {name: [item[name] for item in items for _ in labels] for name in per_item}
    key_columns: dict[str, list[Any]] = {}
    for name in keys[0] if keys else ():
        unique = name
        while unique in columns or unique in key_columns:  # a predictor may well be called "category"
            unique = f"at_{unique}"
        key_columns[unique] = [key[name] for key in keys for _ in labels]
    frame = from_columns(key_columns | columns)
    return frame.cast({name: pl.Float64 for name in per_category if frame[name].dtype == pl.Null})
