"""The columns that the data alone must determine, and for which a prior is scaled."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.likelihood.values import Cells
from ordfit.model.drop_columns import drop_columns
from ordfit.model.empty_levels import drop_empty_levels
from ordfit.model.parameters import slope_columns
from ordfit.model.spec import Model


def drop_penalised(model: Model, cells: Cells) -> tuple[Model, Cells]:
    """With each s() as its straight line."""
    if not model.smooths:
        return model, cells
    kept, predictors = drop_columns(model, cells.predictors, lambda column, _kind, _term: column.is_penalised)
    return kept, replace(cells, predictors=predictors)


def free_columns(model: Model, cells: Cells) -> tuple[Model, Cells]:
    """With each s() as its straight line, each mo() as its number of steps, and no empty level."""
    model, cells = drop_penalised(*drop_empty_levels(model, cells))
    slopes: dict[str, Any] = {}
    matrices: dict[str, Any] = {}
    for block in (block for block in SLOPE_BLOCKS if any(one.block == block for one in model.monotonic)):
        columns, matrix = slope_columns(model, block), block.design(cells.predictors)
        slopes[block.kind] = tuple(column for column, _ in columns)
        matrices[block.matrix] = np.array([matrix[:, own].sum(axis=1) for _, own in columns]).T
    return replace(model, **slopes), replace(cells, predictors=replace(cells.predictors, **matrices))
