"""Type II likelihood-ratio tests, which refit the model under each set of restrictions."""

from collections.abc import Collection
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ordfit.analysis.significance import joint_test
from ordfit.analysis.term_tests.restrictions import Null, Restriction
from ordfit.arrays import Map
from ordfit.errors import FitError
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.likelihood.values import Cells
from ordfit.model.design.design import Design
from ordfit.model.drop_columns import drop_columns
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.results.schema import JointTest
from ordfit.results.summaries.refit import refit


class LikelihoodRatioTests:
    """Tests share their refits: in `a * b`, all three need the model without `a:b`."""

    def __init__(self, fit: StoredFit, parallel_map: Map) -> None:
        self._fit, self._parallel_map = fit, parallel_map
        self._maxima: dict[frozenset[Restriction], float] = {frozenset(): fit.result.log_likelihood or 0.0}

    def test(self, null: Null) -> JointTest:
        given = frozenset(null.given)
        try:
            gain = self._maximum(given) - self._maximum(given | {null.own})
        except FitError as error:
            return JointTest(df=null.own.df, note=f"A simpler model that it needs cannot be fitted. {error}")
        return joint_test(max(2 * gain, 0.0), null.own.df, inf)

    def _maximum(self, restrictions: frozenset[Restriction]) -> float:
        if restrictions not in self._maxima:
            model, cells = _restricted(self._fit.design, restrictions)
            found = refit(model, cells, self._parallel_map, self._fit.result.model.quadrature)
            self._maxima[restrictions] = found.log_likelihood
        return self._maxima[restrictions]


def _restricted(design: Design, restrictions: Collection[Restriction]) -> tuple[Model, Cells]:
    """Without the restricted columns. Each straight line takes the place of one of them."""
    model, predictors = design.model, design.cells.predictors
    dropped = {(slope.kind, slope.column.name) for one in restrictions for slope in one.slopes.values()}
    for restriction in (one for one in restrictions if one.lines.size):
        slopes = list(restriction.slopes.values())
        block = next(block for block in SLOPE_BLOCKS if block.kind == slopes[0].kind)
        columns, matrix = list(model.columns(block)), block.design(predictors).copy(order="K")
        places = np.array([columns.index(slope.column) for slope in slopes])
        for line, values in zip(restriction.lines.T, (matrix[:, places] @ restriction.lines).T, strict=True):
            place = places[np.abs(line).argmax()]
            matrix[:, place] = values
            dropped.discard((block.kind, columns[place].name))
        changed: dict[str, Any] = {block.matrix: matrix}
        predictors = replace(predictors, **changed)
    model, predictors = drop_columns(model, predictors, lambda one, kind, _: (kind, one.name) in dropped)
    return model, replace(design.cells, predictors=predictors)
