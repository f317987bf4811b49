"""Replicates of a survey, drawn with replacement from its own clusters or observations.

The model does not say how alike a cluster's members are, or how the weights bear on the response, so only
the data can. The true value of a resample's estimate is the fit's own. For any other, each estimate is
shifted by the difference (Collings and Hamilton 1988).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordfit.analysis.hypotheses.parsing import Hypothesis, Step
from ordfit.analysis.power.samples import copies
from ordfit.analysis.power.study import Plan
from ordfit.analysis.refits import free_name
from ordfit.arrays import Ints
from ordfit.data.column import Column
from ordfit.data.table import Table
from ordfit.likelihood.values import Cells
from ordfit.model.design.design import Design
from ordfit.model.spec import Model
from ordfit.model.survey import Survey


@dataclass(frozen=True)
class ResampledStudy:
    design: Design
    fitted_value: float  # of the hypothesis, at the fit's estimates
    plan: Plan

    @cached_property
    def model(self) -> Model:
        return replace(self.design.model, cuts=(), distinct_values=None)

    @cached_property
    def hypothesis(self) -> Hypothesis:
        stated, shift = self.plan.hypothesis, self.plan.true_value - self.fitted_value
        return replace(stated, steps=(*stated.steps, Step("number", repr(shift)), Step("binary", "+")))

    @cached_property
    def cluster(self) -> Ints | None:
        """Of each kept row."""
        survey, table = self.model.survey, self.design.table
        assert survey is not None
        return None if survey.cluster is None else survey.cluster_of(table, survey.stratum_of(table))[0]

    def replicate(self, size: int, random: np.random.Generator) -> tuple[Model, Cells, Table]:
        """As one stratum, since resampling within small strata would understate their variance."""
        design, observations = self.design, self.design.row_observations
        if self.cluster is None:
            counts = random.multinomial(size, observations / observations.sum()).astype(np.float64)
            unit = rows = np.flatnonzero(counts)
        else:
            counts = observations
            unit, rows = copies(self.cluster, random.integers(self.cluster.max() + 1, size=size))
        order = np.argsort(design.cell_of_kept[rows], kind="stable")
        unit, rows = unit[order], rows[order]
        weights, cluster = (free_name(design.table, name) for name in ("weight", "cluster"))
        columns = {weights: (design.row_counts / observations)[rows], cluster: unit.astype(np.float64)}
        survey = Survey(
            weights,
            None,
            None if self.cluster is None else cluster,
            None,
            sampled=(size,),
            fractions=(0.0,),
            fitted_strata=1,
            fitted_units=size,
        )
        cells = replace(design.cells[design.cell_of_kept[rows]], counts=counts[rows], response=None)
        table = design.table.take(rows).replace({name: Column(own) for name, own in columns.items()})
        return replace(self.model, survey=survey), cells, table
