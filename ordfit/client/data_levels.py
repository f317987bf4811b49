"""The `data_levels` that a frame's categorical columns stand for."""

import re
from collections.abc import Mapping
from typing import Any

from ordfit.client.input_tables import Cell, InputColumn, InputTable

# Only enough of a formula to find its columns; the service parses it. A word before "(" is a function.
_TOKEN = re.compile(r"`(?P<quoted>(?:[^`\\]|\\.)+)`|(?P<word>[^\s`~+\-*:/|(),^]++)(?!\s*\()|[|)]", re.DOTALL)
_NUMBER_LIKE = re.compile(r"\s*[-+.]*\d")


def data_levels(table: InputTable, formula: str, options: Mapping[str, Any]) -> dict[str, list[Cell]]:
    """The categories of an ordered response or its items, of the predictors and of the columns to `keep`."""
    names = [*column_names(formula), *column_names(options.get("disc") or ""), *(options.get("keep") or ())]
    names.append(options.get("thresholds_by") or "")
    items = list((options.get("stack") or {}).get("columns") or ())
    responses = {names[0], *items}
    names += items
    if "." in names:  # which stands for every other column
        names += table.columns
    levels = {}
    for name in names:
        column = table.columns.get(name)
        if column and (column.ordered or (name not in responses and _has_own_order(column))):
            levels[name] = list(filter(_is_level, column.categories or ()))
    return {name: own for name, own in levels.items() if own}


def column_names(formula: str) -> list[str]:
    """The names in a formula, the response first, apart from those after the bar of a group term."""
    names, in_grouping = [], False
    for token in _TOKEN.finditer(formula):
        if not token.lastgroup:
            in_grouping = token[0] == "|"
        elif not in_grouping:
            names.append(token["word"] or re.sub(r"\\(.)", r"\1", token["quoted"], flags=re.DOTALL))
    return names


def _has_own_order(column: InputColumn) -> bool:
    """Words in sorted order are sent as plain text, which the service also checks for near duplicates."""
    categories = column.categories or []
    return categories != sorted(x for x in categories if isinstance(x, str) and not _NUMBER_LIKE.match(x))


def _is_level(value: Cell) -> bool:
    return bool(value.strip()) if isinstance(value, str) else not (value is None or isinstance(value, list))
