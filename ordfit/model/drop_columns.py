"""A model and its design matrices, without some of their columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ordfit.arrays import Floats
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.likelihood.values import Predictors
from ordfit.model.spec import DesignColumn, Model

DesignColumns = tuple[DesignColumn, ...]


def drop_columns(
    model: Model, predictors: Predictors, is_dropped: Callable[[DesignColumn, str, int | None], bool]
) -> tuple[Model, Predictors]:
    """`is_dropped` is given each column, its kind and its term, as `LeftOut` has them."""

    def keep(
        columns: DesignColumns, matrix: Floats, kind: str, term: int | None = None
    ) -> tuple[DesignColumns, Floats]:
        kept = [j for j, column in enumerate(columns) if not is_dropped(column, kind, term)]
        return tuple(columns[j] for j in kept), matrix.T[kept].T

    groups, terms = [], []
    for term, (group, rows) in enumerate(zip(model.groups, predictors.groups, strict=True)):
        columns, z = keep(group.columns, rows.z, "sd", term)
        correlated = group.correlated and len(columns) > 1
        groups.append(replace(group, columns=columns, correlated=correlated))
        terms.append(replace(rows, z=z, correlated=correlated))
    slopes: dict[str, Any] = {"groups": tuple(groups)}
    matrices: dict[str, Any] = {"groups": tuple(terms)}
    for block in SLOPE_BLOCKS:
        slopes[block.kind], matrices[block.matrix] = keep(
            model.columns(block), block.design(predictors), block.kind
        )
    return replace(model, **slopes), replace(predictors, **matrices)
