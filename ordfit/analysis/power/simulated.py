"""Replicates that are drawn from the model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordfit.analysis.hypotheses.parsing import Hypothesis
from ordfit.analysis.power.samples import Pattern, StudySample
from ordfit.analysis.power.study import Plan
from ordfit.analysis.simulation import draw_responses
from ordfit.arrays import Floats
from ordfit.data.column import Column
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.likelihood.replicates import draw_effects
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import parameter_names, unflatten
from ordfit.model.spec import Model


@dataclass(frozen=True)
class SimulatedStudy:
    model: Model
    table: Table  # the pattern's distinct rows
    counts: Floats
    plan: Plan

    @property
    def hypothesis(self) -> Hypothesis:
        return self.plan.hypothesis

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.model, encode(self.model, self.table, ""), self.counts, self.plan.group)

    @cached_property
    def _truth(self) -> Parameters:
        return unflatten(
            self.model, np.array([[self.plan.truth.get(name, 0.0) for name in parameter_names(self.model)]])
        )

    def replicate(self, size: int, random: np.random.Generator) -> tuple[Model, Cells, Table]:
        return self.drawn(self.pattern.sample(size, random), random)

    def drawn(self, sample: StudySample, random: np.random.Generator) -> tuple[Model, Cells, Table]:
        """With new random effects and responses."""
        groups = (
            replace(own, effects=draw_effects(own.sd[0], own.cor[0], term.levels, random)[..., None])
            for own, term in zip(self._truth.groups, sample.predictors.groups, strict=True)
        )
        truth, table = replace(self._truth, groups=tuple(groups)), self.table.take(sample.rows)
        row, y, counts = draw_responses(
            sample.model,
            truth,
            sample.predictors,
            np.arange(len(sample.rows)),
            sample.counts,
            RequestTable(table, ""),
            random,
        )
        order = np.lexsort([y, sample.predictors.set_of_row[row]])
        row, y = row[order], y[order]
        sampler = replace(self.model.sampler, seed=int(random.integers(2**31)))
        table = table.take(row).replace({self.model.response: Column(y, self.model.categories, ordered=True)})
        cells = Cells(sample.predictors[row], y, counts[order].astype(np.float64))
        return replace(sample.model, sampler=sampler), cells, table
