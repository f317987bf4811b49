"""The `levels` that a frame's categorical columns stand for."""

import re
from collections.abc import Mapping
from typing import Any

from ordfit.client.columns import Cell, Column, Table

# Only enough of a formula to find its columns; the service parses it. A word before "(" is a function.
_TOKEN = re.compile(r"`(?P<quoted>(?:[^`\\]|\\.)+)`|(?P<word>[^\s`~+\-*:/|(),]++)(?!\s*\()|[|)]", re.DOTALL)
_NUMBER_LIKE = re.compile(r"\s*[-+.]*\d")


def declared_levels(table: Table, formula: str, options: Mapping[str, Any]) -> dict[str, list[Cell]]:
    """A response keeps every category, if they are ordered. A predictor keeps those that the fit will see."""
    predictors, groupings = mentions(formula)
    response, predictors = predictors[:1], predictors[1:]
    in_disc, _ = mentions(options.get("disc") or "")
    predictors += in_disc
    levels = {
        name: column.categories
        for name in response
        if (column := table.columns.get(name)) and column.ordered and column.categories
    }
    factors = {
        name: column for name in predictors if (column := table.columns.get(name)) and _declares(column)
    }
    if factors:
        kept = _kept_rows(table, [*response, *predictors, *groupings], options)
        for name, column in factors.items():
            cells = column.cells()
            shown = {cells[row] for row in kept if not isinstance(cells[row], list)}
            levels[name] = [one for one in column.categories or () if _is_level(one) and one in shown]
    return {name: list(filter(_is_level, each)) for name, each in levels.items() if each}


def mentions(formula: str) -> tuple[list[str], list[str]]:
    """The names that stand outside a group term's grouping, the response first; and those inside one."""
    outside: list[str] = []
    inside: list[str] = []
    names = outside
    for token in _TOKEN.finditer(formula):
        if token.lastgroup:
            names.append(token["word"] or re.sub(r"\\(.)", r"\1", token["quoted"], flags=re.DOTALL))
        else:
            names = inside if token[0] == "|" else outside
    return outside, inside


def _declares(column: Column) -> bool:
    """Sorted words say no more than plain text does, and as plain text they are checked for near twins."""
    if column.categories is None:
        return False
    words = [one for one in column.categories if isinstance(one, str) and not _NUMBER_LIKE.match(one)]
    return column.ordered or column.categories != sorted(words)


def _kept_rows(table: Table, used: list[str], options: Mapping[str, Any]) -> list[int]:
    """A level that shows only in rows of weight 0, or in rows that are dropped, is unused too."""
    kept = list(range(table.rows))
    if weights := table.columns.get(options.get("weights") or ""):
        counts = weights.cells()
        kept = [row for row in kept if counts[row] not in (0, "0", None)]
    if options.get("missing") == "drop":
        for name in table.columns.keys() & used:
            cells = table.columns[name].cells()
            kept = [row for row in kept if _is_level(cells[row])]
    return kept


def _is_level(value: Cell) -> bool:
    return bool(value.strip()) if isinstance(value, str) else not (value is None or isinstance(value, list))
